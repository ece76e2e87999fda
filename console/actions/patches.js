// Copying and saving a patch. Both take the hub's exact bytes, and never what the page shows.

import { refusal, request } from "../core/api.js";
import { bytes } from "../core/words.js";
import { actionButton, notify } from "../parts/dialog.js";
import { contentOf, download } from "../parts/downloads.js";

const MOST_COPIED = 8 * 2 ** 20;
const CONTROLS = /[\0-\x08\x0b-\x1f\x7f]/;

/** The buttons for the patch at an API path. `what` completes their names. */
export const patchButtons = (path, what) => [
  actionButton("Copy", () => copy(path), { class: "small", "aria-label": `Copy ${what}` }),
  actionButton("Download", () => download(path), { class: "small", "aria-label": `Download ${what}` }),
];

async function copy(path) {
  // Safari allows a write only during the click, so the clipboard is given a promise of the text.
  const text = exactText(path);
  const content = text.then((it) => new Blob([it], { type: "text/plain" }));
  content.catch(() => {});
  const written = navigator.clipboard.write([new ClipboardItem({ "text/plain": content })]).then(
    () => true,
    () => false,
  );
  const isFragile = CONTROLS.test(await text);
  if (!(await written)) throw notCopied("The browser did not allow it");
  if (!isFragile) return "Copied the patch, for `git apply`.";
  notify(
    "Copied the patch. It has carriage returns or other controls, which a terminal or editor may change as you paste. Download keeps them.",
    "warn",
  );
}

/** Returns a patch as text, or refuses if the clipboard could not hold it exactly. */
async function exactText(path) {
  const response = await request("GET", path);
  if (response.headers.get("Content-Length") > MOST_COPIED) {
    response.body.cancel();
    throw notCopied(`The patch has over ${bytes(MOST_COPIED)}`);
  }
  const content = await (await contentOf(response)).arrayBuffer();
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(content);
  } catch {
    throw notCopied("The patch has bytes that are not UTF-8, which a clipboard would change");
  }
  if (text.includes("\0")) throw notCopied("The patch has a zero byte, at which a clipboard may end it");
  if (text.includes("\r") && navigator.userAgent.includes("Windows")) {
    throw notCopied("The patch has CRLF line ends, which the clipboard of Windows would mix with the others");
  }
  return text;
}

const notCopied = (why) => refusal("not-copied", `Nothing was copied. ${why}. Use Download.`);
