// Tasks' states, and links to tasks.

import { h } from "../core/dom.js";
import { to } from "../core/route.js";
import { number } from "../core/words.js";
import { status } from "./bits.js";

export const TASK_TONES = {
  failed: "bad",
  claimed: "busy",
  ready: "accent",
  waiting: "quiet",
  done: "good",
  cancelled: "quiet",
};

export const taskPage = (run, id) => to(["runs", run, "tasks", id]);
export const taskLink = (run, { id, title }) =>
  h("a.task", { key: id, href: taskPage(run, id) }, h("span.id", id), " ", h("bdi", title));

/** Draws how many tasks are in each state that has any. */
export const taskCounts = (counts) =>
  h(
    "div.line",
    Object.entries(TASK_TONES).map(
      ([state, tone]) => counts[state] > 0 && status(tone, `${number(counts[state])} ${state}`),
    ),
  );
