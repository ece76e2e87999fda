// Agents and operators: what to call them, and what they are doing.

import { vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { to } from "../core/route.js";
import { capital } from "../core/words.js";
import { status } from "./bits.js";

const PRESENCE = {
  idle: ["good", "Idle"],
  busy: ["busy", "Working"],
  approval: ["warn", "Needs approval"],
  error: ["bad", "Error"],
  running: ["good", "Running"],
  active: ["good", "Active"],
  away: ["quiet", "Away"],
  unreachable: ["bad", "Unreachable"],
};
const STATE_TONES = { starting: "busy", stopping: "busy", suspended: "warn", unknown: "bad", lost: "bad" };

const known = new Map();
let holders = new Map();

const labelInRun = ({ run_id, label }) => `${run_id} ${label}`;

export function learnNames(agents) {
  for (const agent of agents) known.set(agent.name, agent);
  holders = Map.groupBy(known.values(), labelInRun);
}

/** Returns an agent's label, with its name too if another agent of the run has had that label. */
export function knownAs({ run_id, name, label }) {
  const isShared = label && holders.get(labelInRun({ run_id, label }))?.some((each) => each.name !== name);
  return isShared ? `${label} (${name})` : (label ?? name);
}

export const called = (name) => (known.has(name) ? knownAs(known.get(name)) : name);
export const senderOf = ({ run_id, agent, label }) => knownAs({ run_id, name: agent, label });
export const takesMail = (agent) => vocabulary.receiving_agent_states.includes(agent.state);

/** Whether a message's sender can get a reply. The hub itself reads no mail. */
export function awaitsReply({ sender_kind, agent, run_id }) {
  if (sender_kind !== "agent") return sender_kind !== "hub";
  const [{ agents }] = need("v1/overview");
  return agents.some((each) => each.name === agent && each.run_id === run_id && takesMail(each));
}

export const isPresent = (agent) => !vocabulary.final_agent_states.includes(agent.state);
export const agentPage = (run, name) => to(["runs", run, "agents", name]);
export const hue = (name) => [...name].reduce((hash, each) => (hash * 31 + each.codePointAt(0)) % 360, 7);

export const avatar = (name, shown = called(name)) =>
  h("span.avatar", { "aria-hidden": "true", style: { "--hue": hue(name) } }, shown[0].toUpperCase());

export const agentLink = ({ run_id, name, label }) =>
  h(
    "a.person",
    { href: agentPage(run_id, name), title: name },
    avatar(name, label ?? name),
    h("span", knownAs({ run_id, name, label })),
  );

/** Returns the tone and the label of an agent's state. */
export function agentState({ state, presence, exit_code, parking, parked }) {
  if (parked) return ["quiet", "Parked"];
  if (parking) return [STATE_TONES.stopping, "Parking"];
  if (state === "ready") return PRESENCE[presence];
  if (state === "exited" && exit_code) return ["bad", "Failed"];
  return [STATE_TONES[state] ?? "quiet", capital(state)];
}

export const agentStatus = (agent) => status(...agentState(agent), agent.detail);
