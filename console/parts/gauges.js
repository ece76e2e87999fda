// How much of each limit is used.

import { vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, number } from "../core/words.js";
import { meter } from "./bits.js";

export const gauges = (usage) =>
  h(
    "ul.gauges",
    usage.map(({ limit, used, allowed }) =>
      h(
        "li",
        capital(limit),
        h("span.note.number", `${number(used)} of ${number(allowed)}`),
        meter(used / allowed, used >= vocabulary.warn_from * allowed && "warn"),
      ),
    ),
  );
