// Bytes from the hub. They are fetched, since a plain link could not carry the token.

import { refusal, request } from "../core/api.js";
import { h } from "../core/dom.js";

const KEEP_MS = 60_000;

export const contentOf = (response) =>
  response.blob().catch(() => {
    throw refusal("unreachable", "The download broke off. Try again, or use the `runbus` command.");
  });

export const bytesOf = async (path) => contentOf(await request("GET", path));

/** Saves what a path answers, under the hub's safe name. */
export async function download(path) {
  const response = await request("GET", path);
  const href = URL.createObjectURL(new Blob([await contentOf(response)], { type: "application/octet-stream" }));
  const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
}
