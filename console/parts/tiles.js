// A run's headline figures, each in a tile.

import { changeCaps } from "../actions/runs.js";
import { can } from "../core/api.js";
import { h } from "../core/dom.js";
import { capMeter, dollars, estimate, short } from "./amounts.js";
import { small, status } from "./bits.js";

export const tiles = (...each) => h("div.tiles", each);

/** With `href`, the title links to the page that has the detail. */
export const tile = ({ title, href, action, figure, note }, ...more) =>
  h(
    "section.panel.tile",
    { key: title, "aria-label": title },
    h("div.line", h("h2", href ? h("a", { href }, title) : title), action),
    h("p", h("b.figure", figure), note && [" ", h("span.note", note)]),
    more,
  );

/** Draws the estimated cost and the tokens against their caps. */
export function usageTile(run, href) {
  const { tokens, cost, max_tokens, max_cost, capped, unpriced, unmeasured } = run.usage;
  const isReported = tokens > 0 || cost !== null;
  const counted = isReported ? `${short(tokens)}${unmeasured.length ? "+" : ""}` : "unknown";
  return tile(
    {
      title: "Estimated cost",
      href,
      action: [
        capped && status("bad", "At its cap"),
        run.state === "open" && can("send") && small("Caps", () => changeCaps(run)),
      ],
      figure: isReported ? estimate(cost, unpriced.length + unmeasured.length) : "None reported",
      note: max_cost ? `of a ${dollars(max_cost)} cap` : isReported && !max_tokens && "with no cap",
    },
    capMeter(cost, max_cost),
    (isReported || max_tokens) &&
      h("p.note", `Tokens: ${counted}`, max_tokens && ` of a ${short(max_tokens)} cap`),
    isReported && capMeter(tokens, max_tokens),
  );
}
