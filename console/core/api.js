// Calls to the hub. The token stays in this browser and travels in a header, since cookies leak across ports.

import { session } from "./session.js";

const IN_DOUBT = ["unreachable", "unavailable", "overloaded", "storage", "internal"];
const SLOW = 2000;

/** The hub's states and types, from `v1/vocabulary`. It is filled before the first page is drawn. */
export const vocabulary = {};

export { session };

/** Whether the session has a scope. This only decides what to offer. The hub checks every call. */
export const can = (scope) => session.me.scopes.some((each) => each === scope || each === "admin");

/** Makes an error to show. `field` is the name of the form control that it is about. */
export const refusal = (code, message, field) => Object.assign(new Error(message), { code, field });

/** `base/part/part?name=value`, where every part stays one segment and empty values are left out. */
export function address(base, parts, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `${base}/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

export const v1 = (parts, query) => address("v1", parts, query);

export async function request(method, path, { body, key, signal, token = session.token } = {}) {
  const isBytes = body instanceof Blob;
  const headers = { "Content-Type": isBytes ? "application/octet-stream" : "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  if (key) headers["Idempotency-Key"] = key;
  const options = { method, headers, signal, body: isBytes ? body : JSON.stringify(body), cache: "no-store" };
  const response = await fetch(path, options).catch(unreachable);
  if (response.ok) return response;
  const { error } = await response.json().catch(unreachable);
  if (!error) unreachable();
  if (error.code === "unauthenticated") session.revoked(token);
  throw refusal(error.code, error.plain ?? error.message, error.field);
}

/** The keys of writes that may or may not have been done. The same form, sent again, uses the same key. */
export const unanswered = new Map();

// A new key for each that the hub has said is used up, so that an edited form can be sent as a new request.
const successors = new Map();

/** Whether a write that failed so may still have been done. */
export const inDoubt = (error) => IN_DOUBT.includes(error.code);

/** The calls that wait for an answer, each `{ method, stop }`. `onSlow` is told of one that takes long. */
export const calls = { waiting: new Set(), onSlow() {} };

/** Awaits something that the hub must answer, and tells `onSlow` while that takes long. */
export function watched(answer) {
  const timer = setInterval(() => calls.onSlow(), SLOW);
  return answer.finally(() => clearInterval(timer));
}

/** Calls the API and returns its JSON. Every write carries a key, since a browser may repeat a request. */
export async function call(method, path, body, key, token) {
  const write = `${method} ${path}`;
  if (method !== "GET") key ??= unanswered.get(write) ?? crypto.randomUUID();
  while (successors.has(key)) key = successors.get(key);
  unanswered.delete(write);
  const it = { method, stop: new AbortController() };
  calls.waiting.add(it);
  try {
    const response = await watched(request(method, path, { body, key, token, signal: it.stop.signal }));
    return response.status === 204 ? null : await watched(response.json().catch(unreachable));
  } catch (error) {
    if (key && inDoubt(error)) unanswered.set(write, key);
    if (error.code === "key-reused") successors.set(key, crypto.randomUUID());
    throw error;
  } finally {
    calls.waiting.delete(it);
  }
}

function unreachable() {
  throw refusal("unreachable", "The controller gave no answer. Check that it runs, then try again.");
}
