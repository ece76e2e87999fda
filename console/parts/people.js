// Agents and operators: what to call them, and what they are doing.

import { vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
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

const labels = new Map();

export function learnNames(agents) {
  for (const agent of agents) labels.set(agent.name, agent.label);
}

export const called = (name) => labels.get(name) ?? name;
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
    h("span", label ?? name),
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
