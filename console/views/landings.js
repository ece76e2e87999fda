// A run's latest landings.

import { v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { want } from "../core/live.js";
import { panel, status, table, when } from "../parts/bits.js";

const SHOWN = 8;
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

export function landings(run, agents) {
  if (!run.repository) return null;
  const source = { path: v1(["runs", run.id, "landings"], { newest: true, limit: SHOWN }), pace: 500 };
  const rows = want(source).value ?? [];
  if (!rows.length) return null;
  const who = (name) => agents.find((it) => it.name === name)?.label ?? name;
  return panel(
    "Landings",
    null,
    table(
      ["By", "State"],
      rows.map((it) => [
        it.id,
        [who(it.asker), h("div.note", h("span.id", { title: it.tip }, it.tip.slice(0, 8)), " ", when(it.asked))],
        [
          status(...STATES[it.state]),
          it.state === "landed" && run.repository.check && !it.checked && h("div.note", "Not checked"),
          it.why && h("div.note", it.why),
        ],
      ]),
    ),
  );
}
