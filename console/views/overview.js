// The whole hub: what needs a human first, then runs, nodes and traffic.

import { createRun } from "../actions/runs.js";
import { can } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { to } from "../core/route.js";
import { capital, count, number, sum } from "../core/words.js";
import { button, empty, heading, panel, prose, status, table, tag, when } from "../parts/bits.js";
import { concernList, listed, withoutCards } from "../parts/concerns.js";
import { gauges } from "../parts/gauges.js";
import { agentState } from "../parts/people.js";
import { cards, openRequests } from "./approvals.js";

const TRAFFIC = { path: "v1/traffic", pace: 2000 };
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
