// What an operator can do to one agent.

import { call, can, v1 } from "../core/api.js";
import { relative } from "../core/words.js";
import { small } from "../parts/bits.js";
import { dialog, smallAction } from "../parts/dialog.js";
import { check } from "../parts/fields.js";
import { agentState, called, isPresent } from "../parts/people.js";

const post = (agent, verb, body = {}) => call("POST", v1(["agents", agent.name, verb]), body);
const outcome = (agent) =>
  `${called(agent.name)}: ${agentState(agent)[1].toLowerCase()}. ${agent.waiting ?? agent.detail ?? ""}`;

/** The button that would get a stuck agent going again, if there is one. */
export function resumeButton(agent) {
  const halted = agent.error || (agent.presence === "idle" && agent.last_turn?.outcome === "interrupted");
  if (agent.state === "ready" && halted) return continueButton(agent);
  const verb = { exited: "Resume", suspended: "Rebind" }[agent.state];
  return verb && can("launch") && smallAction(verb, () => post(agent, verb.toLowerCase()).then(outcome));
}

export const interruptButton = (agent) =>
  can("launch") &&
  agent.kind === "launched" &&
  ["busy", "approval"].includes(agent.presence) &&
  smallAction("Interrupt", async () => (await call("POST", v1(["agents", agent.name, "interrupt"]))).message);

const continueButton = (agent) =>
  can("send") &&
  smallAction("Continue", async () => {
    await post(agent, "continue");
    return `A notice that tells ${called(agent.name)} to continue is on its way.`;
  });

export const restartButton = (agent) =>
  can("launch") &&
  agent.kind === "launched" &&
  ["starting", "ready", "suspended"].includes(agent.state) &&
  smallAction("Restart", () => post(agent, "restart").then(outcome));

export const parkButton = (agent) =>
  can("launch") &&
  agent.kind === "launched" &&
  !agent.parking &&
  ["starting", "ready", "suspended"].includes(agent.state) &&
  smallAction("Park", () => post(agent, "park").then(outcome));

export const regrantButton = (agent) =>
  can("launch") &&
  isPresent(agent) &&
  smallAction("Renew grant", async () => {
    const { grant } = await post(agent, "regrant");
    return `The grant of ${called(agent.name)} now depends on this session, and ends ${relative(grant.expires)}.`;
  });

export const clearRefusalsButton = (agent) =>
  can("launch") &&
  smallAction("Clear refusals", async () => {
    await post(agent, "clear-rejects");
    return `The refusals of ${called(agent.name)} are cleared.`;
  });

export function stopButton(agent) {
  if (!isPresent(agent)) return null;
  if (agent.kind === "launched") return can("launch") && small("Stop", () => stop(agent));
  return can("admin") && small("Revoke", () => revoke(agent));
}

function stop(agent) {
  dialog({
    title: `Stop ${called(agent.name)}?`,
    body: [
      "This ends its processes, sends what is in its outbox and cancels its unread mail. It cannot be resumed.",
      check(
        "Reject outbox items that wait",
        "reject",
        "Items that wait for capacity or a grant would otherwise hold the stop up.",
      ),
    ],
    action: "Stop agent",
    danger: true,
    submit: (form) => post(agent, "stop", { reject_waiting: form.has("reject") }).then(outcome),
  });
}

function revoke(agent) {
  dialog({
    title: `Revoke ${called(agent.name)}?`,
    body: "This ends its tokens, cancels its unread mail and takes it out of the run. Its process goes on.",
    action: "Revoke agent",
    danger: true,
    submit: () => post(agent, "revoke").then(outcome),
  });
}
