// A run's first page: the team at a glance.

import { h } from "../core/dom.js";
import { agents } from "./agents.js";
import { landings } from "./landings.js";
import { repository } from "./repository.js";
import { usage } from "./usage.js";
import { wakes } from "./wakes.js";

export const team = () => (summary) =>
  h(
    "div.columns.beside",
    h("div", agents()(summary)),
    h("aside", usage(summary.run), landings(summary.run, summary.agents), wakes(summary.run), repository(summary.run)),
  );
