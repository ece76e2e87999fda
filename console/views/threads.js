// A run's mail: threads, the last active first, a filtered list, one whole thread, and search.

import { addAgentButtons } from "../actions/launch.js";
import { v1, vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { here, route, to } from "../core/route.js";
import { leaveEmptyPage, need, redraw } from "../core/live.js";
import { count } from "../core/words.js";
import { button, empty, marked, pager } from "../parts/bits.js";
import { BODY_TEXTS, threadPage } from "../parts/bodies.js";
import { filter } from "../parts/filters.js";
import { withHits } from "../parts/hits.js";
import { message, stack } from "../parts/message.js";
import { called } from "../parts/people.js";

const THREADS = 20;
const MESSAGES = 40;
const READING_FROM = 240;

// Threads stop changing places while the operator is scrolled down among them. Their receipts stay live.
let shown = {};
let reading = false;
addEventListener("scroll", () => {
  if (reading === scrollY > READING_FROM) return;
  reading = !reading;
  redraw();
});

function threads(id) {
  const { type, sender, recipient, before } = route().query;
  if (type || sender || recipient)
    return filtered(v1(["feed"], { run: id, type, sender, recipient, before, limit: MESSAGES, formatted: BODY_TEXTS }));
  const until = reading && shown.address === location.hash && shown.position;
  const [found] = need(v1(["runs", id, "threads"], { before, until, limit: THREADS, formatted: BODY_TEXTS }));
  leaveEmptyPage("before", found);
  return (summary) => {
    const { messages, state } = summary.run;
    if (!until) shown = { address: location.hash, position: found[0]?.position, messages };
    if (!messages && !found.length) {
      if (summary.agents.length) return empty("No messages yet", "Mail shows here as it is sent.");
      return empty("No messages yet", "A run starts with an agent.", addAgentButtons(summary.run));
    }
    return [
      filters(summary),
      found.map((each) => conversation(each, { open: state === "open" })),
      pager("before", found[THREADS - 1]?.position),
      !before &&
        messages > shown.messages &&
        button(count(messages - shown.messages, "new message"), () => scrollTo(0, 0), {
          class: "primary new-mail",
        }),
    ];
  };
}

function thread(id, messageId) {
  const [found] = need(
    v1(["runs", id, "threads", messageId], { before: route().query.before, limit: MESSAGES, formatted: BODY_TEXTS }),
  );
  return ({ run }) => [
    h(
      "p.line",
      h("a", { href: to(["runs", id, "threads"]) }, "← All threads"),
      h("span.note", count(found.replies + found.later, "reply", "replies")),
    ),
    conversation(
      found,
      { open: run.state === "open", whole: true, named: messageId },
      here({ before: found.latest[0]?.message.position }),
    ),
    found.later > 0 &&
      h(
        "nav.pager",
        h("a.button", { href: threadPage(id, found.first.message.id) }, count(found.later, "later reply", "later replies")),
      ),
  ];
}

export function search(id) {
  const { q = "", type, sender, recipient, before } = route().query;
  const narrowed = { type, sender, recipient, before };
  const [found] = need({
    path: v1(["search"], { q: q || " ", run: id, ...narrowed, limit: MESSAGES, formatted: BODY_TEXTS }),
    pace: 5000,
  });
  const nothing = empty(
    "Nothing found",
    'A message must hold every word, and fit the filters. Use "quotes" for a phrase, and a final * for a prefix.',
  );
  return (summary) => [
    filters(summary),
    h("p.note", "Messages that hold ", h("b", q), ", newest first."),
    list(
      found.map((each) => ({ message: each })),
      summary.run,
      nothing,
      withHits,
    ),
  ];
}

function filtered(path) {
  const [found] = need(path);
  leaveEmptyPage("before", found);
  return (summary) => [
    filters(summary),
    list(found, summary.run, empty("No message fits", "Loosen the filters above.")),
  ];
}

const list = (entries, run, nothing, finish = (article) => article) => [
  entries.length ? stack(entries.map((each) => finish(message(each, { open: run.state === "open" }), each.message))) : nothing,
  pager("before", entries[MESSAGES - 1]?.message.position),
];

function conversation(
  { first, latest, replies },
  how,
  earlier = threadPage(first.message.run_id, first.message.id),
) {
  const hidden = replies - latest.length;
  return h(
    "section.panel.thread",
    { key: first.message.position },
    message(first, how),
    replies > 0 &&
      h(
        "div.replies",
        hidden > 0 && h("a.earlier", { href: earlier }, count(hidden, "earlier reply", "earlier replies")),
        latest.map((each) => marked(message(each, { ...how, first: first.message }), each.message.id === how.named)),
      ),
  );
}

function filters({ agents, operators }) {
  const { query } = route();
  const known = [...agents.map((agent) => agent.name), ...operators, query.sender, query.recipient].filter(
    Boolean,
  );
  const people = [...new Set(known)].map((name) => [name, called(name)]);
  return h(
    "div.filters",
    { key: "filters" },
    filter("type", "Type", "Every type", vocabulary.message_types),
    filter("sender", "From", "From anyone", people),
    filter("recipient", "To", "To anyone", people),
  );
}

export const threadsPage = (id, messageId) => (messageId ? thread(id, messageId) : threads(id));
