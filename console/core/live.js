// What the page shows, by API path. Whatever the last drawing needed is fetched again when the hub changes,
// so the page merges nothing itself and cannot drift from the hub.

import { call } from "./api.js";
import { h, morph } from "./dom.js";
import { arrive } from "./place.js";
import { settle } from "./presses.js";
import { here, route } from "./route.js";

const PENDING = Symbol("pending");
// Each fetch is followed by a pause this many times as long, so that a busy hub is asked less.
const PAUSE = 2;
const LONGEST_PAUSE = 2000;
const FOLLOWER_PAUSE = 500;

const sources = new Map();
const followers = new Set();
let used = new Set();
let root, draw, drawWaiting;
const firstPage = Promise.withResolvers();

/**
 * `drawing` returns the page. While that lacks something, `waiting(failed)` may return what to show instead.
 * Resolves once a whole page has been drawn.
 */
export function show(element, drawing, waiting) {
  [root, draw, drawWaiting] = [element, drawing, waiting];
  redraw();
  return firstPage.promise;
}

/** Whether a drawing stopped only because the hub has not answered. */
export const isWaiting = (error) => error === PENDING || error.code === "unreachable";

/** Draws the page again. Until all that it needs has come, it stays as it is. */
export function redraw() {
  if (!draw) return;
  used = new Set();
  try {
    morph(root, [draw()]);
    root.classList.remove("loading");
    arrive();
    firstPage.resolve();
  } catch (error) {
    root.classList.toggle("loading", error === PENDING);
    const meanwhile = isWaiting(error) && drawWaiting(error !== PENDING);
    if (meanwhile) return morph(root, [meanwhile]);
    if (error === PENDING) return;
    if (!error.code) throw error;
    morph(root, [h("p.problem", { role: "alert" }, error.message)]);
  }
  for (const [path, source] of sources) {
    if (!used.has(path)) {
      clearTimeout(source.timer);
      sources.delete(path);
    }
  }
}

/**
 * Starts to fetch a path, or `{ path, pace, poll, get }`: at most once in `pace` ms and, with `poll`, that often.
 * `get` fetches what is not in the API.
 */
export function want(spec) {
  const { path, pace = 0, poll = false, get = () => call("GET", path) } = spec.path ? spec : { path: spec };
  used.add(path);
  if (!sources.has(path)) {
    sources.set(path, { path, pace, poll, get, pausedUntil: 0 });
    load(sources.get(path));
  }
  return sources.get(path);
}

/** Returns the paths' values, fetched in parallel. It throws if one was refused or has yet to come. */
export function need(...specs) {
  return specs.map(want).map((source) => {
    if (source.error) throw source.error;
    if (!("value" in source)) throw PENDING;
    return source.value;
  });
}

/** Goes to a list's first page if the later one that the query's `name` asks for has no `rows` left. */
export function leaveEmptyPage(name, rows) {
  if (rows.length || !route().query[name]) return;
  location.replace(here({ [name]: null }));
  throw PENDING;
}

/** Calls `look` after the hub changes, one call at a time, for as long as `element` is on the page. */
export function whileShown(element, look) {
  let stale, busy;
  followers.add(async function follower() {
    stale = true;
    if (busy) return;
    for (busy = true; stale && element.isConnected; ) {
      stale = false;
      await look();
      await new Promise((done) => setTimeout(done, FOLLOWER_PAUSE));
    }
    busy = false;
    if (!element.isConnected) followers.delete(follower);
  });
}

/** Fetches every path again. `atOnce` skips the pauses, for the effect of the operator's own action. */
export function refresh(atOnce = false) {
  for (const follower of followers) follower();
  for (const source of sources.values()) {
    source.stale = true;
    source.urgent ||= atOnce;
    schedule(source);
  }
}

function schedule(source) {
  if (source.busy || sources.get(source.path) !== source) return;
  if (!source.stale && !(source.poll && !document.hidden)) return;
  clearTimeout(source.timer);
  const pause = source.urgent ? 0 : source.pausedUntil - performance.now();
  if (pause > 0) source.timer = setTimeout(load, pause, source);
  else load(source);
}

async function load(source) {
  const began = performance.now();
  const { urgent } = source;
  const before = JSON.stringify([source.value, source.error?.message]);
  Object.assign(source, { busy: true, stale: false, urgent: false });
  try {
    Object.assign(source, { value: await source.get(), error: null });
  } catch (error) {
    if (error.code !== "unreachable" || !("value" in source)) source.error = error;
  }
  const now = performance.now();
  source.pausedUntil = now + Math.max(source.pace, Math.min(PAUSE * (now - began), LONGEST_PAUSE));
  source.busy = false;
  schedule(source);
  if (before === JSON.stringify([source.value, source.error?.message])) return;
  if (urgent) settle();
  redraw();
}
