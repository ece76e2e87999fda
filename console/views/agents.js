// A run's agents, and one agent with its terminal.

import {
  clearRefusalsButton,
  interruptButton,
  regrantButton,
  restartButton,
  parkButton,
  resumeButton,
  stopButton,
} from "../actions/agents.js";
import { compose } from "../actions/compose.js";
import { addAgentButtons } from "../actions/launch.js";
import { can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { here, route, to } from "../core/route.js";
import { capital, number } from "../core/words.js";
import { empty, facts, panel, prose, table, tag, when } from "../parts/bits.js";
import { smallAction } from "../parts/dialog.js";
import { formatted } from "../parts/formatted.js";
import { agentLink, agentStatus, called, isPresent } from "../parts/people.js";
import { terminal } from "../parts/terminal.js";
import { cards, openRequests } from "./approvals.js";

const SCREEN_LINES = 120;

const ending = (turn) => [`${capital(turn.outcome)} `, when(turn.ended)];

/** The buttons that get a first agent into a run. */
const agents =
  () =>
  ({ run, agents: all, unresolved }) => {
    if (!all.length)
      return empty("No agents", "Start one on a node, or let in one that already runs.", addAgentButtons(run));
    const ordered = all.toSorted((a, b) => isPresent(b) - isPresent(a));
    return h(
      "div.panel",
      table(
        ["Agent", "State", "~Last turn", "~Where", "~Purpose", "~#Unresolved", ""],
        ordered.map((it) => [
          it.name,
          [
            h("div.line", agentLink(it), it.role === "host" && tag("host"), it.older_tool && tag("older tool")),
            it.label && h("small.id.under", it.name),
          ],
          agentStatus(it),
          it.turn_began
            ? h("span.note", "began ", when(it.turn_began))
            : it.last_turn && h("span.note", { title: it.last_turn.words }, ending(it.last_turn)),
          it.node ?? h("span.note", "joined"),
          h("span.note", it.profile.purpose),
          number(unresolved[it.name] ?? 0),
          h("div.actions", interruptButton(it), resumeButton(it), stopButton(it)),
        ]),
      ),
    );
  };

function agent(run, name) {
  const [it] = need({ path: v1(["agents", name], { run, formatted: "words,brief" }), pace: 500 });
  const mail = (filter, text) => h("a", { href: to(["runs", run, "threads"], { [filter]: it.name }) }, text);
  const { purpose, model, project, machine } = it.profile;
  const write =
    isPresent(it) && can("send") && smallAction("Write", () => compose(it.run_id, { to: [it.name] }));
  const said = it.error ?? it.last_turn;
  const stuck = it.presence === "approval";
  const requests = openRequests().filter((each) => each.agent === it.name);
  return () => [
    cards(requests),
    it.node && stuck && screen(it),
    panel(
      it.label ?? it.name,
      h("div.actions", write, interruptButton(it), resumeButton(it), restartButton(it), parkButton(it), it.grant && regrantButton(it), stopButton(it)),
      facts({
        State: [
          agentStatus(it),
          it.exit_code !== null && h("span.note", `, exit status ${it.exit_code}`),
          it.detail && h("p", prose(it.detail)),
        ],
        "Last turn": it.last_turn ? ending(it.last_turn) : it.turns_known ? "None yet" : "Unknown",
        "Turn began": it.turn_began && when(it.turn_began),
        [said?.failure ? "Its runtime said" : "Last words"]: said && formatted(said, "words"),
        "Limit ends": it.error?.retry_at && when(it.error.retry_at),
        Name: [h("span.id", it.name), it.role === "host" && [" ", tag("host")]],
        Node: it.node,
        Tool: it.renewal && prose(`Older than the hub's. ${it.renewal}`),
        Lead: it.lead && called(it.lead),
        Brief: formatted(it, "brief"),
        Command:
          it.command.length &&
          h(
            "div.line",
            it.command.map((word) => h("code", word)),
          ),
        Workspace: it.workspace && h("code", it.workspace),
        Slurm: it.sbatch !== null && (it.sbatch ? h("code", it.sbatch) : "With its defaults"),
        Image: it.container && h("code", [it.container_args, it.container].filter(Boolean).join(" ")),
        [it.container ? "Container" : "Job"]: it.job && h("code", it.job),
        Environment: it.env.join(", "),
        Adapter: it.direct
          ? `${it.adapter ?? "Its own"}; direct mail can wake it`
          : "None; it reads its inbox",
        Grant:
          it.grant &&
          isPresent(it) &&
          (it.grant.problem
            ? prose(it.grant.problem)
            : [`From ${it.grant.by}, ends `, when(it.grant.expires)]),
        Outbox: it.waiting && prose(it.waiting),
        "Last seen": it.seen && when(it.seen),
        Purpose: purpose,
        Model: model,
        Project: project,
        Machine: machine !== it.node && machine,
        Mail: h(
          "div.line",
          mail("sender", "Sent"),
          mail("recipient", "Received"),
          it.unresolved > 0 && h("span.note", `${number(it.unresolved)} unresolved`),
        ),
      }),
    ),
    it.node && !stuck && screen(it),
    it.rejects.length > 0 &&
      panel(
        "Refused sends",
        clearRefusalsButton(it),
        table(
          ["When", "Code", "Why"],
          it.rejects
            .toReversed()
            .map((each) => [each.digest, when(each.ts), h("code", each.code), prose(each.message)]),
        ),
      ),
  ];
}

/** Draws the agent's terminal or log. A node can be slow or away, so the rest of the page does not wait for it. */
function screen(it) {
  const title = it.headless ? "Log" : "Terminal";
  if (!can("launch"))
    return panel(
      title,
      null,
      h("p.note.padded", prose("It may show secrets, so it takes the `launch` scope.")),
    );
  const runs = !it.headless && ["starting", "ready", "suspended"].includes(it.state);
  if (runs && !route().query.history)
    return panel(title, h("a", { href: here({ history: "1" }) }, "Earlier lines"), terminal(it));
  const { value, error } = want({
    path: v1(["agents", it.name, "logs"], { lines: SCREEN_LINES }),
    pace: 1000,
    poll: isPresent(it),
  });
  return panel(
    title,
    runs && h("a", { href: here({ history: "" }) }, "Live terminal"),
    error
      ? h("p.note.padded", prose(error.message))
      : h(
          "div.screen",
          { tabindex: 0 },
          h("pre", value ? value.text.replaceAll("\r\n", "\n") || "(nothing yet)" : "Asking its node…"),
        ),
  );
}

export const agentsPage = (id, name) => (name ? agent(id, name) : agents());
