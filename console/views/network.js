// Who talks to whom: everyone on a circle, with an arrow for each direction that mail has taken.

import { v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { to } from "../core/route.js";
import { count, number } from "../core/words.js";
import { empty, meter, panel, table } from "../parts/bits.js";
import { called, hue } from "../parts/people.js";

const MOST_PEOPLE = 24;
const MOST_ROWS = 30;
const RADIUS = 170;
const DOT = 14;
const LONGEST_NAME = 18;

export function network(id) {
  const [pairs] = need({ path: v1(["runs", id, "pairs"]), pace: 3000 });
  return () => {
    if (!pairs.length)
      return empty("Nobody has talked here", "Once mail moves, this shows who writes to whom, and how much.");
    const mail = ({ sender, recipient }) => to(["runs", id, "threads"], { sender, recipient });
    const everyone = [...new Set(pairs.flatMap((pair) => [pair.sender, pair.recipient]))];
    const note = everyone.length > MOST_PEOPLE ? `The ${MOST_PEOPLE} busiest` : "Thicker means more mail";
    return [
      panel("Who talks to whom", h("span.note", note), graph(everyone.slice(0, MOST_PEOPLE), pairs)),
      panel(
        "Busiest pairs",
        null,
        table(
          ["From", "To", "#Messages", "~"],
          pairs
            .slice(0, MOST_ROWS)
            .map((pair) => [
              `${pair.sender} ${pair.recipient}`,
              called(pair.sender),
              called(pair.recipient),
              h("a", { href: mail(pair) }, number(pair.messages)),
              meter(pair.messages / pairs[0].messages),
            ]),
        ),
      ),
    ];
  };
}

function graph(names, pairs) {
  const places = new Map(
    names
      .toSorted((a, b) => called(a).localeCompare(called(b)))
      .map((name, index) => {
        const angle = (2 * Math.PI * index) / names.length - (names.length === 2 ? Math.PI : Math.PI / 2);
        return [name, { x: Math.cos(angle), y: Math.sin(angle) }];
      }),
  );
  const arrowsFrom = (name) =>
    pairs
      .filter((pair) => pair.sender === name && pair.recipient !== name && places.has(pair.recipient))
      .map((pair) =>
        arrow(pair, places.get(name), places.get(pair.recipient), pair.messages / pairs[0].messages),
      );
  return h(
    "svg.network",
    {
      viewBox: "-320 -220 640 440",
      role: "img",
      "aria-label": "Who talks to whom. The table below has the numbers.",
    },
    [...places].map(([name, place]) =>
      h("g", { key: name, style: { "--hue": hue(name) } }, arrowsFrom(name), dot(name, place)),
    ),
  );
}

function dot(name, { x, y }) {
  const shown = called(name);
  const anchor = Math.abs(x) < 0.1 ? "middle" : x > 0 ? "start" : "end";
  return [
    h("circle", { cx: RADIUS * x, cy: RADIUS * y, r: DOT }, h("title", name)),
    h("text.initial", { x: RADIUS * x, y: RADIUS * y }, shown[0].toUpperCase()),
    h(
      "text",
      { x: (RADIUS + DOT + 10) * x, y: (RADIUS + DOT + 14) * y, "text-anchor": anchor },
      shown.length > LONGEST_NAME ? `${shown.slice(0, LONGEST_NAME - 1)}…` : shown,
    ),
  ];
}

/** Draws an arrow that bows to its own right, so the two directions of a pair stay apart. */
function arrow(pair, from, onto, share) {
  const [a, b] = [from, onto].map(({ x, y }) => ({ x: RADIUS * x, y: RADIUS * y }));
  const bend = { x: 0.4 * (a.x + b.x) - 0.12 * (b.y - a.y), y: 0.4 * (a.y + b.y) + 0.12 * (b.x - a.x) };
  const width = 1 + 4 * Math.sqrt(share);
  const head = 6 + width;
  const [start, tip, neck] = [
    [a, DOT + 2],
    [b, DOT + 3],
    [b, DOT + 3 + head],
  ].map(([end, gap]) => toward(end, bend, gap));
  const wing = { x: 0.5 * (neck.y - tip.y), y: 0.5 * (tip.x - neck.x) };
  return h(
    "g.arrow",
    h("title", `${called(pair.sender)} to ${called(pair.recipient)}: ${count(pair.messages, "message")}`),
    h("path.shaft", {
      d: `M${start.x} ${start.y}Q${bend.x} ${bend.y} ${neck.x} ${neck.y}`,
      "stroke-width": width,
    }),
    h("path", {
      d: `M${tip.x} ${tip.y}L${neck.x + wing.x} ${neck.y + wing.y}L${neck.x - wing.x} ${neck.y - wing.y}Z`,
    }),
  );
}

function toward(from, target, distance) {
  const part = distance / Math.hypot(target.x - from.x, target.y - from.y);
  return { x: from.x + part * (target.x - from.x), y: from.y + part * (target.y - from.y) };
}
