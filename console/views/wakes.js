// An open run's wakes: what is left of them, and the controls for them.

import { addWakes, pauseWakes, switchWakes } from "../actions/runs.js";
import { can } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/words.js";
import { facts, panel, small, status } from "../parts/bits.js";
import { smallAction } from "../parts/dialog.js";

export function wakes(run) {
  if (run.state !== "open") return null;
  const { budget, paused, held, by_default } = run.wakes;
  const trouble = paused ? "Paused" : run.usage.capped ? "Held at the cap" : !budget && "Used up";
  return panel(
    "Wakes",
    can("send") &&
      h(
        "div.actions",
        small("Add", () => addWakes(run)),
        smallAction(paused ? "Resume" : "Pause", () => pauseWakes(run, !paused)),
      ),
    facts({
      State: trouble ? status("warn", trouble) : status("good", "Available"),
      Budget: `${number(budget)} left`,
      Waiting: held && number(held),
      "Agents send": h(
        "div.line",
        by_default ? "Direct" : "To the inbox",
        can("send") && small("Change", () => switchWakes(run)),
      ),
    }),
  );
}
