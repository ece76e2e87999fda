// The words of a request, character for character, and the fields that answer its questions.

import { can } from "../core/api.js";
import { h } from "../core/dom.js";
import { escaped } from "../core/printable.js";

// Stricter than `printable`: to a shell, a no-break space or an emoji's joiner is part of a word.
const HIDDEN = /((?:(?![ \t\n])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])+)/u;
const EDIT_LINES = { "+": "ins.good", "-": "del.bad" };

const isCode = (it) => !it.questions.length;

export const hasHidden = (it) => isCode(it) && HIDDEN.test(it.detail);

/** Draws a request's detail, or its start. Nothing is formatted away: an edit's lines only gain a colour. */
export function askedText(it, text) {
  if (!isCode(it)) return text;
  if (!it.is_edit) return marked(text);
  const runs = [];
  for (const line of text.split(/(?<=\n)/)) {
    const element = EDIT_LINES[line[0]] ?? "span";
    if (runs.at(-1)?.element !== element) runs.push({ element, lines: [] });
    runs.at(-1).lines.push(line);
  }
  return runs.map(({ element, lines }) => h(element, marked(lines.join(""))));
}

/** Marks hidden characters, so that one cannot be mistaken for its code typed out. */
const marked = (text) => text.split(HIDDEN).map((part, index) => (index % 2 ? h("mark", escaped(part)) : part));

/** Draws a question. Choosing an option clears a written answer, and writing one clears the choice. */
export function question(it, { text, options }, index) {
  const disabled = it.state !== "open" || it.cut || !can("approve");
  const given = it.decisions.find((each) => each.outcome === "taken")?.answers[index];
  const name = `${it.id} ${index}`;
  const keepOnly = ({ target }) => {
    for (const other of document.getElementsByName(name)) {
      if (other.type === target.type) continue;
      if (other.type === "radio") other.checked = false;
      else other.value = "";
    }
  };
  const written = options.includes(given) ? undefined : given;
  return h(
    "fieldset",
    { key: `${index} ${it.state}`, disabled, oninput: keepOnly },
    h("legend", text),
    options.length > 0 &&
      h(
        "div.options",
        options.map((option) =>
          h("label", h("input", { type: "radio", name, checked: option === given }), h("span", option)),
        ),
      ),
    (!disabled || written !== undefined) &&
      h("input", {
        name,
        value: written,
        "aria-label": text,
        placeholder: options.length ? "Or write another answer" : "Your answer",
        autocomplete: "off",
      }),
  );
}

/** Returns each question's answer. An option is sent as the runtime gave it, and not as the page shows it. */
export const answersTo = (it) =>
  it.questions.map(({ options }, index) => {
    const fields = [...document.getElementsByName(`${it.id} ${index}`)];
    return options[fields.findIndex((field) => field.checked)] ?? fields.at(-1).value;
  });
