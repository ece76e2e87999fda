// Views that the first page may not need. Each loads when it is asked for, and the rest once that page is shown.

import { call, refusal, watched } from "./api.js";
import { need } from "./live.js";

const RETRY = 2000;
const loaders = new Map();
const loaded = new Map();
const failed = new Set();

/** Returns a function that stands for the export `name` of `views/FILE.js`. Until that has come, it waits as `need` does. */
export function view(file, name = file) {
  loaders.set(file, { path: `views/${file}.js`, pace: RETRY, get: () => loadWanted(file) });
  const standIn = (...given) => (loaded.get(file) ?? need(loaders.get(file))[0])[name](...given);
  return Object.assign(standIn, { preload: () => load(file) });
}

/** Loads every view, one at a time, so that a later page waits for no file and all are of one version. */
export async function loadOtherViews() {
  for (const file of loaders.keys()) if (!(await load(file))) return;
}

async function load(file) {
  try {
    loaded.set(file, await import(`../views/${file}.js`));
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    failed.add(file);
  }
  return loaded.get(file);
}

async function loadWanted(file) {
  const retrying = failed.has(file);
  if (await watched(load(file))) return loaded.get(file);
  // A browser may remember a failed import until the page is reloaded, which must wait for the hub and for open forms.
  if (retrying) await call("GET", "v1/events/last").then(() => document.querySelector("dialog") || location.reload());
  throw refusal("unreachable", "The controller gave no answer.");
}
