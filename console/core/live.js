// What the page shows, by API path. Whatever the last drawing needed is fetched again when the hub changes,
// so the page merges nothing itself and cannot drift from the hub.

import { call } from "./api.js";
import { h, morph } from "./dom.js";
import { settle } from "./presses.js";

const PENDING = Symbol("pending");
// Each fetch is followed by a rest this many times as long, so that a busy hub is asked less.
const REST = 2;
const LONGEST_REST = 2000;

const held = new Map();
let used = new Set();
let root, draw;

export function show(element, drawing) {
  [root, draw] = [element, drawing];
  redraw();
}

/** Until all that it needs has come, the page stays as it is. */
export function redraw() {
  if (!draw) return;
  used = new Set();
  try {
    morph(root, [draw()]);
  } catch (error) {
    if (error === PENDING) return;
    if (!error.code) throw error;
    morph(root, [h("p.problem", { role: "alert" }, error.message)]);
  }
  for (const [path, source] of held) {
    if (!used.has(path)) {
      clearTimeout(source.timer);
      held.delete(path);
    }
  }
}

/** Starts to fetch a path, or `{ path, pace, poll }`: at most once in `pace` ms and, with `poll`, that often. */
export function want(wish) {
  const { path, pace = 0, poll = false } = wish.path ? wish : { path: wish };
  used.add(path);
  if (!held.has(path)) {
    held.set(path, { path, pace, poll, restUntil: 0 });
    load(held.get(path));
  }
  return held.get(path);
}

/** The values, fetched side by side. It throws the refusal of any that has none. */
export function need(...wishes) {
  return wishes.map(want).map((source) => {
    if (source.error) throw source.error;
    if (!("value" in source)) throw PENDING;
    return source.value;
  });
}

/** `atOnce` is for the operator's own actions, whose effect should not wait its turn. */
export function refresh(atOnce = false) {
  for (const source of held.values()) {
    source.stale = true;
    source.urgent ||= atOnce;
    schedule(source);
  }
}

function schedule(source) {
  if (source.busy || held.get(source.path) !== source) return;
  if (!source.stale && !(source.poll && !document.hidden)) return;
  clearTimeout(source.timer);
  const rest = source.urgent ? 0 : source.restUntil - performance.now();
  if (rest > 0) source.timer = setTimeout(load, rest, source);
  else load(source);
}

async function load(source) {
  const began = performance.now();
  const { urgent } = source;
  const before = JSON.stringify([source.value, source.error?.message]);
  Object.assign(source, { busy: true, stale: false, urgent: false });
  try {
    Object.assign(source, { value: await call("GET", source.path), error: null });
  } catch (error) {
    if (error.code !== "unreachable" || !("value" in source)) source.error = error;
  }
  const now = performance.now();
  source.restUntil = now + Math.max(source.pace, Math.min(REST * (now - began), LONGEST_REST));
  source.busy = false;
  schedule(source);
  if (before === JSON.stringify([source.value, source.error?.message])) return;
  if (urgent) settle();
  redraw();
}
