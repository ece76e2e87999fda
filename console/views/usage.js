// A run's tokens and estimated cost: against its caps, over time, and for each agent and model.

import { v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { here, route } from "../core/route.js";
import { count, number } from "../core/words.js";
import { costOf, estimate, short, tokensOf } from "../parts/amounts.js";
import { empty, panel, table } from "../parts/bits.js";
import { chart } from "../parts/chart.js";
import { choices } from "../parts/choices.js";
import { agentLink, called } from "../parts/people.js";
import { usageTile } from "../parts/tiles.js";

const MEASURES = { cost: "Cost", tokens: "Tokens" };
const SPANS = { hour: "72 min", "half-day": "12 h", days: "3 d", weeks: "18 d", months: "72 d" };

export function usage(id) {
  const { measure, span } = route().query;
  const [timeline, rows] = need(
    { path: v1(["runs", id, "timeline"], { measure, span }), pace: 2000 },
    { path: v1(["runs", id, "usage"]), pace: 2000 },
  );
  return ({ run }) => [
    usageTile(run),
    run.usage.caveat && h("p.caution", run.usage.caveat),
    rows.length
      ? [overTime(timeline, run.usage), byModel(rows, run)]
      : empty("No usage reported", "A launched agent with an adapter reports the tokens of each model call."),
  ];
}

function overTime(timeline, { cost, max_cost, max_tokens }) {
  const isCost = timeline.measure === "cost";
  const choose = (label, name, titles) =>
    choices(
      label,
      Object.entries(titles).map(([value, title]) => ({
        title,
        href: here({ [name]: value }),
        current: value === timeline[name],
      })),
    );
  return panel(
    "Over time",
    h("div.line", choose("Measure", "measure", MEASURES), choose("Span", "span", SPANS)),
    isCost && cost === null
      ? empty("The cost is unknown", "No call has a known price. Its tokens are counted.")
      : timeline.starts.length > 0 &&
          chart({
            title: `The running total of ${timeline.measure}, by agent`,
            starts: timeline.starts,
            series: timeline.series.map(({ agents, totals, unpriced_calls }) => ({
              name: agents.length > 1 ? count(agents.length, "other") : called(agents[0]),
              totals,
              partly: unpriced_calls.map(Boolean),
            })),
            cap: isCost ? max_cost : max_tokens,
            words: isCost ? estimate : short,
          }),
  );
}

const byModel = (rows, run) =>
  panel(
    "By agent and model",
    null,
    table(
      ["Agent", "~#Calls", "~#Input", "~#Output", "~#Cache read", "~#Cache write", "#Tokens", "#Est. cost"],
      rows.map((it) => [
        `${it.agent} ${it.model}`,
        [agentLink({ run_id: run.id, name: it.agent, label: it.label }), h("small.under", it.model)],
        number(it.calls),
        ...[it.input, it.output, it.cache_read, it.cache_write, tokensOf([it])].map(short),
        costOf([it]),
      ]),
    ),
  );
