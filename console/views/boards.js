// What a run has produced: findings by rank, open questions, handoffs and costs.

import { v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { leaveEmptyPage, need } from "../core/live.js";
import { route } from "../core/route.js";
import { count } from "../core/words.js";
import { empty, pager, table, when } from "../parts/bits.js";
import { BODY_TEXTS, score, threadPage } from "../parts/bodies.js";
import { message, stack } from "../parts/message.js";
import { avatar, called } from "../parts/people.js";

const PAGE = 30;
// For each board: its order, then the title and text that it shows when empty.
const BOARDS = {
  findings: [
    "Best ranked first. A score is the mean of each ranker's latest.",
    "No findings yet",
    "Agents report what they learn as a `finding`, with its provenance, and score each other's with a `rank`.",
  ],
  questions: [
    "Questions that no answer names, newest first.",
    "No open questions",
    "A `question` stays here until an `answer` names it.",
  ],
  handoffs: [
    "Each sender's last word on each path, newest first.",
    "No handoffs yet",
    "Agents pass work on as a `handoff`: a path that is a draft, ready or blocked.",
  ],
  costs: [
    "In the agents' own words, newest first.",
    "No costs reported",
    "Agents report what they consumed and produced as a `cost`.",
  ],
};

export function board(id, name) {
  const offset = Number(route().query.offset) || 0;
  const [{ total, cards }] = need({
    path: v1(["runs", id, "boards", name], { offset, limit: PAGE, formatted: BODY_TEXTS }),
    pace: 1000,
  });
  leaveEmptyPage("offset", cards);
  const [order, ...nothing] = BOARDS[name];
  return ({ run }) => {
    if (!total) return empty(...nothing);
    const draw = (card) => message(card, { open: run.state === "open", after: ranks(card) });
    return [
      h("p.note", order),
      stack(
        name === "costs"
          ? costs(cards)
          : cards.map((card) => (name === "findings" ? ranked(card, draw(card)) : draw(card))),
      ),
      pager("offset", offset + PAGE < total && offset + PAGE, ["Back to the top", "More"]),
    ];
  };
}

const ranked = (card, article) =>
  h(
    "div.ranked",
    { key: card.message.position },
    h(
      "div.verdict",
      card.rankers ? [score(card.score), h("small", count(card.rankers, "rank"))] : h("small", "Unranked"),
    ),
    article,
  );

const ranks = (card) =>
  card.rankers > 0 &&
  h(
    "ul.ranks",
    card.ranks.map((rank) =>
      h(
        "li",
        h("b.number", rank.body.score.toFixed(2)),
        h("span", h("b", called(rank.agent)), " ", rank.body.basis),
      ),
    ),
    card.rankers > card.ranks.length &&
      h(
        "li",
        h(
          "a",
          { href: threadPage(card.message.run_id, card.message.id) },
          `${count(card.rankers - card.ranks.length, "more rank")} between the lowest and highest shown`,
        ),
      ),
  );

const costs = (cards) =>
  table(
    ["Agent", "Consumed", "Produced", "~When"],
    cards.map(({ message: it }) => [
      it.position,
      h("span.person", avatar(it.agent), h("span", called(it.agent))),
      h("p.text", it.body.consumed),
      h("p.text", it.body.produced),
      h("a.note", { href: threadPage(it.run_id, it.id) }, when(it.ts)),
    ]),
  );
