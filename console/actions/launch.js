// Starting an agent on a node.

import { call, can, refusal, v1, vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { button } from "../parts/bits.js";
import { actionButton, dialog } from "../parts/dialog.js";
import { area, check, input, more, row, select } from "../parts/fields.js";
import { agentState } from "../parts/people.js";
import { createInvite } from "./access.js";

const SWITCHES = {
  headless: ["No terminal", "Its output goes to a log, and the node needs no tmux."],
  may_wake: ["May wake other agents"],
  takes_tasks: ["May be woken for a ready task"],
  allow_bus_tools: ["May use the bus's tools without asking"],
  accept_inbound: ["Accepts direct mail without asking"],
};
const TEXTS = "label workspace task brief adapter container container_args container_engine".split(" ");
const QUOTED = /'([^']*)'|"([^"]*)"/g;
const WORD = /(?:[^\s'"]|'[^']*'|"[^"]*")+/g;

export const addAgentButtons = (run) =>
  run.state === "open" && [
    can("launch") && actionButton("Launch one", () => launch(run)),
    can("send") && button("Invite one", () => createInvite([run])),
  ];

export async function launch(run) {
  const nodes = (await call("GET", "v1/nodes")).filter((node) => node.state !== "lost");
  const key = crypto.randomUUID();
  const shown = h("div.line.arguments", { "aria-label": "Arguments" });
  const preview = ({ target }) =>
    shown.replaceChildren(...words(target.value).map((word) => h("code", word)));
  dialog({
    title: `Launch an agent in ${run.name}`,
    body: [
      input("Command", "command", {
        required: true,
        class: "mono",
        placeholder: "claude",
        oninput: preview,
        hint: "No shell runs it. Quotes keep words together; nothing else is special.",
      }),
      shown,
      row(
        select(
          "Node",
          "node",
          nodes.map((node) => [
            node.name,
            node.state === "connected" ? node.name : `${node.name} (${node.state})`,
          ]),
          { value: nodes.find((node) => node.state === "connected")?.name },
        ),
        input("Label", "label", { placeholder: "reviewer" }),
      ),
      input("Workspace", "workspace", { class: "mono", hint: "A folder on the node." }),
      area("Task", "task", { rows: 2, hint: "Its first prompt. This needs a runtime that has an adapter." }),
      more(
        "More options",
        area("Brief", "brief", { rows: 2, hint: "Its job, told at each start and after each compaction." }),
        select("Adapter", "adapter", [["", "Chosen by the command"], ...vocabulary.adapters]),
        select("Restart", "restart", [
          ["never", "Never"],
          ["on-failure", "After a crash, a reboot, a rate limit or a network error"],
        ]),
        check("Run as a Slurm job", "slurm", "The node must be a login host. Options below imply it."),
        input("Options for sbatch", "sbatch", { class: "mono", placeholder: "--partition=gpu --time=4:00:00" }),
        row(
          input("Container image", "container", { class: "mono" }),
          select("Container engine", "container_engine", [
            ["", "Podman, or else Docker"],
            ["podman", "Podman"],
            ["docker", "Docker"],
          ]),
        ),
        input("Options for the container", "container_args", { class: "mono", placeholder: "--memory=8g" }),
        area("Environment", "env", {
          class: "mono",
          spellcheck: "false",
          autocomplete: "off",
          hint: "One NAME=VALUE a line, without quotes. Values are kept only on the node.",
        }),
        Object.entries(SWITCHES).map(([name, [label, hint]]) => check(label, name, hint)),
      ),
    ],
    action: "Launch",
    async submit(form) {
      const agent = await call("POST", v1(["runs", run.id, "agents"]), request(form), key);
      return `Launched ${agent.name} on ${agent.node}: ${agentState(agent)[1].toLowerCase()}. ${agent.detail ?? ""}`;
    },
  });
}

const words = (line) => (line.match(WORD) ?? []).map((word) => word.replace(QUOTED, "$1$2"));

function request(form) {
  if (form.get("command").replace(WORD, "").trim()) {
    throw refusal(
      "invalid",
      "The command has a quote that is never closed. Close it, or put it inside the other kind.",
      "command",
    );
  }
  return {
    node: form.get("node"),
    command: words(form.get("command")),
    restart: form.get("restart"),
    env: Object.fromEntries(
      form
        .get("env")
        .split(/\r?\n/)
        .filter((line) => line.trim())
        .map(variable),
    ),
    sbatch: form.get("sbatch").trim() || (form.has("slurm") ? "" : null),
    ...Object.fromEntries(TEXTS.map((name) => [name, form.get(name).trim() || null])),
    ...Object.fromEntries(Object.keys(SWITCHES).map((name) => [name, form.has(name)])),
  };
}

function variable(line) {
  if (!line.includes("="))
    throw refusal("invalid", "A line of the environment has no `=`. Write NAME=VALUE.", "env");
  return line.split(/=(.*)/s, 2);
}
