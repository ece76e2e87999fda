// What a terminal sends for each key. tmux translates these for the program in it.

const ESC = "\x1b";
const PLAIN = { Enter: "\r", Tab: "\t", Backspace: "\x7f", Escape: ESC };
const LETTERED = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
const NUMBERED = { Insert: 2, Delete: 3, PageUp: 5, PageDown: 6 };

/** The keys that a touch screen lacks: `[caption, name, sequence]`. */
export const TOUCH_KEYS = [
  ["Esc", "Escape", ESC],
  ["Tab", "Tab", "\t"],
  ["←", "Left", `${ESC}[D`],
  ["↑", "Up", `${ESC}[A`],
  ["↓", "Down", `${ESC}[B`],
  ["→", "Right", `${ESC}[C`],
  ["^C", "Ctrl-C", "\x03"],
  ["Enter", "Enter", "\r"],
];

export const isWayOut = (event) => event.ctrlKey && !event.altKey && ["]", "."].includes(event.key);

/** Returns a key's sequence, or nothing for text, which comes as input, and for the browser's own keys. */
export function sequenceOf({ key, shiftKey, altKey, ctrlKey, metaKey, isComposing, code }) {
  if (metaKey || isComposing || (shiftKey && key === "Insert")) return;
  const modifiers = 1 + shiftKey + 2 * altKey + 4 * ctrlKey;
  if (key in LETTERED) return `${ESC}[${modifiers > 1 ? `1;${modifiers}` : ""}${LETTERED[key]}`;
  if (key in NUMBERED) return `${ESC}[${NUMBERED[key]}${modifiers > 1 ? `;${modifiers}` : ""}~`;
  if (key === "Tab" && shiftKey) return `${ESC}[Z`;
  // Runtimes take Alt+Enter for a new line, whatever the terminal.
  if (key in PLAIN) return (altKey || (shiftKey && key === "Enter") ? ESC : "") + PLAIN[key];
  // Both together are AltGr. Ctrl+V pastes, and so does Ctrl+Shift+V.
  if (ctrlKey && !altKey && /^[a-uw-z]$/i.test(key) && !shiftKey) return control(key);
  if (ctrlKey && !altKey && /^[[\\_^ ]$/.test(key)) return control(key);
  if (altKey && !ctrlKey && code === `Key${key.toUpperCase()}`) return ESC + key;
}

const control = (key) => String.fromCharCode(key.charCodeAt(0) & 0x1f);
