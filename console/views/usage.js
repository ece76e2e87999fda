// A run's tokens and estimated cost, for each agent and against its caps.

import { changeCaps } from "../actions/runs.js";
import { can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { want } from "../core/live.js";
import { number } from "../core/words.js";
import { facts, panel, small, status, table } from "../parts/bits.js";

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

const dollars = (amount) => (amount < 0.01 ? "< $0.01" : DOLLARS.format(amount));
const estimate = (cost, partly) => (cost === null ? "unknown" : dollars(cost) + (partly ? "+" : ""));

export function usage(run) {
  const { tokens, cost, max_tokens, max_cost, capped, unpriced, caveat } = run.usage;
  if (!tokens && !max_tokens && !max_cost) return null;
  const rows = want({ path: v1(["runs", run.id, "usage"]), pace: 500 }).value ?? [];
  return panel(
    "Usage",
    run.state === "open" && can("send") && small("Caps", () => changeCaps(run)),
    facts({
      State: capped && status("bad", "At its cap"),
      Tokens: number(tokens),
      "Token cap": max_tokens && number(max_tokens),
      "Estimated cost": tokens && estimate(cost, unpriced.length),
      "Cost cap": max_cost && dollars(max_cost),
    }),
    rows.length > 0 &&
      table(
        ["Agent", "#Tokens", "#Est. cost"],
        rows.map((it) => [
          `${it.agent} ${it.model}`,
          [it.label ?? it.agent, h("div.note", it.model)],
          SHORT.format(it.input + it.output + it.cache_read + it.cache_write),
          estimate(it.cost, it.unpriced_calls),
        ]),
      ),
    caveat && h("p.note.padded", caveat),
  );
}
