// How far each copy of a message got. No receipt says that the work was done.

import { call, can, v1, vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, relative } from "../core/words.js";
import { facts, status, when } from "./bits.js";
import { dialog } from "./dialog.js";
import { called } from "./people.js";

const MOST_ALIKE = 8;

const stateOf = (receipt) => vocabulary.delivery_states[receipt.state];

/** Draws receipts. Given the `page` that lists them all, many that say the same become one link to it. */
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

const line = (it, who) => status(stateOf(it).tone, [h("b", who), ": ", wording(it)]);

function wording(it) {
  const waited = !it.resolved && it.age >= 60 && relative(it.since);
  const notes = [it.direct && "direct", it.write_off ? "written off" : waited, it.detail];
  return [stateOf(it).label, ...notes].filter(Boolean).join(" · ");
}

function explain(it) {
  const { tone, label, meaning, cancellable } = stateOf(it);
  dialog({
    title: `${it.message} to ${called(it.to)}`,
    body: [
      h("p", `${capital(meaning)}.`),
      facts({
        Receipt: [status(tone, label), " ", h("code", it.state)],
        Since: when(it.since),
        Recipient: it.to,
        Delivery: `${it.id}, ${it.direct ? "direct" : "to the inbox"}`,
        Detail: it.detail,
        "Written off": it.write_off,
      }),
    ],
    dismiss: "Done",
    danger: true,
    action: can("send") && !it.write_off && cancellable && "Withdraw this copy",
    async submit() {
      const now = await call("POST", v1(["deliveries", it.id, "cancel"]));
      return now.state === "cancelled" ? "The copy is withdrawn." : "Its node decides when it is back.";
    },
  });
}
