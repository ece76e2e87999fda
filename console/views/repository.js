// A run's repository: where its branch is, and what checks a landing.

import { h } from "../core/dom.js";
import { to } from "../core/route.js";
import { facts, panel, status } from "../parts/bits.js";

const commit = (id) => h("span.id", { title: id }, id.slice(0, 12));

export function repository({ id, repository: it }) {
  if (!it) return null;
  return panel(
    "Repository",
    h("a.button.small", { href: to(["runs", id, "changes"]) }, "See changes"),
    facts({
      Name: it.name,
      Branch: it.head ? commit(it.head) : status("warn", "Cannot be read"),
      "Begun at": it.head !== it.base && commit(it.base),
      Check: it.check ? h("code", it.check) : "None",
      "Set-up": it.setup && h("code", it.setup),
      "Copied in": it.copied.join(", "),
    }),
  );
}
