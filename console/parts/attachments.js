// The files of a message. Their bytes are only ever saved, and never shown or run.

import { refusal, request, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes } from "../core/words.js";
import { actionButton } from "./dialog.js";

const KEEP_MS = 60_000;

export const attachments = (message) =>
  message.attachments.length > 0 &&
  h(
    "ul.attachments",
    { "aria-label": "Files" },
    message.attachments.map((file, number) =>
      h(
        "li",
        h("bdi", { title: `SHA-256 ${file.sha256}` }, file.name),
        h("span.note.number", bytes(file.size)),
        actionButton("Download", () => download(message, number), {
          class: "small",
          "aria-label": `Download ${file.name}`,
        }),
      ),
    ),
  );

/** Fetches the file, since a plain link could not carry the token, and saves it under the hub's safe name. */
async function download(message, number) {
  const path = v1(["messages", message.id, "attachments", number], { run: message.run_id });
  const response = await request("GET", path);
  const content = await response.blob().catch(() => {
    throw refusal("unreachable", "The download broke off. Try again, or use `runbus download`.");
  });
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
}
