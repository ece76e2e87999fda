// One message: who sent it, what it says, how far it got, and what can be done with it.

import { compose } from "../actions/compose.js";
import { call, can, v1, vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { to } from "../core/route.js";
import { attachments } from "./attachments.js";
import { commits } from "./commits.js";
import { when } from "./bits.js";
import { content, threadPage, written } from "./bodies.js";
import { smallAction } from "./dialog.js";
import { textTools } from "./formatted.js";
import { avatar, awaitsReply, called, senderOf } from "./people.js";
import { receipts } from "./receipts.js";

const LONG_TEXT = 900;
const MANY_LINES = 12;

/** Draws a message. `first` is its thread's first, if that is shown above. With `whole`, nothing is folded. */
export function message(entry, { open, first, whole, withRun, unread, after } = {}) {
  const { message: it, receipts: copies = [] } = entry;
  const page = threadPage(it.run_id, it.id);
  const sender = senderOf(it);
  const audience = [it.to.length && `to ${names(it.to)}`, it.cc.length && `cc ${names(it.cc)}`].filter(
    Boolean,
  );
  const text = written(it.body);
  const tools = text ? textTools(it.position, text) : {};
  const folded = !whole && !tools.raw && isLong(text);
  unread ??= copies.some((each) => each.id === it.delivery && each.state === "host-stored");
  return h(
    "article.message",
    { key: it.position, class: unread && "unread", tabindex: -1, "aria-label": it.id },
    avatar(it.agent, sender),
    h(
      "div",
      h(
        "header",
        h("b", { title: it.agent }, sender),
        it.type !== "note" && h("span.type", { class: it.type }, it.type),
        h("span.note.audience", audience.join(", ")),
        withRun && h("a.tag", { href: to(["runs", it.run_id]) }, it.run),
        h("a.note.stamp", { href: page }, h("span.id", it.id), when(it.ts)),
      ),
      h("div.content", { class: folded && "folded" }, content(it, first?.id, first?.subject, tools.raw)),
      folded && h("a", { href: page }, "Show all of it"),
      attachments(it),
      commits(it),
      after,
      h("footer", receipts(copies, !whole && page), h("span.actions", tools.buttons, actions(it, open, unread))),
    ),
  );
}

export const stack = (articles) => h("div.panel", articles);

function actions(it, open, unread) {
  const read = async () => void (await call("POST", v1(["messages", it.id, "read"], { run: it.run_id })));
  const write = (text, type) => smallAction(text, () => compose(it.run_id, { about: it, type }));
  const mayWrite = open && can("send");
  return [
    unread && smallAction("Mark read", read),
    mayWrite && vocabulary.rankable_types.includes(it.type) && write("Rank", "rank"),
    mayWrite && (it.type === "question" ? write("Answer", "answer") : awaitsReply(it) && write("Reply", "answer")),
  ];
}

const names = (list) => list.map(called).join(", ");

const isLong = (text) => text.length > LONG_TEXT || text.split("\n").length > MANY_LINES;
