// Modal forms and brief notices.

import { unanswered } from "../core/api.js";
import { h } from "../core/dom.js";
import { refresh } from "../core/live.js";
import { settle } from "../core/presses.js";
import { button, prose } from "./bits.js";

const NOTICE_TIME = 6000;
const working = new WeakSet();

const paragraph = (part) => (typeof part === "string" ? h("p", part) : part);

export function notify(text, tone) {
  const notice = h("div.notice", { class: tone }, prose(text));
  document.getElementById("notices").append(notice);
  setTimeout(() => notice.remove(), tone ? 2 * NOTICE_TIME : NOTICE_TIME);
}

/** Makes a click handler that runs `work` once at a time, and announces its error or the text that it returns. */
const attempt = (work) => async (event) => {
  const control = event.currentTarget;
  if (working.has(control)) return;
  working.add(control);
  unanswered.clear();
  try {
    const said = await work();
    if (typeof said === "string") notify(said);
  } catch (error) {
    notify(error.message, "bad");
  }
  working.delete(control);
  settle();
  refresh(true);
};

export const actionButton = (text, work, more) => button(text, attempt(work), more);
export const smallAction = (text, work) => actionButton(text, work, { class: "small" });

/**
 * Returns the part of a form that shows its plan, and a function that hands the plan's confirmation to `act`.
 * If the hub answers that it would now do more, the new plan takes the old one's place.
 */
export function planned(plan, draw, reload) {
  const shown = h("div.fields", draw(plan));
  async function confirm(act) {
    try {
      return await act(plan.confirmation);
    } catch (error) {
      if (["unconfirmed", "run-busy"].includes(error.code)) {
        plan = (await reload()) ?? plan;
        shown.replaceChildren(...h("div", draw(plan)).childNodes);
      }
      throw error;
    }
  }
  return [shown, confirm];
}

/**
 * Opens a modal form, and resolves to whether it went through. A string in `body` becomes a paragraph.
 * `submit` gets the form's data, and may return text to announce, or false to stay open.
 * A refusal shows in the form, which keeps all that was typed.
 */
export function dialog({ title, body, action, submit, danger, dismiss = action ? "Cancel" : "Done" }) {
  // A form that first asks the hub something may be asked for twice before it shows.
  if (document.querySelector("dialog[open]")?.ariaLabel === title) return Promise.resolve(false);
  const problem = h("p.problem", { role: "alert" });
  const confirm = action && h("button.button", { class: danger ? "danger" : "primary" }, action);
  const leave = button(dismiss, () => box.close());
  const form = h(
    "form",
    { onsubmit },
    // What must be read first has the focus on its title, where no key confirms or dismisses it.
    h("h2", danger || !action ? { tabindex: -1, autofocus: true } : {}, title),
    h("div.fields", [body].flat().map(paragraph)),
    problem,
    h("div.actions", leave, confirm),
  );
  const box = h("dialog", { "aria-label": title }, form);

  async function onsubmit(event) {
    event.preventDefault();
    if (!confirm || form.ariaBusy) return;
    form.ariaBusy = "true";
    problem.replaceChildren();
    try {
      const outcome = await submit(new FormData(form));
      if (outcome !== false) box.close("done");
      if (typeof outcome === "string") notify(outcome);
    } catch (error) {
      if (box.open) problem.append(h("span", prose(error.message)));
      else notify(error.message, "bad");
    }
    form.ariaBusy = null;
    settle();
    refresh(true);
  }

  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !danger) form.requestSubmit();
  });
  document.body.append(box);
  box.showModal();
  settle();
  unanswered.clear();
  return new Promise((resolve) =>
    box.addEventListener("close", () => {
      box.remove();
      resolve(box.returnValue === "done");
    }),
  );
}
