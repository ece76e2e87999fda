// Signing out, which ends every token that this browser holds.

import { call, session, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { dialog, planned } from "../parts/dialog.js";
import { check } from "../parts/fields.js";
import { consequences } from "./access.js";

/** Returns what would end with the browser's tokens. Its `confirmation` pairs each token with its own. */
async function loadPlan() {
  const plan = { agents: [], invites: [], confirmation: [] };
  for (const token of session.held()) {
    try {
      const use = await call("GET", "v1/session", undefined, undefined, token);
      plan.agents.push(...use.agents);
      plan.invites.push(...use.invites);
      plan.confirmation.push([token, use.confirmation]);
    } catch (error) {
      if (error.code !== "unauthenticated" || token === session.token) throw error;
    }
  }
  return plan;
}

async function revokeEach(confirmations) {
  for (const [token, confirmation] of confirmations)
    await call("DELETE", v1(["session"], { confirmation }), undefined, undefined, token).catch((error) => {
      if (error.code !== "unauthenticated") throw error; // it has ended already
    });
}

function signOutPlan(use) {
  if (!use.agents.length && !use.invites.length)
    return h("p", "This signs out every tab, and revokes the session's token. No agent or invite depends on it.");
  return [
    h("p", "Revoking this session's token would end what depends on it."),
    consequences(use),
    check(
      "Keep them working",
      "keep",
      "The browser only forgets the token. It stays valid, and listed under Administration.",
      { checked: true },
    ),
  ];
}

export async function signOut() {
  const [body, confirm] = planned(await loadPlan(), signOutPlan, loadPlan);
  dialog({
    title: "Sign out?",
    body,
    action: "Sign out",
    danger: true,
    submit: (form) => session.end("You are signed out.", form.has("keep") ? null : () => confirm(revokeEach)),
  });
}
