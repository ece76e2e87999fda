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
