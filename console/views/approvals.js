// Approval requests as cards, and the page of one request, to which a notification links.

import { answerButtons, answeredHere } from "../actions/approvals.js";
import { v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { settle } from "../core/presses.js";
import { route, to } from "../core/route.js";
import { capital, count } from "../core/words.js";
import { heading, prose, status, when } from "../parts/bits.js";
import { askedText, hasHidden, question } from "../parts/asked.js";
import { agentPage } from "../parts/people.js";

const TONES = { open: "warn", allowed: "good", answered: "good", denied: "bad" };
const START = /^(?:[^\n]*\n){0,11}[^\n]*/; // 12 lines
const START_LENGTH = /^[^]{0,600}/u;
let drawn = "";

export function approval() {
  const [, id] = route().parts;
  if (!id) return [heading("Requests"), cards(openRequests()) || h("p.note", "None waits for an answer.")];
  const [it] = need(v1(["approvals", id]));
  return [heading("Request", it.id, h("a.button", { href: to([]) }, "Overview")), cards([it], true)];
}

/** Returns the open requests and those that were answered on this page, oldest first. */
export function openRequests() {
  const [open] = need({ path: "v1/approvals", pace: 250 });
  const settled = [...answeredHere.values()]
    .map((it) => want({ path: v1(["approvals", it.id]), pace: 500 }).value ?? it)
    .filter((it) => !open.some((each) => each.id === it.id));
  return [...open, ...settled].sort((a, b) => a.position - b.position);
}

/** Draws requests. Unless they are `whole`, a long one shows only its start, and links to its own page. */
export function cards(requests, whole = false) {
  // A card that comes or goes moves the others, and a click that was aimed before that must not count.
  const ids = requests.map((it) => it.id).join();
  if (ids !== drawn) settle();
  drawn = ids;
  const each = requests.map((it) => card(it, whole));
  return each.length > 0 && h("div.requests", each);
}

function card(it, whole) {
  const open = it.state === "open";
  const page = to(["approvals", it.id]);
  const shown = whole ? it.detail : it.detail.match(START_LENGTH)[0].match(START)[0];
  const partial = shown !== it.detail;
  const next = partial ? h("a.button", { href: page }, "Read all of it") : open && answerButtons(it);
  const lines = it.detail.split("\n").length;
  return h(
    "article.panel.request",
    { key: it.id, "aria-label": it.id },
    h(
      "header",
      h(
        "h2",
        h("a", { href: agentPage(it.run_id, it.agent) }, it.label ?? it.agent),
        it.questions.length ? " asks: " : " asks to use ",
        h("code", it.tool),
      ),
      status(TONES[it.state] ?? "quiet", open ? "Waiting" : capital(it.state)),
    ),
    h("p.note", `In ${it.run}, `, h("a", { href: page }, when(it.asked)), lines > 1 && ` · ${count(lines, "line")}`),
    it.detail && h("pre.quoted", askedText(it, shown), partial && " …"),
    !partial && it.questions.map((each, index) => question(it, each, index)),
    hasHidden(it) && h("p.caution", "It has control or invisible characters. Each is marked, and written as its code."),
    it.cut &&
      h(
        "p.caution",
        prose(
          `This is too long to show whole, so it cannot be allowed here. See \`runbus agent terminal ${it.agent}\`.`,
        ),
      ),
    h("footer", (!open || it.decisions.length > 0) && h("p", it.summary), next),
  );
}
