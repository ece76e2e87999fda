// The digest of the hub or of one run: what needs a human, what went wrong, and what each agent did.

import { v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { go, here, route, to } from "../core/route.js";
import { count, local, number } from "../core/words.js";
import { costOf, dollars, estimate, short, tokensOf } from "../parts/amounts.js";
import { empty, facts, heading, panel, prose, status, tag, when } from "../parts/bits.js";
import { threadPage } from "../parts/bodies.js";
import { choices } from "../parts/choices.js";
import { concernList } from "../parts/concerns.js";
import { formatted } from "../parts/formatted.js";
import { called, learnNames } from "../parts/people.js";
import { TASK_TONES, taskCounts, taskLink } from "../parts/tasks.js";
import { teamList } from "../parts/team.js";
import { landingCounts, outcome } from "./landings.js";

const MINUTE = 60_000;
const HOURS = { "1h": 1, "12h": 12, "24h": 24, "7d": 7 * 24 };
const ENDINGS = { completed: "Its turn ended", interrupted: "Its turn was interrupted", failed: "Its turn failed" };
const FILES_NAMED = 5;

export const hubDigest = () => [
  heading("Digest", "What needs you, what went wrong, and what each agent did"),
  digest()(),
];

export function digest(run) {
  const { since = "" } = route().query;
  const [page] = need({ path: v1(["digest"], { run, since: moment(since), formatted: "words" }), pace: 2000 });
  const known = { agents: page.runs.flatMap((it) => it.agents), runs: page.runs.map((it) => it.run) };
  learnNames(known.agents);
  return () => [
    period(since),
    panel(
      "Needs you",
      page.unread > 0 && h("a", { href: to(["inbox"]) }, count(page.unread, "unread message")),
      page.concerns.length ? concernList(page.concerns, known) : h("p.note.padded", "No concern is open."),
    ),
    page.runs.map((it) => ofRun(it, page.since)),
    !page.runs.length && empty("No run is open", "A closed run shows here if it worked in the period that you choose."),
    incidents(page),
  ];
}

/** Turns a period of `HOURS` into its start, to the minute so that the path lasts. Anything else is a time. */
function moment(since) {
  if (!Object.hasOwn(HOURS, since)) return since;
  return new Date((Math.floor(Date.now() / MINUTE) - 60 * HOURS[since]) * MINUTE).toISOString();
}

function period(since) {
  const titles = { "": "From the start", "1h": "Last hour", "12h": "12 hours", "24h": "24 hours", "7d": "7 days" };
  const time = new Date(Object.hasOwn(titles, since) ? NaN : since);
  const value = isNaN(time) ? null : new Date(time - time.getTimezoneOffset() * MINUTE).toISOString().slice(0, 16);
  const choose = (event) => {
    event.preventDefault();
    go(here({ since: new Date(new FormData(event.target).get("since")).toISOString() }));
  };
  return h(
    "div.period",
    choices(
      "Period",
      Object.entries(titles).map(([name, title]) => ({ title, href: here({ since: name }), current: name === since })),
    ),
    h(
      "form.line",
      { key: since, onsubmit: choose },
      h("label.line.note", "Since", h("input", { type: "datetime-local", name: "since", required: true, value })),
      h("button.button", "Show"),
    ),
  );
}

function ofRun({ run, agents, usage, questions, changes, tasks, landings, refused }, since) {
  const { tokens, cost, max_cost, max_tokens, unpriced, caveat } = run.usage;
  const used = Map.groupBy(usage, (it) => it.agent);
  const changed = new Map(changes.map((it) => [it.agent, it]));
  return h(
    "section.panel.digest",
    { key: run.id, "aria-label": `Run ${run.name}` },
    h("header", h("h2", h("a", { href: to(["runs", run.id]) }, run.name)), run.state !== "open" && tag(run.state)),
    facts({
      "In this period": since && usage.length && `${short(tokensOf(usage))} tokens, estimated cost ${costOf(usage)}`,
      "In all": tokens && `${short(tokens)} tokens, estimated cost ${estimate(cost, unpriced.length)}`,
      "Capped at": [max_tokens && `${short(max_tokens)} tokens`, max_cost && dollars(max_cost)]
        .filter(Boolean)
        .join(" and "),
      "Left out": caveat,
      Tasks: Object.keys(tasks.counts).length && [taskCounts(tasks.counts), tasks.notable.map((it) => task(it, tasks))],
      Landings: run.repository && [landingCounts(landings) || "None", refused.map(refusal)],
      Unanswered: questions.length && questions.map(question),
      Agents: !agents.length && "None",
    }),
    teamList(agents.map((it) => row(it, used.get(it.name), changed.get(it.name)))),
  );
}

const task = (it, { holds }) =>
  h(
    "p.line",
    taskLink(it.run_id, it),
    status(TASK_TONES[it.state], it.owner ? `${it.state} by ${called(it.owner)}` : it.state),
    holds[it.id] && h("span.note", `holds ${holds[it.id].join(", ")}`),
  );

const refusal = (it) => h("div", h("span.note", `The last of ${called(it.asker)}: `), outcome(it));

const question = (it) =>
  h(
    "p.words",
    h("span.note", `${called(it.agent)} to ${it.to.map(called).join(", ")}, `, when(it.ts), ": "),
    h("a", { href: threadPage(it.run_id, it.id) }, h("bdi", it.body.text)),
  );

function row(agent, used, changes) {
  const turn = agent.last_turn;
  const files = changes?.files.slice(0, FILES_NAMED).map((name) => h("code", name));
  const more = changes?.count > FILES_NAMED && `and ${number(changes.count - FILES_NAMED)} more`;
  const isUnseen = agent.direct && agent.state === "ready" && !agent.turns_known;
  return {
    agent,
    work: [
      turn && h("p.note", `${ENDINGS[turn.outcome]} `, when(turn.ended), turn.failure && turn.words && ". Its runtime said:"),
      turn && formatted(turn, "words"),
      isUnseen && h("p.note", "Its turns are unknown, so a failure would not show."),
      changes && h("p.line.note", "Not landed:", files, more),
    ],
    figures: [used && [h("div", costOf(used, "cost unknown")), h("div.note", `${short(tokensOf(used))} tokens`)]],
  };
}

const incidents = ({ incidents: all, earlier_incidents: earlier }) =>
  all.length > 0 &&
  panel(
    "Went wrong, and is over",
    earlier > 0 && h("span.note", `and ${number(earlier)} earlier`),
    h(
      "ul.incidents",
      all.map((it) =>
        h(
          "li",
          h("time.note", { datetime: it.started }, local(it.started)),
          h("p", prose(it.text), it.ended && h("span.note", " It ended ", when(it.ended), ".")),
        ),
      ),
    ),
  );
