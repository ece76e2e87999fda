// Answering an approval request.

import { call, can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { answersTo } from "../parts/asked.js";
import { button, prose } from "../parts/bits.js";
import { actionButton, dialog, notify } from "../parts/dialog.js";
import { area } from "../parts/fields.js";

/** The requests answered on this page. They stay in place, so that no other moves under the finger. */
export const answeredHere = new Map();
addEventListener("hashchange", () => answeredHere.clear());

export function answerButtons(it) {
  if (!can("approve")) return h("p.note", prose("Answering takes the `approve` scope."));
  const allow = () => send(it, { allow: true, answers: answersTo(it) });
  return h(
    "div.actions",
    button("Deny", () => deny(it)),
    !it.cut && actionButton(it.questions.length ? "Answer" : "Allow once", allow, { class: "primary" }),
  );
}

function deny(it) {
  dialog({
    title: `Deny ${it.label ?? it.agent}'s request?`,
    body: area("Reason", "reason", { hint: "Optional. The agent is told, if its runtime can take one." }),
    action: "Deny request",
    danger: true,
    submit: (form) => send(it, { allow: false, reason: form.get("reason").trim() || null }),
  });
}

async function send(it, decision) {
  answeredHere.set(it.id, it);
  const { outcome, message } = await call("POST", v1(["approvals", it.id, "answer"]), decision);
  if (outcome !== "taken") notify(message, "warn");
}
