// Ignores a second click or Enter, which would act on whatever the first one put under the pointer or in focus.

const SETTLING_TIME = 400;
const MODIFIERS = ["Control", "Meta", "Shift", "Alt"];
const page = document.documentElement;

let timer;
let justPressed = false; // and nothing was typed since

/** Makes controls ignore clicks (see controls.css) and a second Enter for a moment. */
export function settle() {
  page.classList.add("settling");
  clearTimeout(timer);
  timer = setTimeout(() => page.classList.remove("settling"), SETTLING_TIME);
}

export function guardPresses() {
  let clicked;
  addEventListener(
    "click",
    (event) => {
      const control = event.target.closest("button, a, summary, label:has([type=checkbox])");
      const isButton = control?.matches("button");
      // The system says what a double click is, and may allow it more time than `settle` does.
      if (control && event.detail > 1 && (isButton || control !== clicked)) return swallow(event);
      clicked = control;
      if (isButton) pressed();
    },
    true,
  );
  addEventListener(
    "keydown",
    (event) => {
      if (!presses(event)) justPressed &&= MODIFIERS.includes(event.key);
      else if (event.repeat || (justPressed && page.classList.contains("settling"))) swallow(event);
      else pressed();
    },
    true,
  );
  addEventListener("input", () => (justPressed = false), true);
}

function presses({ key, target, ctrlKey, metaKey }) {
  if (key === " ") return target.matches("button");
  return key === "Enter" && (ctrlKey || metaKey || !target.matches("textarea"));
}

function pressed() {
  justPressed = true;
  settle();
}

function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
