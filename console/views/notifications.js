// Who is told when something needs a human. The hub never gives out a target's URL or arguments.

import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { number } from "../core/words.js";
import { empty, panel, prose, status, table, when } from "../parts/bits.js";

const HINT = "The hub's owner changes them with `runbus notify add`, `test` and `remove`.";

export function notifications() {
  const [targets] = need({ path: "v1/notify/targets", pace: 1000 });
  if (!targets.length) return empty("No notification targets", `Targets are told when something needs you. ${HINT}`);
  return panel(
    "Notification targets",
    null,
    table(
      ["Target", "Last try", "~Is told", "#Queued"],
      targets.map((it) => [
        it.id,
        [h("b", it.name), h("div.note", `${it.kind} ${it.id}`)],
        it.failure
          ? [status("bad", "Failed"), h("div.note", it.failure)]
          : it.sent
            ? [status("good", "Taken"), " ", when(it.sent)]
            : status("quiet", "None yet"),
        it.words ? "Each cause, which may quote agents" : "Summaries only",
        number(it.queued),
      ]),
    ),
    h("p.note.padded", prose(HINT)),
  );
}
