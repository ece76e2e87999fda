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
let drawn = "";

export function approval() {
  const [, id] = route().parts;
  if (!id) return [heading("Requests"), cards(openRequests()) || h("p.note", "None waits for an answer.")];
  const [it] = need(v1(["approvals", id]));
  return [heading("Request", it.id, h("a.button", { href: to([]) }, "Overview")), cards([it])];
}

/** Returns the open requests and those that were answered on this page, oldest first. */
export function openRequests() {
  const [open] = need({ path: "v1/approvals", pace: 250 });
  const settled = [...answeredHere.values()]
    .map((it) => want({ path: v1(["approvals", it.id]), pace: 500 }).value ?? it)
    .filter((it) => !open.some((each) => each.id === it.id));
  return [...open, ...settled].sort((a, b) => a.asked.localeCompare(b.asked) || a.id.localeCompare(b.id));
}

export function cards(requests) {
  // A card that comes or goes moves the others, and a click that was aimed before that must not count.
  const ids = requests.map((it) => it.id).join();
  if (ids !== drawn) settle();
  drawn = ids;
  return requests.length > 0 && h("div.requests", requests.map(card));
}

function card(it) {
  const open = it.state === "open";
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
    h("p.note", `In ${it.run}, `, h("a", { href: to(["approvals", it.id]) }, when(it.asked))),
    it.detail && h("pre.quoted", it.detail),
    it.questions.map((each, index) => question(it, each, index)),
    it.cut &&
      h(
        "p.caution",
        prose(
          `This is too long to show whole, so it cannot be allowed here. See \`runbus agent terminal ${it.agent}\`.`,
        ),
      ),
    h("footer", (!open || it.decisions.length > 0) && h("p", it.summary), open && answerButtons(it)),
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
