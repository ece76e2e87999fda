// A run's latest landings.

import { h } from "../core/dom.js";
import { panel, status, table, when } from "../parts/bits.js";
import { called } from "../parts/people.js";

const STATES = {
  waiting: ["warn", "Waiting"],
  checking: ["warn", "Checking"],
  moving: ["warn", "Storing"],
  landed: ["good", "Landed"],
  contained: ["", "Nothing new"],
  conflict: ["bad", "Conflict"],
  "check-failed": ["bad", "Check failed"],
  failed: ["bad", "Failed"],
  cancelled: ["", "Cancelled"],
};

export function landings(rows, run) {
  if (!rows.length) return null;
  return panel(
    "Landings",
    null,
    table(
      ["By", "State"],
      rows.map((it) => [
        it.id,
        [called(it.asker), h("div.note", h("span.id", { title: it.tip }, it.tip.slice(0, 8)), " ", when(it.asked))],
        [
          status(...STATES[it.state]),
          it.state === "landed" && run.repository.check && !it.checked && h("div.note", "Not checked"),
          it.why && h("div.note", it.why),
        ],
      ]),
    ),
  );
}
