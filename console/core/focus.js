// Keeps the keyboard's place when the element that has the focus moves or goes away.

const CONTROLS = "a, button, input, select, textarea, summary, label";

/**
 * Notes where the focus is, and returns a function that puts it back if it has been lost.
 * If the element is gone, the focus goes to what stands in its place. That is never a control, which the next key would press.
 */
export function noteFocus() {
  const trail = [];
  for (let it = document.activeElement; it && it !== document.body; it = it.parentElement) {
    trail.push([it, [...it.parentElement.children].indexOf(it)]);
  }
  return () => {
    const depth = trail.findIndex(([it]) => it.isConnected);
    if (depth < 0 || document.activeElement !== document.body) return;
    const [survivor] = trail[depth];
    if (!depth) return survivor.focus({ preventScroll: true });
    const successor = survivor.children[trail[depth - 1][1]] ?? survivor.lastElementChild;
    focusOn(successor && !successor.matches(CONTROLS) ? successor : survivor);
  };
}

/** Gives any element the focus, without scrolling. */
export function focusOn(element) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}
