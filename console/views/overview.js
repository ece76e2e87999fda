// The whole hub: what needs a human first, then runs, nodes and traffic.

import { clearRefusalsButton, regrantButton, resumeButton } from "../actions/agents.js";
import { addWakes, changeCaps, createRun, pauseWakes } from "../actions/runs.js";
import { call, can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { to } from "../core/route.js";
import { capital, count, number, sum } from "../core/words.js";
import { button, empty, heading, panel, prose, small, status, table, tag, when } from "../parts/bits.js";
import { dialog, smallAction } from "../parts/dialog.js";
import { gauges } from "../parts/gauges.js";
import { agentLink, agentPage, agentState, agentStatus } from "../parts/people.js";
import { cards, openRequests } from "./approvals.js";

const TRAFFIC = { path: "v1/traffic", pace: 2000 };
const STUCK_KINDS = ["agent", "error", "mail"];
const URGENT_KINDS = ["node", "agent", "error"];
const NODE_TONES = { connected: "good", connecting: "busy", lost: "quiet" };

export function overview(needHub) {
  want(TRAFFIC);
  const requests = openRequests();
  const [traffic] = need(TRAFFIC);
  const hub = needHub();
  const open = hub.runs.filter((run) => run.state === "open").length;
  const connected = hub.nodes.filter((node) => node.state === "connected").length;
  return [
    heading(
      "Overview",
      `${count(hub.agents.length, "agent")} · ${count(open, "open run")} · ${connected} of ${count(hub.nodes.length, "node")} connected`,
    ),
    cards(requests),
    concerns(hub, requests),
    h(
      "div.columns",
      h("div", runs(hub), nodes(hub)),
      h(
        "div",
        panel(
          "Traffic",
          h("span.note", `${count(sum(traffic), "message")} in the last hour`),
          chart(traffic),
        ),
        panel("Capacity", null, gauges(hub.capacity)),
      ),
    ),
  ];
}

/** Leaves out the concerns that an open request's card stands for. */
export const withoutCards = (all, requests) =>
  all.filter((it) => it.kind !== "approval" || !requests.some((each) => each.state === "open" && each.agent === it.agent));

/** Draws concerns, each with the action that helps. `known` has the `agents` and `runs` that they name. */
export const concernList = (all, known, ...more) =>
  h(
    "ul.concerns",
    all.map((each) => concern(each, known, all)),
    more,
  );

function concerns(hub, requests) {
  const others = withoutCards(hub.concerns, requests);
  if (requests.some((it) => it.state === "open") && !others.length && !hub.unread) return null;
  const mail =
    hub.unread > 0 &&
    h(
      "li",
      { key: "mail" },
      status("busy", "Inbox"),
      h("p", `${count(hub.unread, "message waits", "messages wait")} for you.`),
      h("div.actions", h("a.button.small", { href: to(["inbox"]) }, "Read")),
    );
  const calm =
    !mail &&
    !others.length &&
    h("li", status("good", "All clear"), h("p.note", "Nothing waits for you."));
  return panel("Needs you", null, concernList(others, hub, mail, calm));
}

function concern(it, hub, all) {
  const agent = hub.agents.find((each) => each.name === it.agent);
  const run = hub.runs.find((each) => each.id === it.run_id);
  // One button gets an agent going again, whichever of its concerns comes first.
  const first = all.find((each) => each.agent === it.agent && STUCK_KINDS.includes(each.kind));
  const step = STUCK_KINDS.includes(it.kind) ? it === first && agent && resumeButton(agent) : nextStep(it, agent, run);
  const command = it.node && `${it.cause} ${it.remedy}`.match(/`(runbus [^`]+)`/)?.[1];
  const cutOff = it.node ? hub.agents.filter((each) => each.node === it.node) : [];
  const page = pageOf(it);
  return h(
    "li",
    { key: it.id ?? it.cause },
    status(URGENT_KINDS.includes(it.kind) ? "bad" : "warn", capital(it.kind)),
    h("p", prose(it.cause), !step && it.remedy && h("span.note", " ", prose(it.remedy))),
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

const listed = (agent, withRun) =>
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

function runs(hub) {
  if (!hub.runs.length) {
    return panel(
      "Runs",
      null,
      empty(
        "No runs yet",
        "A run holds some agents and all the mail between them.",
        can("send") && button("Create a run", createRun, { class: "primary" }),
      ),
    );
  }
  const ordered = hub.runs.toReversed().toSorted((a, b) => (b.state === "open") - (a.state === "open"));
  return panel(
    "Runs",
    null,
    table(
      ["Run", "Agents", "#Messages", "~Created"],
      ordered.map((run) => {
        const groups = Map.groupBy(
          hub.agents.filter((agent) => agent.run_id === run.id),
          (agent) => agentState(agent)[1],
        );
        const tally = [...groups].map(([word, agents]) =>
          status(agentState(agents[0])[0], `${agents.length} ${word.toLowerCase()}`),
        );
        return [
          run.id,
          [
            h("a.strong", { href: to(["runs", run.id]) }, run.name),
            run.state !== "open" && [" ", tag(run.state)],
          ],
          tally.length ? h("div.line", tally) : h("span.note", "None"),
          number(run.messages),
          when(run.created),
        ];
      }),
    ),
  );
}

function nodes(hub) {
  const hint =
    hub.nodes.length === 1 &&
    h("p.note.padded", prose("To add a machine, run `runbus node add NAME HOST` on the controller."));
  const severalRuns = new Set(hub.agents.map((agent) => agent.run_id)).size > 1;
  const groups = [
    ...hub.nodes.map((node) => [
      node.name,
      node.target ?? "the controller's machine",
      status(NODE_TONES[node.state] ?? "bad", capital(node.state.replace("-", " ")), node.detail),
    ]),
    hub.agents.some((agent) => !agent.node) && [null, "by themselves, over HTTP"],
  ];
  return panel(
    "Nodes",
    null,
    groups.filter(Boolean).map(([name, where, state]) =>
      h(
        "div.node",
        { key: name },
        h("header", h("b", name ?? "Joined"), h("span.note", where), state),
        h(
          "ul.roster.across",
          hub.agents
            .filter((agent) => agent.node === name)
            .map((agent) => listed(agent, severalRuns)),
        ),
      ),
    ),
    hint,
  );
}

function chart(counts) {
  const peak = Math.max(...counts);
  const label = `Messages a minute over the last hour. The peak is ${number(peak)}.`;
  return h(
    "figure.traffic",
    h(
      "div",
      { role: "img", "aria-label": label },
      counts.map((each, index) =>
        h("span", {
          class: each > 0 && "some",
          style: { "--fill": each / (peak || 1) },
          title: `${count(each, "message")}, ${counts.length - 1 - index} min ago`,
        }),
      ),
    ),
    h(
      "figcaption.note",
      h("span", "60 min ago"),
      peak > 0 && h("span", `peak ${number(peak)} a minute`),
      h("span", "now"),
    ),
  );
}
