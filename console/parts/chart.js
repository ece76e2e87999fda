// Running totals as stacked bars against a cap, with the same figures as a table.

import { h } from "../core/dom.js";
import { local, sum } from "../core/words.js";
import { table } from "./bits.js";

const HEIGHT = 100;
const FEWEST_BARS = 24;
const UNKNOWN_HEIGHT = 5;
// A cap this many times the total would flatten the bars, so it is left off the scale.
const FAR_CAP = 5;

/**
 * `series` are `{ name, totals, partly }`, with an item for each of `starts`. A total is null where it is unknown,
 * and `partly` is true where it leaves something out. `words(total, partly)` says an amount.
 */
export function chart({ title, starts, series, cap, words }) {
  const periods = starts.map((start, index) => {
    const totals = series.map((it) => it.totals[index]);
    const partly = series.some((it) => it.partly[index]);
    const known = sum(totals.map((it) => it ?? 0));
    return { start, totals, partly, known, inAll: words(partly && !known ? null : known, partly) };
  });
  const last = periods.at(-1);
  const isCapShown = cap !== null && cap <= FAR_CAP * last.known;
  const top = 1.12 * Math.max(last.known, isCapShown ? cap : 0) || 1;
  const width = Math.max(periods.length, FEWEST_BARS);
  const capWords = cap !== null && `cap ${words(cap)}`;
  const label = `${title}: ${last.inAll} in all${capWords ? `, ${capWords}` : ""}. The table below has the figures.`;
  const level = (value, text, kind) => h("span.level", { class: kind, style: { "--at": value / top } }, text);
  return h(
    "figure.chart",
    h(
      "div.plot",
      { role: "img", "aria-label": label },
      ticks(top).map((it) => level(it, words(it))),
      h(
        "svg",
        { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        periods.map((it, index) => bar(it, index, HEIGHT / top)),
      ),
      capWords && (isCapShown ? level(cap, capWords, "cap") : level(top, `${capWords}, above the chart`, "far")),
    ),
    h(
      "div.times.note",
      { style: { "--fill": periods.length / width } },
      h("span", local(starts[0])),
      periods.length > 1 && h("span", local(last.start)),
    ),
    h(
      "ul.legend",
      series.map(({ name, totals, partly }, index) =>
        h("li", { class: `series${index}` }, h("bdi", name), h("span.note", words(totals.at(-1), partly.at(-1)))),
      ),
      last.partly && h("li.unknown", "More, at an unknown price"),
    ),
    h(
      "details",
      h("summary", "As a table"),
      table(
        ["By the end of the period from", "#In all", ...series.map((it) => `#${it.name}`)],
        periods.map((it, index) => [
          it.start,
          h("time", { datetime: it.start }, local(it.start)),
          it.inAll,
          ...series.map(({ totals, partly }) => words(totals[index], partly[index])),
        ]),
      ),
    ),
  );
}

/** Returns up to five round values below `top`. */
function ticks(top) {
  const unit = 10 ** Math.floor(Math.log10(top / 4));
  const step = unit * [1, 2, 5, 10].find((it) => top / (it * unit) <= 5);
  return Array.from({ length: Math.ceil(top / step) }, (_, index) => index * step);
}

function bar({ start, totals, partly, inAll }, index, scale) {
  let y = HEIGHT;
  const piece = (kind, height) => h("rect", { class: kind, x: index + 0.1, width: 0.8, y: (y -= height), height });
  return h(
    "g",
    h("title", `${local(start)}: ${inAll}`),
    totals.map((total, place) => total > 0 && piece(`series${place}`, total * scale)),
    partly && piece("unknown", UNKNOWN_HEIGHT),
  );
}
