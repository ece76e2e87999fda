// What needs a human, each with the action that helps.

import { clearRefusalsButton, regrantButton, resumeButton } from "../actions/agents.js";
import { addWakes, changeCaps, pauseWakes } from "../actions/runs.js";
import { call, can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { to } from "../core/route.js";
import { capital } from "../core/words.js";
import { prose, small, status } from "./bits.js";
import { dialog, smallAction } from "./dialog.js";
import { agentLink, agentPage, agentStatus } from "./people.js";

const STUCK_KINDS = ["agent", "error", "mail"];
const URGENT_KINDS = ["node", "agent", "error"];

/** Leaves out the concerns that an open request's card stands for. */
export const withoutCards = (all, requests) =>
  all.filter(
    (it) => it.kind !== "approval" || !requests.some((each) => each.state === "open" && each.agent === it.agent),
  );

/** Draws concerns, each with the action that helps. `known` has the `agents` and `runs` that they name. */
export const concernList = (all, known, ...more) =>
  h(
    "ul.concerns",
    all.map((each) => concern(each, known, all)),
    more,
  );

function concern(it, hub, all) {
  const agent = hub.agents.find((each) => each.name === it.agent);
  const run = hub.runs.find((each) => each.id === it.run_id);
  // One button gets an agent going again, whichever of its concerns comes first.
  const first = all.find((each) => each.agent === it.agent && STUCK_KINDS.includes(each.kind));
  const step = STUCK_KINDS.includes(it.kind) ? it === first && agent && resumeButton(agent) : nextStep(it, agent, run);
  const command = it.node && `${it.cause} ${it.remedy}`.match(/`(runbus [^`]+)`/)?.[1];
  const cutOff = it.node ? hub.agents.filter((each) => each.node === it.node) : [];
  const page = pageOf(it);
  const lacksScope = it.kind === "error" && !can("send") && !can("launch") && " This session lacks the scope to do that.";
  return h(
    "li",
    { key: it.id ?? it.cause },
    status(URGENT_KINDS.includes(it.kind) ? "bad" : "warn", capital(it.kind)),
    h("p", prose(it.cause), !step && it.remedy && h("span.note", " ", prose(it.remedy), lacksScope)),
    h(
      "div.actions",
      step,
      command && smallAction("Copy command", () => copy(command)),
      cutOff.length > 0 && small("Its agents", () => showAgents(it.node, cutOff)),
      page &&
        h(
          "a.button.small",
          { href: page },
          it.kind === "approval" && agent?.node && can("launch") ? "See its screen" : "Open",
        ),
      it.id && can("send") && smallAction("Dismiss", () => dismiss(it)),
    ),
  );
}

function pageOf({ kind, agent, run_id }) {
  if (agent) return agentPage(run_id, agent);
  if (kind === "task") return to(["runs", run_id, "tasks"]);
  if (kind === "peer") return to(["admin", "peers"]);
  if (kind === "capacity") return to(["admin", "capacity"]);
  return run_id && to(["runs", run_id]);
}

/** Only the hub's owner can log in to a node, so its command is for a terminal on the controller. */
async function copy(command) {
  await navigator.clipboard.writeText(command);
  return `Copied. Run \`${command}\` on the controller.`;
}

function showAgents(node, agents) {
  const onclick = ({ target, currentTarget }) => target.closest("a") && currentTarget.closest("dialog").close();
  dialog({ title: `Agents on ${node}`, body: h("ul.roster", { onclick }, agents.map((each) => listed(each, true))) });
}

export const listed = (agent, withRun) =>
  h("li", { key: agent.name }, agentLink(agent), withRun && h("small.run", agent.run), agentStatus(agent));

async function dismiss({ id }) {
  await call("POST", v1(["concerns", id, "dismiss"]));
  return "Dismissed. It shows again only if it ends and comes back.";
}

function nextStep({ kind }, agent, run) {
  if (kind === "question") return h("a.button.small", { href: to(["inbox"]) }, "Read");
  if (kind === "refusal") return agent && clearRefusalsButton(agent);
  if (kind === "usage" && agent) return resumeButton(agent);
  if (kind === "usage") return run && can("send") && small("Caps", () => changeCaps(run));
  if (kind === "grant") return agent && regrantButton(agent);
  if (kind !== "wakes" || !run || !can("send")) return null;
  return run.wakes.paused
    ? smallAction("Resume wakes", () => pauseWakes(run, false))
    : small("Add wakes", () => addWakes(run));
}
