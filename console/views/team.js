// A run's first page: the team at a glance.

import { createInvite } from "../actions/access.js";
import { resumeButton } from "../actions/agents.js";
import { addAgentButtons } from "../actions/launch.js";
import { can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need, want } from "../core/live.js";
import { to } from "../core/route.js";
import { count, number, sum } from "../core/words.js";
import { costOf, short, tokensOf } from "../parts/amounts.js";
import { empty, meter, panel, small, status, when } from "../parts/bits.js";
import { concernList, withoutCards } from "../parts/concerns.js";
import { formatted } from "../parts/formatted.js";
import { agentState } from "../parts/people.js";
import { taskCounts, taskLink } from "../parts/tasks.js";
import { teamList } from "../parts/team.js";
import { tile, tiles, usageTile } from "../parts/tiles.js";
import { cards, openRequests } from "./approvals.js";
import { landings } from "./landings.js";
import { repository } from "./repository.js";
import { wakes } from "./wakes.js";

export function team(id) {
  const source = { path: v1(["runs", id, "glance"], { formatted: "words" }), pace: 500 };
  want(source);
  const ofHub = openRequests();
  const [glance] = need(source);
  return ({ run, agents }) => {
    const known = { agents, runs: [run] };
    const requests = ofHub.filter((it) => it.run_id === run.id);
    const needs = withoutCards(glance.concerns, requests);
    return [
      tiles(agentsTile(glance, run), tasksTile(glance.tasks, run), usageTile(run, to(["runs", run.id, "usage"]))),
      h(
        "div.columns.beside",
        h(
          "div",
          cards(requests),
          needs.length > 0 && panel("Needs you", null, concernList(needs, known)),
          panel(
            "Team",
            run.state === "open" && can("send") && small("Invite", () => createInvite([run])),
            glance.team.length
              ? teamList(glance.team.map((it) => teammate(it, withoutCards(it.concerns, requests), known)))
              : nobody(glance, run),
          ),
        ),
        h("aside", landings(glance.landings, run), wakes(run), repository(run)),
      ),
    ];
  };
}

const nobody = ({ ended }, run) =>
  empty(
    ended ? "Every agent has ended" : "No agents yet",
    run.state === "open" ? "Start one on a node, or let in one that already runs." : "The run is closed.",
    addAgentButtons(run),
  );

function agentsTile({ team, ended }, run) {
  const states = team.map((it) => agentState(it.agent));
  const stuck = team.filter((it) => it.concerns.length).length;
  return tile(
    {
      title: "Agents",
      href: to(["runs", run.id, "agents"]),
      figure: number(team.length),
      note: "in the run" + (stuck ? `, ${count(stuck, "needs", "need")} you` : ""),
    },
    h(
      "div.line",
      [...Map.groupBy(states, ([, word]) => word)].map(([word, all]) =>
        status(all[0][0], `${number(all.length)} ${word.toLowerCase()}`),
      ),
      ended > 0 && status("quiet", `${number(ended)} ended`),
    ),
  );
}

function tasksTile(counts, run) {
  const { done = 0, cancelled = 0 } = counts;
  const wanted = sum(Object.values(counts)) - cancelled;
  return tile(
    {
      title: "Tasks",
      href: to(["runs", run.id, "tasks"]),
      figure: wanted ? `${number(done)} of ${number(wanted)}` : "None",
      note: wanted > 0 && "done",
    },
    wanted > 0 && meter(done / wanted, "good"),
    taskCounts({ ...counts, done: 0 }),
  );
}

function teammate({ agent, tasks, usage, unlanded }, concerns, known) {
  const { run_id: run, name, last_turn: turn, profile } = agent;
  // The words of a failed turn are its runtime's, and its concern quotes them.
  const isQuoted = turn?.failure && concerns.some((it) => it.kind === "error");
  const said = turn?.failure ? "Its runtime said " : "Said ";
  const changes = to(["runs", run, "changes"], { agent: name });
  return {
    agent,
    work: [
      tasks.map((it) => taskLink(run, it)),
      !tasks.length && profile.purpose && h("p.words", { dir: "auto" }, profile.purpose),
      turn?.words && !isQuoted && h("div.words.note", said, when(turn.ended), ": ", formatted(turn, "words")),
    ],
    figures: [
      usage.length > 0 && h("div", { title: `${short(tokensOf(usage))} tokens` }, costOf(usage, "cost unknown")),
      unlanded > 0 && h("a.note", { href: changes }, `${count(unlanded, "file")} not landed`),
      !concerns.length && resumeButton(agent),
    ],
    below: [concerns.length > 0 && concernList(concerns, known)],
  };
}
