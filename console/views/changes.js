// What the run's branch, an agent's branch or one commit changes, file by file.

import { patchButtons } from "../actions/patches.js";
import { call, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { here, route, to } from "../core/route.js";
import { capital, count, number } from "../core/words.js";
import { empty, panel, prose, tag } from "../parts/bits.js";
import { choices } from "../parts/choices.js";
import { commitLink } from "../parts/commits.js";
import { notify, smallAction } from "../parts/dialog.js";
import { formatted } from "../parts/formatted.js";

const TONES = { added: "good", deleted: "bad", renamed: "busy" };
// A comparison of two commits never changes, so it is fetched again only seldom, in case that failed.
const SETTLED = 15_000;

export function changes(id) {
  const { agent, commit, committed, file } = route().query;
  const [work] = need({ path: v1(["runs", id, "changes"], { agent, commit, committed }), pace: 2000 });
  const ends = { start: work.start, commit: work.tip };
  const path = v1(["runs", id, "comparison"], { ...ends, path: file, formatted: "hunks:diff" });
  const [found] = need({ path, pace: SETTLED });
  const patch = (path) => v1(["runs", id, "diff"], { ...ends, path });
  const left = found.file_count - found.files.length;
  return () => [
    branches(id, work),
    file ? h("p", h("a", { href: here({ file: null }) }, "All files")) : summary(id, work, found, patch()),
    found.files.map((each) => changedFile(each, patch(each.path), file)),
    left > 0 && h("p.note", `${count(left, "more file is", "more files are")} only in the whole patch.`),
  ];
}

const branchOf = (work, agent) => work.branches.find((each) => [each.agent, each.name].includes(agent));

function branches(id, work) {
  const { agent, commit } = route().query;
  const link = (title, query, current) => ({ title, href: to(["runs", id, "changes"], query), current });
  return choices("Branches", [
    link("The run's branch", {}, !agent && !commit),
    ...work.branches.map((each) => link(each.name, { agent: each.agent }, each === branchOf(work, agent))),
  ]);
}

function summary(id, work, found, patch) {
  const { agent, commit, committed } = route().query;
  const own = branchOf(work, agent);
  const title = commit ? "One commit" : agent ? `Not landed by ${own?.name ?? agent}` : "Landed on the run's branch";
  const older = work.commit_count - work.commits.length;
  return panel(
    title,
    h(
      "div.actions",
      own?.has_checkout && smallAction("Fetch latest", () => fetchLatest(id, agent)),
      found.file_count > 0 && patchButtons(patch, "the whole patch"),
    ),
    h(
      "div.changes",
      h(
        "div.line",
        h("b", count(found.file_count, "file")),
        counts(found),
        h("span.note", agent ? "As last saved, since " : "Since ", h("span.id", work.start.slice(0, 12))),
        work.uncommitted && tag("With uncommitted work", "warn"),
        own?.saved &&
          h("a.note", { href: here({ committed: committed ? null : true }) }, committed ? "Add uncommitted work" : "Commits only"),
      ),
      work.notes.map((note) => h("p.caution", note)),
      work.commits.length > 0 &&
        h(
          "ul",
          { "aria-label": "Commits" },
          work.commits.map((each) => h("li", { key: each.id }, commitLink(id, each))),
          older > 0 && h("li.note", `and ${count(older, "older commit")}`),
        ),
    ),
    !found.file_count &&
      empty(
        "No file differs",
        agent
          ? "An agent's checkout is saved at the end of each turn."
          : commit
            ? "This commit has the same files as its first parent."
            : "Work shows here once an agent lands it.",
      ),
  );
}

async function fetchLatest(id, agent) {
  const { agents } = await call("GET", v1(["runs", id, "branches"], { agent, fresh: true }));
  if (!agents[0].problem) return "This is its latest work.";
  notify(`It may have newer work than this. ${agents[0].problem}`, "warn");
}

const counts = ({ added, removed }) =>
  added === null
    ? h("span.note", "Binary")
    : h("span.counts", h("span.good", `+${number(added)}`), " ", h("span.bad", `−${number(removed)}`));

function changedFile(it, patch, alone) {
  const tooLong = alone
    ? prose("This is too long to show. Download it, or use `runbus run pull`.")
    : h("a", { href: here({ file: it.path }) }, `Show ${count(it.added + it.removed, "changed line")}`);
  return h(
    "section.panel.changed",
    { key: it.path, "aria-label": it.path },
    h(
      "header",
      h(
        "div.line",
        h("h2.mono", it.old_path && [h("bdi", it.old_path), " → "], h("bdi", it.path)),
        it.kind !== "changed" && tag(capital(it.kind), TONES[it.kind]),
        it.modes.length > 0 && tag(`Mode ${it.modes.join(" → ")}`),
        it.hunks?.includes("\r\n") && tag("CRLF"),
        counts(it),
      ),
      h("div.actions", patchButtons(patch, `the patch of ${it.path}`)),
    ),
    it.hunks === null ? h("p.note.padded", tooLong) : it.hunks ? formatted(it, "hunks") : null,
  );
}
