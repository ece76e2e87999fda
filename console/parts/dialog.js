// Modal forms and passing notices.

import { h } from "../core/dom.js";
import { refresh } from "../core/live.js";
import { button, prose } from "./bits.js";

const NOTICE_TIME = 6000;

export function notify(text, tone) {
  const notice = h("div.notice", { class: tone }, prose(text));
  document.getElementById("notices").append(notice);
  setTimeout(() => notice.remove(), tone ? 2 * NOTICE_TIME : NOTICE_TIME);
}

/** A click handler for work that needs no form. Whatever text the work returns is announced. */
export const attempt = (work) => async () => {
  try {
    const said = await work();
    if (typeof said === "string") notify(said);
  } catch (error) {
    notify(error.message, "bad");
  }
  refresh(true);
};

/**
 * `submit` gets the form's data. A refusal shows in the form, which keeps all that was typed.
 * It may return text to announce, or false to stay open. The promise says whether the form went through.
 */
export function dialog({
  title,
  body,
  action,
  submit,
  danger = false,
  dismiss = action ? "Cancel" : "Done",
}) {
  // A form that first asks the hub something may be asked for twice before it shows.
  if (document.querySelector("dialog[open]")?.ariaLabel === title) return Promise.resolve(false);
  const problem = h("p.problem", { role: "alert" });
  const confirm = action && h("button.button", { class: danger ? "danger" : "primary" }, action);
  const leave = button(dismiss, () => box.close(), { autofocus: danger || !action });
  const form = h(
    "form",
    { onsubmit },
    h("h2", title),
    h("div.fields", body),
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
    refresh(true);
  }

  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) form.requestSubmit();
  });
  document.body.append(box);
  box.showModal();
  return new Promise((resolve) =>
    box.addEventListener("close", () => {
      box.remove();
      resolve(box.returnValue === "done");
    }),
  );
}
