// How far each copy of a message got. No receipt says that the work was done.

import { call, can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { relative } from "../core/words.js";
import { facts, status, when } from "./bits.js";
import { dialog } from "./dialog.js";
import { called } from "./people.js";

export const RECEIPTS = {
  "host-stored": ["quiet", "stored on the hub", "It is on the controller's disk, and unread."],
  "host-uncertain": ["warn", "on its way", "It was sent to the node, which has not confirmed it."],
  "node-stored": ["busy", "in its inbox", "It is on the node's disk, and unread."],
  uncertain: [
    "warn",
    "hand-over unconfirmed",
    "Handing it to the runtime began, and nothing confirms that it ended.",
  ],
  "adapter-submitted": [
    "busy",
    "handed to its runtime",
    "The runtime accepted it. Nothing proves that it is in the session.",
  ],
  "session-included": ["good", "in its session", "The runtime shows this very delivery in its session."],
  "tool-read": ["good", "read", "The recipient read it."],
  failed: ["bad", "failed", "It was refused."],
  cancelled: ["quiet", "cancelled", "It was withdrawn before any read or hand-over."],
  queued: ["busy", "waiting for the peer hub", "The hub keeps trying to reach the peer."],
  delivered: ["good", "at the peer hub", "The peer hub accepted it."],
};
const WITHDRAWABLE = ["host-stored", "host-uncertain", "node-stored", "queued"];
const MOST_ALIKE = 8;

/** With `page`, where each of them is shown, many receipts that say the same become one link to it. */
export function receipts(all, page) {
  if (!page || all.length <= MOST_ALIKE) return all.map(receipt);
  return [...Map.groupBy(all, wording)].map(([words, alike]) =>
    alike.length > MOST_ALIKE
      ? h("a.receipt", { key: words, href: page }, line(alike[0], `${alike.length} recipients`))
      : alike.map(receipt),
  );
}

const receipt = (it) =>
  h("button.receipt", { key: it.id, type: "button", onclick: () => explain(it) }, line(it, called(it.to)));

const line = (it, who) => status(RECEIPTS[it.state][0], [h("b", who), ": ", wording(it)]);

function wording(it) {
  const waited = !it.resolved && it.age >= 60 && relative(it.since);
  const notes = [it.direct && "direct", it.write_off ? "written off" : waited, it.detail];
  return [RECEIPTS[it.state][1], ...notes].filter(Boolean).join(" · ");
}

function explain(it) {
  const [tone, words, meaning] = RECEIPTS[it.state];
  dialog({
    title: `${it.message} to ${called(it.to)}`,
    body: [
      h("p", meaning),
      facts({
        Receipt: [status(tone, words), " ", h("code", it.state)],
        Since: when(it.since),
        Recipient: it.to,
        Delivery: `${it.id}, ${it.direct ? "direct" : "to the inbox"}`,
        Detail: it.detail,
        "Written off": it.write_off,
      }),
    ],
    dismiss: "Done",
    danger: true,
    action: can("send") && !it.write_off && WITHDRAWABLE.includes(it.state) && "Withdraw this copy",
    async submit() {
      const now = await call("POST", v1(["deliveries", it.id, "cancel"]));
      return now.state === "cancelled" ? "The copy is withdrawn." : "Its node decides when it is back.";
    },
  });
}
