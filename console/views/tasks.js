// A run's task list with what waits for what, and one task in full.

import { addTask, taskActions } from "../actions/tasks.js";
import { can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { leaveEmptyPage, need } from "../core/live.js";
import { route, to } from "../core/route.js";
import { capital, number, sum } from "../core/words.js";
import { button, empty, facts, pager, panel, status, when } from "../parts/bits.js";
import { choices } from "../parts/choices.js";
import { formattedWithTools } from "../parts/formatted.js";
import { agentPage, called } from "../parts/people.js";
import { TASK_TONES, taskLink, taskPage } from "../parts/tasks.js";
import { outcome } from "./landings.js";

const PAGE = 100;

const person = (it, name) => name && h("a", { href: agentPage(it.run_id, name) }, called(name));
const owner = (it) => person(it, it.owner) || (it.meant_for && h("span.note", `For ${called(it.meant_for)}`));
const state = (it) => status(TASK_TONES[it.state], capital(it.state));

const caveat = (it) =>
  it.state === "waiting" && it.held_by.length
    ? h("p.note", `Held by the failed or cancelled ${it.held_by.join(", ")}`)
    : it.state === "claimed" && it.landing && h("p.note", `Done if landing ${it.landing} lands`);

function tasks(id) {
  const { after, state: only } = route().query;
  const [{ counts, tasks: found }] = need({
    path: v1(["runs", id, "task-links"], { in_state: only, after, limit: PAGE + 1 }),
    pace: 500,
  });
  leaveEmptyPage("after", found);
  const shown = only ? found.slice(0, PAGE) : found;
  const all = sum(Object.values(counts));
  const filter = (title, state, count) => ({
    title,
    count,
    href: to(["runs", id, "tasks"], { state }),
    current: state === only,
  });
  return (summary) => [
    choices("State", [
      filter("All", undefined, all),
      ...Object.keys(TASK_TONES).map((each) => filter(capital(each), each, counts[each])),
    ]),
    panel(
      "Tasks",
      summary.run.state === "open" && can("send") && button("Add task", () => addTask(summary)),
      shown.length
        ? h(
            "ul.tasks",
            shown.map((it) => row(it, summary)),
          )
        : empty(only ? `No task is ${only}` : "No tasks yet", "Agents take ready tasks with `task claim`."),
    ),
    only
      ? pager("after", found.length > PAGE && shown.at(-1).task.number, ["Back to the first", "More"])
      : all > shown.length &&
        h("p.note", `These are ${number(shown.length)} of ${number(all)} tasks. Choose a state to see all of it.`),
  ];
}

function row({ task: it, needs, needed_by, needed_by_more }, summary) {
  const chip = ({ id, title, state }) =>
    h("a.tag", { class: TASK_TONES[state], href: taskPage(it.run_id, id), title }, `${id} ${state}`);
  const chips = (label, links, hasMore) =>
    links.length > 0 &&
    h("span.line", h("span.note", label), links.map(chip), hasMore && h("span.note", "and more"));
  return h(
    "li",
    { key: it.id, "aria-label": it.id },
    h("div", state(it), h("div", owner(it))),
    h(
      "div.work",
      taskLink(it.run_id, it),
      h(
        "div.links",
        chips("Needs", needs, it.after.length > needs.length),
        chips("Needed by", needed_by, needed_by_more),
      ),
      caveat(it),
    ),
    taskActions(it, summary),
  );
}

function task(id, taskId) {
  const [{ task: it, needs, needed_by, needed_by_more, failed_landing: failed }] = need({
    path: v1(["runs", id, "task-links", taskId], { formatted: "text,result" }),
    pace: 500,
  });
  const links = (all) => all.map((each) => h("p.line", taskLink(it.run_id, each), state(each)));
  return (summary) => [
    h("p", h("a", { href: to(["runs", id, "tasks"]) }, "← All tasks")),
    panel(
      `Task ${it.id}`,
      taskActions(it, summary),
      facts({
        Title: h("b", h("bdi", it.title)),
        State: [state(it), caveat(it)],
        Owner: owner(it),
        "Owner's last landing": failed && outcome(failed),
        Needs: needs.length && links(needs),
        "Needed by": needed_by.length && [links(needed_by), needed_by_more && h("p.note", "and more")],
        Text: formattedWithTools(it, "text"),
        Result: formattedWithTools(it, "result"),
        "Former owner": person(it, it.former),
        "Its saved work": it.saved && h("span.id", it.saved),
        Added: [when(it.added), ` by ${called(it.maker)}`],
      }),
    ),
  ];
}

export const tasksPage = (id, taskId) => (taskId ? task(id, taskId) : tasks(id));
