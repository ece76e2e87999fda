// A run: its heading, its tabs, and what stands beside its mail.

import { createInvite } from "../actions/access.js";
import { compose } from "../actions/compose.js";
import { launch } from "../actions/launch.js";
import { closeRun, finishRun } from "../actions/runs.js";
import { can, refusal, v1, vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { go, route, to } from "../core/route.js";
import { view } from "../core/views.js";
import { capital, count, number } from "../core/words.js";
import { button, heading, panel, small, status, tabs, tag, when } from "../parts/bits.js";
import { choices } from "../parts/choices.js";
import { actionButton } from "../parts/dialog.js";
import { agentLink, agentStatus, isPresent, learnNames } from "../parts/people.js";
import { wakes } from "./wakes.js";

const board = view("boards", "board");

// A page takes the run's id and the rest of the address, fetches what it needs, and returns how to draw it.
const MAIL = new Map([
  ["threads", view("threads", "threadsPage")],
  ...["findings", "questions", "handoffs", "costs"].map((name) => [name, (id) => board(id, name)]),
  ["network", view("network")],
]);
const PAGES = new Map([
  ["team", view("team")],
  ["agents", view("agents", "agentsPage")],
  ...MAIL,
  ["search", view("threads", "search")],
  ["tasks", view("tasks", "tasksPage")],
  ["changes", view("changes")],
  ["landings", view("landings", "landing")],
  ["usage", view("usage")],
  ["digest", view("digest")],
]);
// Each tab opens the first of its pages.
const TABS = {
  Team: ["team", "agents", "landings"],
  Mail: [...MAIL.keys(), "search"],
  Tasks: ["tasks"],
  Changes: ["changes"],
  Usage: ["usage"],
  Digest: ["digest"],
};

// The first page's files load while the tab signs in.
PAGES.get(route().parts[2] ?? "team")?.preload?.();

export function run() {
  const [, id = "", page = "team", rest] = route().parts;
  if (!PAGES.has(page)) throw refusal("unknown-page", "A run has no such page.");
  const summarySource = { path: v1(["runs", id, "summary"]), pace: 500 };
  want(summarySource);
  const draw = PAGES.get(page)(id, rest);
  const [summary] = need(summarySource);
  learnNames(summary.agents);
  const offered = Object.entries(TABS).filter(([title]) => title !== "Changes" || summary.run.repository);
  const items = offered.map(([title, pages]) => ({
    title,
    href: to(["runs", id, pages[0]]),
    current: pages.includes(page),
    count: title === "Team" && summary.agents.filter(isPresent).length,
  }));
  return [
    header(summary.run),
    h("div.tabbar", tabs("Run", items), searchBox(id)),
    TABS.Mail.includes(page)
      ? h(
          "div.columns.beside",
          { key: id },
          h("div", mailPages(id, page, summary.boards), draw(summary)),
          h("aside", roster(summary), wakes(summary.run), receipts(summary.run)),
        )
      : h("div.columns.single", { key: `${id} ${page}` }, h("div", draw(summary))),
  ];
}

function searchBox(id) {
  const { q, type, sender, recipient } = route().query;
  const find = (event) => {
    event.preventDefault();
    const words = new FormData(event.target).get("q").trim();
    go(to(["runs", id, words ? "search" : "threads"], { q: words, type, sender, recipient }));
  };
  return h(
    "form",
    { key: `${id} ${q}`, role: "search", onsubmit: find },
    h("input", {
      type: "search",
      name: "q",
      value: q,
      placeholder: "Search",
      "aria-label": "Search this run",
      "aria-keyshortcuts": "/",
    }),
  );
}

const mailPages = (id, page, counts) =>
  choices(
    "Mail",
    [...MAIL.keys()].map((name) => ({
      title: capital(name),
      href: to(["runs", id, name]),
      current: name === page,
      count: counts[name],
    })),
  );

function header(it) {
  const open = it.state === "open";
  return heading(
    [it.name, !open && tag(it.state)],
    [count(it.messages, "message"), h("span.wide", " · created ", when(it.created), " · ", h("span.id", it.id))],
    open && [
      can("send") && button("Close", () => closeRun(it)),
      can("admin") && actionButton("Finish", () => finishRun(it)),
      can("launch") && actionButton("Launch agent", () => launch(it), { "aria-keyshortcuts": "l" }),
      can("send") &&
        actionButton("Compose", () => compose(it.id), { class: "primary", "aria-keyshortcuts": "c" }),
    ],
  );
}

function roster({ run: it, agents: all }) {
  const present = all.filter(isPresent);
  return (
    it.state === "open" &&
    panel(
      "Here now",
      can("send") && small("Invite", () => createInvite([it])),
      present.length
        ? h(
            "ul.roster",
            present.map((each) => h("li", { key: each.name }, agentLink(each), agentStatus(each))),
          )
        : h("p.note.padded", "No agents yet."),
    )
  );
}

function receipts({ deliveries }) {
  const states = Object.entries(vocabulary.delivery_states).filter(([state]) => deliveries[state]);
  return (
    states.length > 0 &&
    panel(
      "Receipts",
      null,
      h(
        "ul.roster",
        states.map(([state, { tone, label, meaning }]) =>
          h("li", status(tone, capital(label), meaning), h("span.number", number(deliveries[state]))),
        ),
      ),
    )
  );
}
