// Builds elements, and brings the page up to date in place. Nothing here parses markup, so text stays text.

import { noteFocus } from "./focus.js";
import { printable } from "./printable.js";

const SVG = new Set(["svg", "g", "path", "circle", "rect", "text", "title"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];
// The operator sets these, by opening or pressing something, so a redraw leaves them.
const LASTING = ["open", "aria-busy"];

const present = (value) => value !== null && value !== undefined && value !== false;

/** Builds an element: h("a.button", { href }, "text", child). `key` identifies it across redraws. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const {
    class: more,
    key,
    style = {},
    ...rest
  } = children[0]?.constructor === Object ? children.shift() : {};
  if (more) classes.push(more);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  element.key = key;
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(rest)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (present(value)) element.setAttribute(name, value === true ? "" : printable(value));
  }
  for (const child of children.flat(Infinity)) {
    if (present(child)) element.append(child instanceof Node ? child : printable(child));
  }
  return element;
}

/** Marks an element whose content a redraw is to leave as it is on the page. */
export const asItWas = (element) => Object.assign(element, { asItWas: true });

/** Makes `parent` hold `fresh`, and keeps focus, selection and whatever is being typed. */
export function morph(parent, fresh) {
  const restoreFocus = noteFocus();
  updateChildren(parent, fresh);
  restoreFocus();
}

function updateChildren(parent, fresh) {
  const spare = Map.groupBy(parent.childNodes, kind);
  const pairs = fresh.map((node) => [spare.get(kind(node))?.shift(), node]);
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const [old, node] of pairs) {
    if (old) update(old, node);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
  }
}

const kind = (node) => `${node.nodeName} ${node.key ?? ""}`;

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LASTING.includes(name) || value === old.getAttribute(name)) continue;
    if (name === "tabindex" && old === document.activeElement) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style")
      old.style.cssText = value; // the content security policy forbids the attribute
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  const drawsItself = customElements.get(old.localName);
  if (!drawsItself && !fresh.asItWas) updateChildren(old, [...fresh.childNodes]);
}
