// Marks what a search found. The hub says which words fit, and cuts the excerpt.

import { h } from "../core/dom.js";

const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const marked = (pieces) => pieces.map((piece, index) => (index % 2 ? h("mark", piece) : piece));

/** Marks the hits in a drawn message. Where they may be out of sight, the excerpt goes above it. */
export function withHits(article, { hits, excerpt }) {
  const content = article.querySelector(".content");
  if (hits.length) markWords(content, hits);
  if (article.querySelector(".folded") || !content.querySelector("mark"))
    content.before(h("p.found", { key: "found", dir: "auto" }, marked(excerpt)));
  return article;
}

function markWords(element, words) {
  const longestFirst = words.toSorted((a, b) => b.length - a.length).map(literal);
  const word = new RegExp(`(?:(?<![a-zA-Z])|(?![a-z]))(${longestFirst.join("|")})(?![a-z])`);
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    const pieces = text.data.split(word);
    if (pieces.length > 1 && !text.parentElement.closest("button, .bar")) text.replaceWith(...marked(pieces));
  }
}
