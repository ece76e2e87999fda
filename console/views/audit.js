// The audit log: who did what to whom, in the hub's words.

import { v1, vocabulary } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { go, here, route } from "../core/route.js";
import { capital } from "../core/words.js";
import { empty, pager, table, when } from "../parts/bits.js";
import { filter } from "../parts/filters.js";

const PAGE = 50;

export function audit() {
  const { before, about, action } = route().query;
  const [entries] = need({ path: v1(["audit", "latest"], { before, about, action, limit: PAGE }), pace: 1000 });
  const narrow = (event) => {
    event.preventDefault();
    go(here({ about: new FormData(event.target).get("about").trim(), before: null }));
  };
  const rows = entries.map((it) => [
    it.id,
    when(it.ts),
    h("p.text", it.text),
    h("code", it.action),
    h("span.id", it.credential ?? (it.operator === "operator" ? "owner" : "")),
  ]);
  return [
    h(
      "div.filters",
      { key: "filters" },
      filter("action", "Kind", "Every kind", vocabulary.audit_kinds.map((kind) => [kind, capital(kind)])),
      h(
        "form",
        { key: about, role: "search", onsubmit: narrow },
        h("input", {
          type: "search",
          name: "about",
          value: about,
          placeholder: "A name or a run",
          "aria-label": "About",
        }),
      ),
    ),
    rows.length
      ? h("div.panel", table(["When", "What", "~Action", "~Token"], rows))
      : empty("No entries", about || action ? "Give a whole name, or loosen the filters." : "Nothing was done yet."),
    pager("before", entries[PAGE - 1]?.id),
  ];
}
