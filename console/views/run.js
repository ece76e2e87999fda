// A run: its heading, its tabs and its roster.

import { createInvite } from "../actions/access.js";
import { compose } from "../actions/compose.js";
import { launch } from "../actions/launch.js";
import { addWakes, closeRun, finishRun, pauseWakes, switchWakes } from "../actions/runs.js";
import { can, refusal, v1, vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { go, route, to } from "../core/route.js";
import { capital, count, number } from "../core/words.js";
import { button, facts, heading, panel, small, status, tabs, tag, when } from "../parts/bits.js";
import { actionButton, smallAction } from "../parts/dialog.js";
import { agentLink, agentStatus, isPresent, learnNames } from "../parts/people.js";
import { agent, agents } from "./agents.js";
import { board, BOARDS } from "./boards.js";
import { landings } from "./landings.js";
import { network } from "./network.js";
import { repository } from "./repository.js";
import { task, tasks } from "./tasks.js";
import { search, thread, threads } from "./threads.js";
import { usage } from "./usage.js";

// A tab takes the run's id and the rest of the address, fetches what it needs, and returns how to draw it.
const TABS = new Map([
  ["threads", (id, message) => (message ? thread(id, message) : threads(id))],
  ...Object.keys(BOARDS).map((name) => [name, (id) => board(id, name)]),
  ["network", network],
  ["agents", (id, name) => (name ? agent(id, name) : agents())],
  ["tasks", (id, taskId) => (taskId ? task(id, taskId) : tasks(id))],
]);

export function run() {
  const {
    parts: [, id = "", tab = "threads", rest],
    query,
  } = route();
  const view = tab === "search" ? search : TABS.get(tab);
  if (!view) throw refusal("unknown-page", "A run has no such page.");
  const summarySource = { path: v1(["runs", id, "summary"]), pace: 500 };
  want(summarySource);
  const draw = view(id, rest);
  const [summary] = need(summarySource);
  learnNames(summary.agents);
  const counts = { ...summary.boards, agents: summary.agents.filter(isPresent).length };
  const find = (event) => {
    event.preventDefault();
    const q = new FormData(event.target).get("q").trim();
    go(q ? to(["runs", id, "search"], { q }) : to(["runs", id]));
  };
  return [
    header(summary.run),
    h(
      "div.tabbar",
      tabs(
        "Run",
        [...TABS.keys()].map((name) => ({
          title: capital(name),
          href: to(["runs", id, name]),
          current: name === tab,
          count: counts[name],
        })),
      ),
      h(
        "form",
        { key: `${id} ${query.q}`, role: "search", onsubmit: find },
        h("input", {
          type: "search",
          name: "q",
          value: query.q,
          placeholder: "Search this run",
          "aria-label": "Search this run",
          "aria-keyshortcuts": "/",
        }),
      ),
    ),
    h("div.columns.beside", { key: id }, h("div", draw(summary)), h("aside", sidebar(summary))),
  ];
}

function header(it) {
  const open = it.state === "open";
  return heading(
    [it.name, !open && tag(it.state)],
    [`${count(it.messages, "message")} · created `, when(it.created), " · ", h("span.id", it.id)],
    open && [
      can("send") && button("Close", () => closeRun(it)),
      can("admin") && actionButton("Finish", () => finishRun(it)),
      can("launch") && actionButton("Launch agent", () => launch(it), { "aria-keyshortcuts": "l" }),
      can("send") &&
        actionButton("Compose", () => compose(it.id), { class: "primary", "aria-keyshortcuts": "c" }),
    ],
  );
}

function sidebar({ run: it, agents: all }) {
  const open = it.state === "open";
  const present = all.filter(isPresent);
  const { budget, paused, held, by_default } = it.wakes;
  const states = Object.entries(vocabulary.delivery_states).filter(([state]) => it.deliveries[state]);
  return [
    open &&
      panel(
        "Here now",
        can("send") && small("Invite", () => createInvite([it])),
        present.length
          ? h(
              "ul.roster",
              present.map((each) => h("li", { key: each.name }, agentLink(each), agentStatus(each))),
            )
          : h("p.note.padded", "No agents yet."),
      ),
    open &&
      panel(
        "Wakes",
        can("send") &&
          h(
            "div.actions",
            small("Add", () => addWakes(it)),
            smallAction(paused ? "Resume" : "Pause", () => pauseWakes(it, !paused)),
          ),
        facts({
          State: paused || it.usage.capped
            ? status("warn", paused ? "Paused" : "Held at the cap")
            : budget
              ? status("good", "Available")
              : status("warn", "Used up"),
          Budget: `${number(budget)} left`,
          Waiting: held && number(held),
          "Agents send": h(
            "div.line",
            by_default ? "Direct" : "To the inbox",
            can("send") && small("Change", () => switchWakes(it)),
          ),
        }),
      ),
    repository(it),
    usage(it),
    landings(it, all),
    states.length > 0 &&
      panel(
        "Receipts",
        null,
        h(
          "ul.roster",
          states.map(([state, { tone, label, meaning }]) =>
            h("li", status(tone, capital(label), meaning), h("span.number", number(it.deliveries[state]))),
          ),
        ),
      ),
  ];
}
