// What was typed into forms that were left unsent. It stays in memory, since a form may hold a secret.

import { route } from "../core/route.js";

const MOST_DRAFTS = 20;
const TYPED = "textarea, input:not([type=checkbox], [type=radio])";
const drafts = new Map();

const ticks = (control) => ["checkbox", "radio"].includes(control.type);
const idOf = (control) => (ticks(control) ? `${control.name}=${control.value}` : control.name);
const valueOf = (control) => (ticks(control) ? control.checked : control.value);
const controls = (form) => [...form.elements].filter((each) => each.name && each.type !== "file");

/** Returns what a form's controls hold now, for `changedSince`. */
export const snapshot = (form) => new Map(controls(form).map((each) => [idOf(each), valueOf(each)]));

export const changedSince = (before, form) =>
  controls(form).filter((each) => valueOf(each) !== (before.get(idOf(each)) ?? ""));

/** Fills a new form with its draft, if it has one. `found` is that draft; `keep` and `drop` replace it. */
export function openDraft(title, form) {
  const names = [...form.querySelectorAll(TYPED)].map((each) => each.name);
  const key = JSON.stringify([title, route().parts.slice(0, 2), names]);
  const blank = snapshot(form);
  const found = drafts.get(key);
  // One control at a time, since a choice may bring other fields.
  for (const [id, value] of found?.values ?? []) {
    const control = controls(form).find((each) => idOf(each) === id);
    if (!control) continue;
    control[ticks(control) ? "checked" : "value"] = value;
    control.closest("details")?.setAttribute("open", "");
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  }
  const drop = () => drafts.delete(key);
  function keep(inDoubt) {
    drop();
    const changed = changedSince(blank, form);
    if (!changed.some((each) => each.matches(TYPED))) return;
    drafts.set(key, { inDoubt, values: changed.map((each) => [idOf(each), valueOf(each)]) });
    if (drafts.size > MOST_DRAFTS) drafts.delete(drafts.keys().next().value);
  }
  return { found, keep, drop };
}
