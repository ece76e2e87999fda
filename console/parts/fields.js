// Form controls, each with its label.

import { h } from "../core/dom.js";

const labelled = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small", hint));

export const input = (label, name, { hint, ...more } = {}) =>
  labelled(
    label,
    h("input", { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...more }),
    hint,
  );

export const area = (label, name, { hint, ...more } = {}) =>
  labelled(label, h("textarea", { name, rows: 3, ...more }), hint);

/** Makes a select's options. Each choice is a value, or `[value, text]`. */
export const options = (choices, chosen) =>
  choices
    .map((each) => [each].flat())
    .map(([value, text]) => h("option", { value, selected: value === chosen }, text ?? value));

export const select = (label, name, choices, { hint, value, ...more } = {}) =>
  labelled(label, h("select", { name, ...more }, options(choices, value)), hint);

export const check = (label, name, hint, more) =>
  h(
    "label.check",
    h("input", { type: "checkbox", name, ...more }),
    h("span", label, hint && h("small", hint)),
  );

export const row = (...fields) => h("div.row", fields);
export const more = (title, ...fields) => h("details", h("summary", title), h("div.fields", fields));

/** Puts other fields in a box. The text of its first text area goes along, into theirs. */
export function swapFields(box, fields) {
  box.carried = box.querySelector("textarea")?.value ?? box.carried;
  box.replaceChildren(...fields);
  const first = box.querySelector("textarea");
  if (first && box.carried) first.value = box.carried;
}

/** Returns what a form calls a control, or the group that it is in. */
export function labelOf(control) {
  const label = control.closest("fieldset")?.querySelector("legend") ?? control.labels?.[0]?.querySelector("span");
  return label?.firstChild.textContent ?? control.name;
}

/** Marks a control as the one at fault until it is edited, and shows it with the focus. */
export function blame(control) {
  control.ariaInvalid = "true";
  control.form.addEventListener("input", () => (control.ariaInvalid = null), { once: true });
  control.closest("details")?.setAttribute("open", "");
  control.focus();
}
