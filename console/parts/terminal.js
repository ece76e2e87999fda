// An agent's live terminal. The hub emulates it and sends rows of text, so its output can do nothing here.

import { session, v1 } from "../core/api.js";
import { h, morph } from "../core/dom.js";
import { prose, small, status } from "./bits.js";
import { notify } from "./dialog.js";
import { TOUCH_KEYS, isWayOut, sequenceOf } from "./terminal-keys.js";

const ROWS = 32;
const PHONE_ROWS = 26;
const WIDE = { columns: 200, rows: 51 };
// The hub sends a frame every 3 s at least.
const SILENCE = 8000;
const OPENING_TIME = 30_000;
const [FIRST_RETRY, LAST_RETRY] = [1000, 15_000];
// Keeps something in the field, or a phone's Backspace would have nothing to delete and send no event.
const FILLER = " ";
// Before typing, and while typing.
const HINTS = ["To type, click the screen or press Enter on it.", "Keys go to the agent. `Ctrl+]` or `Ctrl+.` leaves."];
const TOUCH_HINTS = ["To type, tap the screen.", "Keys go to the agent."];

export const terminal = (agent) => h("live-terminal", { key: agent.name, agent: agent.name });

const colour = (name) => (/^[0-9a-f]{6}$/.test(name) ? `#${name}` : `var(--terminal-${name})`);

function span({ text, cells, colour: ink, background, styles }) {
  const style = { width: `${cells}ch` };
  if (ink) style["--glyph"] = colour(ink);
  if (background) style["--cell"] = colour(background);
  return h("span", { class: styles.map((each) => `is-${each}`).join(" "), style }, text);
}

/** Keeps keys that were meant for a terminal that has gone from acting as the page's shortcuts. */
function swallowKeys() {
  const ended = new AbortController();
  const options = { capture: true, signal: ended.signal };
  const swallow = (event) => {
    if (event.key === "Escape" || isWayOut(event)) return ended.abort();
    if (event.ctrlKey || event.metaKey || event.altKey || /^F\d/.test(event.key)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("keydown", swallow, options);
  for (const type of ["pointerdown", "hashchange"]) addEventListener(type, () => ended.abort(), options);
  notify("The terminal has ended. Keys do nothing until you press Escape or click.", "warn");
}

class LiveTerminal extends HTMLElement {
  #socket;
  #timer;
  #seen = null; // the clock of the last frame, while the terminal is live
  #size;
  #retry = FIRST_RETRY;
  #problem; // why it is not live
  #notice; // about keys that were lost; it stays until a key is sent
  #wide = false;
  #focused;
  #address = location.hash;
  #life;
  #rows;
  #view;
  #field;
  #bar;

  connectedCallback() {
    if (this.#life) return this.#focused?.focus({ preventScroll: true }); // a redraw has moved it
    this.#life = new AbortController();
    this.#build();
    const resizes = new ResizeObserver(() => this.#fit());
    resizes.observe(this);
    this.#life.signal.onabort = () => resizes.disconnect();
    const { signal } = this.#life;
    document.addEventListener("visibilitychange", () => this.#connect(), { signal });
    addEventListener("offline", () => this.#lose("This device is offline."), { signal });
    queueMicrotask(() => this.#connect());
  }

  disconnectedCallback() {
    const wasTyping = this.#focused === this.#field;
    queueMicrotask(() => {
      if (this.isConnected) return;
      if (wasTyping && location.hash === this.#address) swallowKeys();
      this.#life.abort();
      this.#close();
    });
  }

  #build() {
    this.#rows = h("div.terminal-rows");
    this.#field = h("textarea", {
      tabindex: -1,
      "aria-label": "Keys for the terminal",
      autocapitalize: "off",
      autocomplete: "off",
      autocorrect: "off",
      spellcheck: "false",
    });
    this.#view = h("div.terminal-view", { tabindex: 0, role: "group", "aria-label": "Screen" }, this.#rows);
    this.#bar = h("div.terminal-bar");
    const keys = h("div.terminal-keys", TOUCH_KEYS.map((each) => this.#touchKey(...each)));
    this.append(this.#view, this.#field, keys, this.#bar);

    this.#view.onclick = () => getSelection().isCollapsed && this.#startTyping();
    this.#view.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      this.#startTyping();
    };
    this.#field.onkeydown = (event) => this.#press(event);
    this.#field.oninput = (event) => event.isComposing || this.#takeText();
    this.#field.addEventListener("compositionend", () => this.#takeText());
    this.#field.onpaste = (event) => {
      event.preventDefault();
      this.#type(event.clipboardData.getData("text/plain"), true);
    };
    this.addEventListener("focusin", ({ target }) => {
      this.#focused = target;
      this.#tell();
    });
    this.addEventListener("focusout", () =>
      queueMicrotask(() => {
        if (!this.contains(document.activeElement)) this.#focused = null;
        this.#tell();
      }),
    );
  }

  /** Acts as the finger lifts, since the page ignores a quick second click. The phone's keyboard stays up. */
  #touchKey(caption, name, sequence) {
    const key = h("button.button", { type: "button", "aria-label": name }, caption);
    let isDown = false;
    key.onpointerdown = (event) => {
      event.preventDefault();
      isDown = event.button === 0;
    };
    key.onpointerup = () => void (isDown && this.#type(sequence));
    key.onpointerleave = () => void (isDown = false);
    key.onclick = (event) => void (event.detail === 0 && this.#type(sequence)); // by keyboard
    return key;
  }

  #startTyping() {
    this.#field.value = FILLER;
    this.#field.focus({ preventScroll: true });
  }

  #press(event) {
    const sequence = sequenceOf(event);
    if (sequence === undefined && !isWayOut(event)) return;
    event.preventDefault();
    event.stopPropagation();
    if (isWayOut(event)) return this.#view.focus();
    // The Enter that starts typing, if held, must not answer what is on the screen.
    if (!(event.repeat && event.key === "Enter")) this.#type(sequence);
  }

  #takeText() {
    const { value } = this.#field;
    this.#field.value = FILLER;
    if (value !== FILLER) this.#type(value ? value.replace(/^ /, "").replaceAll("\n", "\r") : "\x7f");
  }

  /** Sends keys now or never. */
  #type(keys, paste = false) {
    const isLive = this.#seen !== null;
    if (isLive) this.#socket.send(JSON.stringify({ keys, paste, seen: this.#seen }));
    this.#notice = !isLive && "What you typed while it was disconnected was not sent.";
    this.#tell();
  }

  #measure() {
    if (this.#wide) return WIDE;
    const probe = this.#rows.appendChild(h("span", { style: { width: "100ch", position: "absolute" } }));
    const columns = Math.floor((100 * this.#rows.clientWidth) / probe.getBoundingClientRect().width);
    probe.remove();
    return { columns: columns || 80, rows: columns < 80 ? PHONE_ROWS : ROWS };
  }

  #fit() {
    if (this.#seen === null) return;
    const size = JSON.stringify(this.#measure());
    if (size !== this.#size) this.#socket.send((this.#size = size));
  }

  #connect() {
    this.#close();
    this.#tell();
    if (document.hidden || !this.isConnected) return;
    const address = new URL(v1(["agents", this.getAttribute("agent"), "screen"]), location.href);
    const socket = (this.#socket = new WebSocket(address.href.replace(/^http/, "ws")));
    socket.onopen = () => {
      const size = this.#measure();
      this.#size = JSON.stringify(size);
      socket.send(JSON.stringify({ token: session.token, ...size }));
    };
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = ({ code }) =>
      this.#lose(code === 1000 ? "The terminal was closed." : "The connection to the hub was lost.");
    this.#expectFrame(OPENING_TIME);
  }

  #expectFrame(time) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lose("The hub has gone silent, and may lack your last keys."), time);
  }

  #receive({ error, clock, height, rows }) {
    if (error) {
      if (["late-keys", "too-large"].includes(error.code)) this.#notice = error.message;
      return this.#lose(error.message, !["unauthenticated", "forbidden"].includes(error.code));
    }
    const wasLive = this.#seen !== null;
    this.#seen = clock;
    if (clock * 1000 > SILENCE) this.#retry = FIRST_RETRY;
    this.#expectFrame(SILENCE);
    const lines = this.#rows.children;
    while (lines.length > height) this.#rows.lastChild.remove();
    while (lines.length < height) this.#rows.append(h("div"));
    for (const [number, spans] of Object.entries(rows)) morph(lines[number], spans.map(span));
    if (wasLive) return;
    this.#problem = null;
    this.#tell();
    this.#fit();
  }

  #lose(why, tryAgain = true) {
    this.#close();
    this.#problem = why;
    this.#tell();
    if (tryAgain) this.#timer = setTimeout(() => this.#connect(), this.#retry);
    this.#retry = Math.min(2 * this.#retry, LAST_RETRY);
  }

  #close() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    this.#socket = this.#seen = null;
  }

  #tell() {
    const isLive = this.#seen !== null;
    const isTyping = document.activeElement === this.#field;
    this.#view.classList.toggle("is-stale", !isLive);
    this.#view.classList.toggle("is-typing", isTyping);
    const state = isLive ? ["good", "Live"] : this.#problem ? ["bad", "Disconnected"] : ["quiet", "Connecting"];
    const hints = matchMedia("(pointer: coarse)").matches ? TOUCH_HINTS : HINTS;
    const words = [isLive ? hints[Number(isTyping)] : this.#problem];
    if (this.#notice !== this.#problem) words.push(this.#notice);
    const toggle = () => {
      this.#wide = !this.#wide;
      this.#fit();
      this.#tell();
    };
    morph(this.#bar, [
      h("p", { role: "status" }, status(...state), h("span.note", prose(words.filter(Boolean).join(" ")))),
      small("Wide", toggle, { "aria-pressed": String(this.#wide) }),
    ]);
  }
}

customElements.define("live-terminal", LiveTerminal);
