// A list of agents, each with its state, what it does and a few figures.

import { h } from "../core/dom.js";
import { agentLink, agentStatus } from "./people.js";

/**
 * Each row is `{ agent, work, figures, below }`, and the last three are lists of elements.
 * Agents that have none are gathered at the end, several to a line.
 */
export function teamList(rows) {
  const hasMore = ({ work, figures, below = [] }) => [work, figures, below].flat(Infinity).some(Boolean);
  const [full, bare] = [rows.filter(hasMore), rows.filter((it) => !hasMore(it))];
  return h(
    "ul.team",
    full.map(({ agent, work, figures, below }) =>
      h(
        "li",
        { key: agent.name },
        h("div", agentLink(agent), h("div.under", agentStatus(agent))),
        h("div.work", work),
        h("div.number", figures),
        below,
      ),
    ),
    bare.length > 0 &&
      h(
        "li.bare",
        h(
          "ul.roster.across",
          bare.map(({ agent }) => h("li", { key: agent.name }, agentLink(agent), agentStatus(agent))),
        ),
      ),
  );
}
