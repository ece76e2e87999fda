// Modal forms and brief notices.

import { inDoubt, unanswered } from "../core/api.js";
import { h, morph } from "../core/dom.js";
import { noteFocus } from "../core/focus.js";
import { refresh, whileShown } from "../core/live.js";
import { settle } from "../core/presses.js";
import { button, copyable, prose } from "./bits.js";
import { changedSince, openDraft, snapshot } from "./drafts.js";
import { blame, labelOf } from "./fields.js";

const NOTICE_TIME = 6000;
// A press that is answered sooner needs no notice.
const NOTICEABLE = 500;

const paragraph = (part) => (typeof part === "string" ? h("p", part) : part);

const post = (notice) => document.getElementById("notices").appendChild(notice);

export function notify(text, tone) {
  const notice = post(h("div.notice", { class: tone }, prose(text)));
  setTimeout(() => notice.remove(), tone ? 2 * NOTICE_TIME : NOTICE_TIME);
}

const sayWaiting = (action) => post(h("div.notice", { "aria-busy": "true" }, `${action}: waiting for the controller.`));

// For each press that has had no effect yet, how to end its notice. A form that opens is such an effect.
const waits = new Set();

/** Says, after a moment, that `action` waits. Returns a function that ends this. */
function waitFor(action) {
  let notice;
  const timer = setTimeout(() => (notice = sayWaiting(action)), NOTICEABLE);
  waits.add(end);
  function end() {
    clearTimeout(timer);
    notice?.remove();
    waits.delete(end);
  }
  return end;
}

/** Makes a click handler that runs `work` once at a time, and announces its error or the text that it returns. */
const attempt = (work) => async (event) => {
  const control = event.currentTarget;
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  unanswered.clear();
  const endWait = waitFor(control.textContent);
  try {
    const said = await work();
    if (typeof said === "string") notify(said);
  } catch (error) {
    notify(error.message, "bad");
  }
  endWait();
  control.ariaBusy = null;
  settle();
  refresh(true);
};

export const actionButton = (text, work, more) => button(text, attempt(work), more);
export const smallAction = (text, work) => actionButton(text, work, { class: "small" });

/**
 * Returns the part of a form that shows its plan, and a function that hands the plan's confirmation to `act`.
 * The plan follows the hub. The confirmation does not, so a plan that has grown takes a second press.
 */
export function planned(plan, draw, reload) {
  const shown = h("div.fields", draw(plan));
  let { confirmation } = plan;
  let acting = false;
  const redraw = (...more) => morph(shown, [...h("div", draw(plan), more).childNodes]);
  whileShown(shown, async () => {
    try {
      if (!acting) plan = (await reload()) ?? plan;
      redraw();
    } catch (error) {
      if (!acting) redraw(h("p.caution", { key: "outdated" }, prose(error.message)));
    }
  });
  async function confirm(act) {
    acting = true;
    try {
      return await act(confirmation);
    } catch (error) {
      if (["unconfirmed", "run-busy"].includes(error.code)) {
        ({ confirmation } = plan = (await reload()) ?? plan);
        redraw();
      }
      throw error;
    } finally {
      acting = false;
    }
  }
  return [shown, confirm];
}

/** Words a refusal for a form, and marks its field. `tried` is what the form held at a try that got no answer. */
function explain(error, form, tried, action) {
  if (error.code === "key-reused" && tried) {
    const changed = [...new Set(changedSince(tried, form).map(labelOf))].join(", ");
    const lost = changed && `Your later change to ${changed} is not in it. `;
    return [prose(error.message), ` ${lost}Press ${action} to do this as well, or cancel.`];
  }
  const control = error.field && [...form.elements].find((each) => each.name === error.field);
  if (control) blame(control);
  return [control && h("b", `${labelOf(control)}: `), prose(error.message)];
}

// Back closes the form in front, as Escape does, in browsers that let a page stop it.
window.navigation?.addEventListener("navigate", (event) => {
  const front = [...document.querySelectorAll("dialog[open]")].at(-1);
  if (!front || event.navigationType !== "traverse") return;
  if (event.cancelable) event.preventDefault();
  front.close();
});

const draftNote = (draft) =>
  draft.inDoubt
    ? h("p.caution", "This draft got no answer, and may have gone through. Look before you send it again.")
    : h("p.note", "Your draft is back. Cancel discards it.");

/**
 * Opens a modal form, and resolves to whether it went through. A string in `body` becomes a paragraph.
 * `submit` gets the form's data, and may return text to announce, or false to stay open.
 * A refusal shows in the form, which keeps all that was typed. So does Escape, for the next time that it opens.
 */
export function dialog({ title, body, action, submit, danger, dismiss = action ? "Cancel" : "Done" }) {
  // A form that first asks the hub something may be asked for twice before it shows.
  if (document.querySelector("dialog[open]")?.ariaLabel === title) return Promise.resolve(false);
  const problem = h("p.problem", { role: "alert" });
  const confirm = action && h("button.button", { class: danger ? "danger" : "primary" }, action);
  const leave = button(dismiss, () => box.close(working ? "" : "dismissed"));
  // What must be read first has the focus on its title, where no key confirms or dismisses it.
  const heading = h("h2", danger || !action ? { tabindex: -1, autofocus: true } : {}, title);
  const form = h(
    "form",
    { onsubmit },
    heading,
    h("div.fields", [body].flat().map(paragraph)),
    h("footer", problem, h("div.actions", h("span.note.working", "Hiding this does not stop it."), leave, confirm)),
  );
  const box = h("dialog", { "aria-label": title }, form);
  const draft = action && !danger ? openDraft(title, form) : null;
  if (draft?.found) heading.after(draftNote(draft.found));
  let working, tried, done;

  function showBusy(busy) {
    form.ariaBusy = confirm.ariaBusy = busy ? "true" : null;
    leave.textContent = busy ? "Hide" : dismiss;
  }

  async function send() {
    const sent = snapshot(form);
    showBusy(true);
    problem.replaceChildren();
    try {
      const outcome = await submit(new FormData(form));
      done = outcome !== false;
      if (typeof outcome === "string") notify(outcome);
      else if (!box.open && done && outcome !== true) notify(`${action}: done.`);
      if (done) box.close();
    } catch (error) {
      if (box.open) problem.append(h("span", explain(error, form, tried, action)));
      else notify(`${action}: ${error.message}`, "bad");
      if (inDoubt(error)) tried ??= sent;
      if (error.code === "key-reused") tried = null;
    }
    showBusy(false);
    settle();
    refresh(true);
  }

  function onsubmit(event) {
    event.preventDefault();
    if (confirm) working ??= send().finally(() => (working = null));
  }

  async function closed() {
    box.remove();
    restoreFocus();
    if (working) {
      const notice = sayWaiting(action);
      await working;
      notice.remove();
    }
    if (done || box.returnValue === "dismissed") draft?.drop();
    else draft?.keep(Boolean(tried || draft.found?.inDoubt));
    return Boolean(done);
  }

  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !danger) form.requestSubmit();
  });
  const restoreFocus = noteFocus();
  document.body.append(box);
  box.showModal();
  for (const end of waits) end();
  settle();
  unanswered.clear();
  return new Promise((resolve) => box.addEventListener("close", () => resolve(closed())));
}

export const showUnsent = (text) =>
  dialog({
    title: "What you were typing",
    body: ["The session changed while a form was open. Copy the text if you still need it.", copyable(text)],
  });
