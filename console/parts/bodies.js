// Draws the body of each type of message.

import { h } from "../core/dom.js";
import { to } from "../core/route.js";
import { meter, prose, tag } from "./bits.js";
import { formatted } from "./formatted.js";
import { taskLink } from "./tasks.js";

const PROVENANCE_TONES = { computed: "good", fetched: "busy", recalled: "warn", testimony: "warn" };
const STATUS_TONES = { ready: "good", blocked: "bad" };

const TEXTS = ["text", "claim", "evidence", "basis", "note", "consumed", "produced"];
/** The `formatted` of a request for messages. */
export const BODY_TEXTS = TEXTS.join();
/** What a body says in words, exactly as it was written. */
export const written = (body) => TEXTS.flatMap((field) => body[field] ?? []).join("\n\n");

export const threadPage = (run, id) => to(["runs", run, "threads", id]);
export const landingPage = (run, id) => to(["runs", run, "landings", id]);
export const score = (value) => h("span.score", h("b", value.toFixed(2)), meter(value));

const about = (word, id, run) => id && h("span.note", `${word} `, h("a", { href: threadPage(run, id) }, id));
const line = (...parts) => h("div.line", parts);

const BODIES = {
  note: (body) => formatted(body, "text"),
  question: (body, run) => [
    formatted(body, "text", "lead"),
    (body.to || body.re) && line(body.to && h("span.note", `for ${body.to}`), about("about", body.re, run)),
  ],
  answer: (body, run, within) => [
    formatted(body, "text"),
    body.re !== within && line(about("answers", body.re, run)),
  ],
  finding: (body) => [
    formatted(body, "claim", "lead"),
    formatted(body, "evidence", "evidence"),
    line(
      tag(body.provenance, PROVENANCE_TONES[body.provenance]),
      "confidence" in body && h("span.note", `${Math.round(100 * body.confidence)}% confident`),
      body.refs?.map((ref) => h("code", ref)),
    ),
  ],
  rank: (body, run, within) =>
    line(score(body.score), formatted(body, "basis"), body.re !== within && about("for", body.re, run)),
  handoff: (body) => [
    line(tag(body.status, STATUS_TONES[body.status]), h("code", body.path)),
    formatted(body, "note"),
  ],
  cost: (body) =>
    line(
      h("span.note", "Consumed"),
      formatted(body, "consumed"),
      h("span.note", "Produced"),
      formatted(body, "produced"),
    ),
};

/** Draws the hub's own words, and below them, set off, the words that it quotes. */
const notice = ({ said, quoted, task, title, landing }, run) => [
  h("div.text", prose(said)),
  task && h("p", taskLink(run, { id: task, title })),
  quoted.map((each) => h("blockquote.cited", h("div.note", each.label), formatted(each, "text"))),
  landing && h("p", h("a", { href: landingPage(run, landing) }, `Landing ${landing}`)),
];

/** Draws a subject and body. `within` is the id of a message shown just above, which needs no link.
 * `raw` is drawn in the body's place. */
export const content = ({ type, body, subject, run_id, notice: parts }, within, knownSubject, raw) => [
  subject && subject !== knownSubject && h("h3", { dir: "auto" }, subject),
  raw || (parts ? notice(parts, run_id) : BODIES[type](body, run_id, within)),
];
