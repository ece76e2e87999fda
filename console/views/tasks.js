// A run's task list, and one task in full.

import { addTask, taskActions } from "../actions/tasks.js";
import { can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { go, route, to } from "../core/route.js";
import { capital } from "../core/words.js";
import { button, empty, facts, pager, panel, status, table, when } from "../parts/bits.js";
import { options } from "../parts/fields.js";
import { agentPage, called } from "../parts/people.js";

const PAGE = 100;
const TONES = { waiting: "quiet", ready: "good", claimed: "warn", done: "good", failed: "bad", cancelled: "quiet" };

const page = (run, id) => to(["runs", run, "tasks", id]);
const links = (it, ids) =>
  ids.map((id, index) => [index > 0 && ", ", h("a.id", { href: page(it.run_id, id) }, id)]);
const person = (it, name) => name && h("a", { href: agentPage(it.run_id, name) }, called(name));

const state = (it) => [
  status(TONES[it.state], capital(it.state)),
  it.held_by.length > 0 && h("div.note", "Held by the failed or cancelled ", links(it, it.held_by)),
  it.state === "claimed" && it.landing && h("div.note", `Done if landing ${it.landing} lands`),
];

const owner = (it) => person(it, it.owner) || (it.meant_for && h("span.note", `For ${called(it.meant_for)}`));

export function tasks(id) {
  const { after, state: only } = route().query;
  const [found] = need({
    path: v1(["runs", id, "tasks"], { in_state: only, after, limit: PAGE + 1 }),
    pace: 500,
  });
  const rows = found.slice(0, PAGE);
  const filter = (event) => go(to(["runs", id, "tasks"], { state: event.target.value || null }));
  const states = [["", "All states"], ...Object.keys(TONES).map((each) => [each, capital(each)])];
  return (summary) => [
    panel(
      "Tasks",
      h(
        "div.actions",
        h("div", h("select", { key: only, "aria-label": "State", onchange: filter }, options(states, only))),
        summary.run.state === "open" && can("send") && button("Add task", () => addTask(summary)),
      ),
      rows.length
        ? table(
            ["Task", "State", "Owner", "~After", ""],
            rows.map((it) => [
              it.id,
              h("a.text", { href: page(id, it.id) }, h("span.id", it.id), " ", it.title),
              state(it),
              owner(it),
              links(it, it.after),
              taskActions(it, summary),
            ]),
          )
        : empty(only ? `No task is ${only}` : "No tasks yet", "Agents take ready tasks with `task claim`."),
    ),
    pager("after", found.length > PAGE && rows.at(-1).number, ["Back to the first", "More"]),
  ];
}

export function task(id, taskId) {
  const [it] = need({ path: v1(["tasks", taskId], { run: id }), pace: 500 });
  const words = (text) => text && h("p.text", text);
  return (summary) =>
    panel(
      `Task ${it.id}`,
      taskActions(it, summary),
      facts({
        Title: words(it.title),
        State: state(it),
        Owner: owner(it),
        After: it.after.length && links(it, it.after),
        Text: words(it.text),
        Result: words(it.result),
        "Former owner": person(it, it.former),
        "Its saved work": it.saved && h("span.id", it.saved),
        Added: [when(it.added), ` by ${called(it.maker)}`],
      }),
    );
}
