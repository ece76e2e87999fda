// Adding, assigning, releasing and cancelling tasks.

import { call, can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { small } from "../parts/bits.js";
import { dialog } from "../parts/dialog.js";
import { area, input, select } from "../parts/fields.js";
import { called, isPresent } from "../parts/people.js";

const choices = (agents) => agents.filter(isPresent).map((it) => [it.name, it.label ?? it.name]);
const change = (task, verb, body = {}) => call("POST", v1(["tasks", task.id, verb]), body);
const toldToStop = (task) => (task.state === "claimed" ? `${called(task.owner)} is told to stop. ` : "");

export function addTask({ run, agents }) {
  dialog({
    title: "New task",
    body: [
      input("Title", "title", { required: true }),
      area("Text", "text", { hint: "What to do, in full." }),
      input("After", "after", { hint: "The tasks that must be done first, such as t1, t2." }),
      select("For", "agent", [["", "Anyone"], ...choices(agents)]),
    ],
    action: "Add",
    async submit(form) {
      const task = await call("POST", v1(["runs", run.id, "tasks"]), {
        title: form.get("title").trim(),
        text: form.get("text") || null,
        after: form.get("after").match(/[^\s,]+/g) ?? [],
        meant_for: form.get("agent") || null,
      });
      return `Task ${task.id} is ${task.state}.`;
    },
  });
}

/** Draws the buttons for what the task's state allows. */
export function taskActions(task, { run, agents }) {
  if (run.state !== "open" || !can("send") || task.state === "done") return null;
  const unclaimed = ["waiting", "ready"].includes(task.state);
  return h(
    "div.actions",
    unclaimed && agents.some(isPresent) && small("Assign", () => assign(task, agents), { key: "assign" }),
    (!unclaimed || task.meant_for) && small("Release", () => release(task), { key: "release" }),
    task.state !== "cancelled" && small("Cancel", () => cancel(task), { key: "cancel" }),
  );
}

const assign = (task, agents) =>
  dialog({
    title: `Assign ${task.id}`,
    body: select("For", "agent", choices(agents), { value: task.meant_for, hint: "Nobody else can claim it." }),
    action: "Assign",
    submit: (form) => change(task, "assign", { agent: form.get("agent") }),
  });

const release = (task) =>
  dialog({
    title: `Release ${task.id}?`,
    body: `${toldToStop(task)}The task goes back for anyone to claim.`,
    action: "Release",
    submit: () => change(task, "release"),
  });

const cancel = (task) =>
  dialog({
    title: `Cancel ${task.id}?`,
    body: `${toldToStop(task)}The tasks that come after it wait until it is released and done.`,
    action: "Cancel task",
    dismiss: "Keep it",
    danger: true,
    submit: () => change(task, "cancel"),
  });
