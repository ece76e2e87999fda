// Approval requests as cards, and the page of one request, to which a notification links.

import { answerButtons, answeredHere, answerFields } from "../actions/approvals.js";
import { can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { settle } from "../core/presses.js";
import { route, to } from "../core/route.js";
import { capital } from "../core/words.js";
import { button, heading, prose, status, when } from "../parts/bits.js";
import { agentPage } from "../parts/people.js";

const TONES = { open: "warn", allowed: "good", answered: "good", denied: "bad" };
const START = /^(?:[^\n]*\n){0,11}[^\n]*/; // 12 lines
const START_LENGTH = 600;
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
  const shown = whole ? it.detail : it.detail.slice(0, START_LENGTH).match(START)[0];
  const partial = shown !== it.detail;
  const next = partial ? h("a.button", { href: page }, "Read all of it") : open && answerButtons(it);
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
    h("p.note", `In ${it.run}, `, h("a", { href: page }, when(it.asked))),
    it.detail && h("pre.quoted", shown, partial && " …"),
    it.questions.map((each, index) => question(it, each, index)),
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

function question(it, { text, options }, index) {
  const disabled = it.state !== "open" || it.cut || !can("approve");
  const given = it.decisions.find((each) => each.outcome === "taken")?.answers[index];
  const choose = (option) => () => (answerFields(it)[index].value = option);
  return h(
    "fieldset",
    { disabled },
    h("legend", text),
    h(
      "div.options",
      options.map((option) => button(option, choose(option))),
    ),
    h("input", {
      key: given,
      name: it.id,
      value: given,
      "aria-label": text,
      placeholder: !disabled && (options.length ? "Choose above, or write an answer" : "Your answer"),
      autocomplete: "off",
    }),
  );
}
