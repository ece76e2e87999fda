// How much of each limit is used.

import { vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, capital, number } from "../core/words.js";
import { meter } from "./bits.js";

const FILES = "total_file_bytes";

export const gauges = (usage) =>
  h(
    "ul.gauges",
    usage.map(({ limit, used, allowed }) =>
      h(
        "li",
        limit === FILES ? "Files" : capital(limit),
        h("span.note.number", [used, allowed].map(limit === FILES ? bytes : number).join(" of ")),
        meter(used / allowed, used >= vocabulary.warn_from * allowed && "warn"),
      ),
    ),
  );
