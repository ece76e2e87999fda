// Draws other people's text from the tree that the hub made of it. Each node becomes an element, never markup.

import { h } from "../core/dom.js";
import { redraw, refresh } from "../core/live.js";
import { small } from "./bits.js";
import { notify } from "./dialog.js";

const LINES_IN_A_PART = 100;
const LONG_DIFF = 20_000; // characters
const MOST_RETRIES = 40;

const styled = (node) => node.style?.replace(/\S+/g, "is-$&");
const inside = (node) => node.children.map(draw);
const as = (selector) => (node) => h(selector, { class: styled(node) }, inside(node));
const draw = (node) => (typeof node === "string" ? node : KINDS[node.kind](node));

const KINDS = {
  paragraph: (node) => h("p", { dir: "auto" }, inside(node)),
  heading: (node) => h("p.title", { dir: "auto" }, inside(node)),
  quote: as("blockquote"),
  list: as("ul"),
  item: (node) => h("li", h("span.marker", node.text), h("div", inside(node))),
  table: ({ children: [head, ...rows] }) =>
    h("div.cells", h("table", h("thead", h("tr", head.children.map(as("th")))), h("tbody", rows.map(draw)))),
  row: as("tr"),
  cell: as("td"),
  rule: as("hr"),
  code: as("code"),
  span: as("span"),
  link,
  block: (node) => fixedWidth(node, node.label, inside(node)),
  diff: (node) => fixedWidth(node, "diff", node.text.length > LONG_DIFF ? inParts(node) : inside(node)),
};

/** A link shows its address, unless its words are that address. */
function link(node) {
  if (!/^https?:\/\//.test(node.text)) return inside(node);
  const anchor = h("a", { href: node.text, target: "_blank", rel: "noopener noreferrer" }, inside(node));
  return [anchor, anchor.textContent !== node.text && h("bdi.address", ` (${node.text})`)];
}

const fixedWidth = (node, label, content) =>
  h(
    "div.fixed",
    { class: `of-${node.kind}`, dir: "ltr" },
    h("div.bar", h("span", label), copyButton(node.text, `Copy this ${node.kind}`)),
    h("pre", content),
  );

/** Groups a long diff's lines, so that the browser lays out only those in view. */
function inParts({ children }) {
  const parts = [];
  for (const span of children) {
    if (!parts.length || parts.at(-1).lines >= LINES_IN_A_PART) parts.push({ lines: 0, spans: [] });
    parts.at(-1).lines += span.children[0].split("\n").length - 1;
    parts.at(-1).spans.push(span);
  }
  return parts.map((part) => h("span.part", { style: { "--lines": part.lines } }, part.spans.map(draw)));
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    notify("Copied.");
  } catch {
    notify("The browser refused to copy. Select the text instead.", "warn");
  }
}

export const copyButton = (text, label) =>
  small("Copy", () => copy(text), { class: "small copy", "aria-label": label });

// The hub formats only so much for one request. The page asks again for the rest, a limited number of times.
const retries = { address: null, count: 0, due: false };

function askAgain() {
  if (retries.address !== location.hash) Object.assign(retries, { address: location.hash, count: 0 });
  if (retries.due || retries.count >= MOST_RETRIES) return;
  Object.assign(retries, { due: true, count: retries.count + 1 });
  setTimeout(() => {
    retries.due = false;
    refresh();
  });
}

/** Draws `owner[field]`, from an answer that was asked for with `formatted=FIELD`. Without a tree it is plain. */
export function formatted(owner, field, kind) {
  const tree = owner.formatted?.[field];
  if (tree === null) askAgain();
  if (!owner[field]) return null;
  return tree?.length
    ? h("div.text.formatted", { class: kind }, tree.map(draw))
    : h("div.text", { class: kind, dir: "auto" }, owner[field].replaceAll("\r\n", "\n"));
}

const shownRaw = new Set();

/** Returns the buttons that copy a text and show it raw, and the raw text's element if that is chosen. */
export function textTools(key, text) {
  const toggle = () => {
    if (!shownRaw.delete(key)) shownRaw.add(key);
    redraw();
  };
  return {
    raw: shownRaw.has(key) && h("pre.text.raw", text),
    buttons: [copyButton(text, "Copy the text"), small("Raw", toggle, { "aria-pressed": String(shownRaw.has(key)) })],
  };
}

/** As `formatted`, with buttons that copy the text and show it raw. */
export function formattedWithTools(owner, field, kind) {
  if (!owner[field]) return null;
  const { raw, buttons } = textTools(owner[field], owner[field]);
  return h("div.with-tools", raw || formatted(owner, field, kind), h("div.actions", buttons));
}
