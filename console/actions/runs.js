// Creating, finishing and closing runs, and their wakes and caps.

import { call, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, to } from "../core/route.js";
import { count, sum } from "../core/words.js";
import { facts } from "../parts/bits.js";
import { dialog, planned } from "../parts/dialog.js";
import { check, input, more } from "../parts/fields.js";
import { called } from "../parts/people.js";

export function createRun() {
  dialog({
    title: "New run",
    body: [
      input("Name", "name", { required: true, hint: "Letters, digits, dots, hyphens and underscores." }),
      check(
        "Let agents wake each other",
        "wake",
        "Their mail can start a turn, up to a budget that you refill.",
      ),
    ],
    action: "Create run",
    async submit(form) {
      const run = await call("POST", "v1/runs", { name: form.get("name").trim(), wake: form.has("wake") });
      go(to(["runs", run.id]));
    },
  });
}

export function closeRun(run) {
  dialog({
    title: `Close ${run.name}?`,
    body: "A closed run never changes again. Its agents must be gone and its mail resolved; Finish sees to both.",
    action: "Close run",
    danger: true,
    submit: () => call("POST", v1(["runs", run.id, "close"])).then(() => `${run.name} is closed.`),
  });
}

function finishPlan(plan) {
  const listed = (agents) => agents.map((agent) => agent.label ?? agent.name).join(", ") || "Nobody";
  const unread = Object.entries(plan.cancel).map(([name, copies]) => `${called(name)} (${copies})`);
  return facts({
    Stops: listed(plan.stop),
    Removes: listed(plan.remove),
    Cancels: unread.length
      ? `${count(sum(Object.values(plan.cancel)), "unread copy", "unread copies")}: ${unread.join(", ")}`
      : "Nothing",
    "Leaves undone": plan.open_tasks && count(plan.open_tasks, "task"),
    "Last words": plan.stop.length && "What agents send as they stop is cancelled too, and listed afterwards.",
    "In the way": plan.blocked.length && plan.blocked.map((each) => h("p", each)),
  });
}

function reportLateMail(run, { late, refused }) {
  const cancelled = Object.entries(late).map(([id, names]) =>
    h("p", h("span.id", id), ` to ${names.map(called).join(", ")}`),
  );
  if (!cancelled.length && !refused.length) return `${run.name} is finished.`;
  dialog({
    title: `${run.name} is finished`,
    body: [
      "This mail came during the finish, and nobody read it. The run keeps what was cancelled.",
      facts({
        Cancelled: cancelled.length && cancelled,
        Refused: refused.length && refused.map((each) => h("p", each)),
      }),
    ],
  });
}

export async function finishRun(run) {
  const path = (query) => v1(["runs", run.id, "finish"], query);
  const load = () => call("GET", path());
  const [shown, confirm] = planned(await load(), finishPlan, load);
  dialog({
    title: `Finish ${run.name}?`,
    body: [
      "This closes the run for good. Its messages stay readable.",
      shown,
      more(
        "Carry joined agents over to a new run",
        input("New run's name", "successor"),
        check("Cancel their unread mail", "cancel_unread"),
      ),
    ],
    action: "Finish run",
    danger: true,
    async submit(form) {
      const request = {
        confirm: true,
        successor: form.get("successor").trim() || null,
        cancel_unread: form.has("cancel_unread"),
      };
      const done = await confirm((confirmation) => call("POST", path({ confirmation }), request));
      if (done.successor) go(to(["runs", done.successor.id]));
      return reportLateMail(run, done);
    },
  });
}

export async function pauseWakes(run, paused) {
  await call("POST", v1(["runs", run.id, "wakes"]), { paused });
  return paused ? "Wakes are paused. Mail is still stored and readable." : "Wakes go on.";
}

export function switchWakes(run) {
  const on = !run.wakes.by_default;
  dialog({
    title: on ? `Let agents in ${run.name} wake each other?` : `Stop agents in ${run.name} waking each other?`,
    body: h(
      "p",
      on
        ? `Their mail can then start a turn. The budget allows ${count(run.wakes.budget, "more wake")}.`
        : "Their mail then goes to the inbox. Agents that were launched with the right to wake others keep it.",
    ),
    action: on ? "Turn on" : "Turn off",
    submit: () => call("POST", v1(["runs", run.id, "wakes"]), { by_default: on }),
  });
}

export function addWakes(run) {
  dialog({
    title: `Add wakes to ${run.name}`,
    body: input("Wakes", "add", {
      type: "number",
      min: 1,
      value: 100,
      required: true,
      hint: `Agents may start ${run.wakes.budget} more now. Each can cost a turn.`,
    }),
    action: "Add wakes",
    submit: (form) => call("POST", v1(["runs", run.id, "wakes"]), { add: Number(form.get("add")) }),
  });
}

export function changeCaps(run) {
  const cap = (label, name, step, hint) =>
    input(label, name, { type: "number", min: step, step, value: run.usage[name], hint });
  dialog({
    title: `Caps of ${run.name}`,
    body: [
      "At a cap, turns are interrupted and wakes are held until it is raised. Leave a field empty for no cap.",
      cap("Tokens", "max_tokens", 1, "Cached tokens count too."),
      cap("Estimated cost", "max_cost", 0.01, "In USD. It leaves out calls with no known price."),
    ],
    action: "Set caps",
    submit: (form) => {
      const given = [...form].filter(([, text]) => text).map(([name, text]) => [name, Number(text)]);
      return call("POST", v1(["runs", run.id, "caps"]), { remove: true, ...Object.fromEntries(given) });
    },
  });
}
