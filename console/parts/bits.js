// The small pieces that every view is made of.

import { h } from "../core/dom.js";
import { here, route } from "../core/route.js";
import { local, number, relative } from "../core/words.js";

const HUB_TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\+00:00/g;

/** A coloured state. Tones are good, busy, warn, bad and quiet. A word always goes with the colour. */
export const status = (tone, text, title) => h("span.status", { class: tone, title }, text);
export const tag = (text, tone) => h("span.tag", { class: tone }, text);
export const when = (time) => h("time", { datetime: time, title: time }, relative(time));
/** A button whose text is its key, so that no redraw turns the button under the pointer into another one. */
export const button = (text, onclick, more) =>
  h("button.button", { key: text, type: "button", onclick, ...more }, text);
export const small = (text, onclick, more) => button(text, onclick, { class: "small", ...more });

/** Draws a sentence of the hub's, with its `commands` as code and its times in local time. */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("code", part) : part.replace(HUB_TIME, local)));

export const empty = (title, text, ...actions) =>
  h(
    "div.empty",
    h("h3", title),
    h("p", prose(text)),
    actions.flat().some(Boolean) && h("div.actions", actions),
  );

export const heading = (title, note, ...actions) =>
  h("header.heading", h("div", h("h1", title), note && h("p.note", note)), h("div.actions", actions));

export const panel = (title, extra, ...content) =>
  h("section.panel", { key: title, "aria-label": title }, h("header", h("h2", title), extra), content);

/** Draws rows of `[key, ...cells]`. A heading's # marks a column of numbers, and ~ one that phones leave out. */
export function table(headings, rows) {
  const classes = headings.map((each) =>
    [each.includes("#") && "number", each.includes("~") && "wide", !each && "end"].filter(Boolean).join(" "),
  );
  const head = headings.map((each, index) => h("th", { class: classes[index] }, each.replace(/^[#~]+/, "")));
  const body = rows.map(([key, ...cells]) =>
    h(
      "tr",
      { key },
      cells.map((cell, index) => h("td", { class: classes[index] }, cell)),
    ),
  );
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

export const facts = (rows) =>
  h(
    "dl.facts",
    Object.entries(rows).map(([name, value]) => (value ? [h("dt", name), h("dd", value)] : null)),
  );

/** Draws tabs. Each is `{ title, href, current, count }`. Digits open the first nine, and brackets the neighbours. */
export function tabs(label, items) {
  const at = items.findIndex((each) => each.current);
  const keys = (index) => [index < 9 && index + 1, index === at - 1 && "[", index === at + 1 && "]"];
  return h(
    "nav.tabs",
    { "aria-label": label },
    items.map(({ title, href, current, count }, index) =>
      h(
        "a",
        { href, "aria-current": current && "page", "aria-keyshortcuts": keys(index).filter(Boolean).join(" ") },
        title,
        count > 0 && h("span.count", number(count)),
      ),
    ),
  );
}

/** Marks the element that the address names. The page opens there. */
export function marked(element, isNamed) {
  if (isNamed) element.setAttribute("aria-current", "location");
  return element;
}

export const meter = (fraction, tone) =>
  h("span.meter", { class: tone, "aria-hidden": "true", style: { "--fill": Math.min(fraction, 1) } });

/** Links that page by the query's `name`. No `next` means that this is the last page. */
export function pager(name, next, [back, on] = ["Back to the newest", "Older"]) {
  const paged = route().query[name];
  return (
    Boolean(paged || next) &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      paged && h("a.button", { href: here({ [name]: null }) }, back),
      next ? h("a.button", { href: here({ [name]: next }) }, on) : null,
    )
  );
}

export const copyable = (text) =>
  h(
    "div.copyable",
    h("code", text),
    small("Copy", async ({ currentTarget }) => {
      await navigator.clipboard.writeText(text);
      currentTarget.textContent = "Copied";
    }),
  );
