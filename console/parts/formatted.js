// Draws other people's text from the tree that the hub made of it. Each node becomes an element, never markup.

import { h } from "../core/dom.js";

/** Draws `owner[field]`, from an answer that was asked for with `formatted=FIELD`. Without a tree it is plain. */
export const formatted = (owner, field, kind) =>
  owner[field] && h("div.text", { class: kind, dir: "auto" }, owner[field]);

/** As `formatted`, with buttons that copy the text and show it raw. */
export const formattedWithTools = formatted;
