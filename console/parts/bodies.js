// Draws the body of each type of message.

import { h } from "../core/dom.js";
import { to } from "../core/route.js";
import { meter, tag } from "./bits.js";

const PROVENANCE_TONES = { computed: "good", fetched: "busy", recalled: "warn", testimony: "warn" };
const STATUS_TONES = { ready: "good", blocked: "bad" };

export const threadPage = (run, id) => to(["runs", run, "threads", id]);
export const score = (value) => h("span.score", h("b", value.toFixed(2)), meter(value));

const text = (value, kind) => value && h("p.text", { class: kind, dir: "auto" }, value);
const about = (word, id, run) => id && h("span.note", `${word} `, h("a", { href: threadPage(run, id) }, id));
const line = (...parts) => h("div.line", parts);

const BODIES = {
  note: (body) => text(body.text),
  question: (body, run) => [
    text(body.text, "lead"),
    (body.to || body.re) && line(body.to && h("span.note", `for ${body.to}`), about("about", body.re, run)),
  ],
  answer: (body, run, within) => [
    text(body.text),
    body.re !== within && line(about("answers", body.re, run)),
  ],
  finding: (body) => [
    text(body.claim, "lead"),
    text(body.evidence, "evidence"),
    line(
      tag(body.provenance, PROVENANCE_TONES[body.provenance]),
      "confidence" in body && h("span.note", `${Math.round(100 * body.confidence)}% confident`),
      body.refs?.map((ref) => h("code", ref)),
    ),
  ],
  rank: (body, run, within) =>
    line(score(body.score), text(body.basis), body.re !== within && about("for", body.re, run)),
  handoff: (body) => [
    line(tag(body.status, STATUS_TONES[body.status]), h("code", body.path)),
    text(body.note),
  ],
  cost: (body) =>
    line(h("span.note", "Consumed"), text(body.consumed), h("span.note", "Produced"), text(body.produced)),
};

/** Draws a subject and body. `within` is the id of a message shown just above, which needs no link. */
export const content = ({ type, body, subject, run_id }, within, knownSubject) => [
  subject && subject !== knownSubject && h("h3", { dir: "auto" }, subject),
  BODIES[type](body, run_id, within),
];
