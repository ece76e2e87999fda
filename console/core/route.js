// Where in the console the tab is: `#/part/part?name=value`.

import { address } from "./api.js";

export function route() {
  const [path, search] = location.hash.slice(2).split(/\?(.*)/);
  return { parts: path.split("/").map(decode), query: Object.fromEntries(new URLSearchParams(search)) };
}

export const to = (parts, query) => address("#", parts, query);

/** This page, with some of its query changed. */
export const here = (changes) => to(route().parts, { ...route().query, ...changes });

export function go(target) {
  location.hash = target;
}

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
