// A run's latest landings, and one landing in full.

import { v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { number } from "../core/words.js";
import { facts, panel, prose, status, table, when } from "../parts/bits.js";
import { landingPage } from "../parts/bodies.js";
import { commitLink } from "../parts/commits.js";
import { formatted } from "../parts/formatted.js";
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

const state = (it) => status(...STATES[it.state]);
const why = (it) => it.why && h("div.note", prose(it.why));
const unchecked = (it, run) =>
  it.state === "landed" && run.repository.check && !it.checked && h("div.note", "Not checked");
const commit = (it, id) => id && commitLink(it.run_id, { id });

/** Draws how a landing ended, with a link to its output or its files if it has any. */
export function outcome(it) {
  const more = it.output ? "See the output" : it.files.length > 0 && "See the files";
  return [state(it), why(it), more && h("div", h("a", { href: landingPage(it.run_id, it.id) }, more))];
}

export const landingCounts = (counts) =>
  Object.entries(counts)
    .map(([name, count]) => `${STATES[name][1]}: ${number(count)}`)
    .join(", ");

export function landings(rows, run) {
  if (!rows.length) return null;
  return panel(
    "Landings",
    null,
    table(
      ["By", "State"],
      rows.map((it) => [
        it.id,
        [
          called(it.asker),
          h(
            "div.note",
            h("a.id", { href: landingPage(it.run_id, it.id), title: `Landing ${it.id}` }, it.tip.slice(0, 8)),
            " ",
            when(it.asked),
          ),
        ],
        [outcome(it), unchecked(it, run)],
      ]),
    ),
  );
}

export function landing(id, which) {
  const [it] = need(v1(["runs", id, "landings", which], { formatted: "output:file" }));
  return ({ run }) => [
    panel(
      `Landing ${it.id}`,
      null,
      facts({
        State: [state(it), why(it), unchecked(it, run)],
        Asked: [when(it.asked), ` by ${called(it.asker)}`],
        Commit: commit(it, it.tip),
        "As merged": it.commit !== it.tip && commit(it, it.commit),
        "In conflict": it.files.length && it.files.map((each) => h("p", h("code", h("bdi", each)))),
      }),
    ),
    it.output && panel("End of the output", null, h("div.padded", formatted(it, "output"))),
  ];
}
