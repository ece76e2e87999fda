// The files of a message. Their bytes are saved, drawn as pixels or shown as text, and never run.

import { call, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes } from "../core/words.js";
import { actionButton, dialog } from "./dialog.js";
import { bytesOf, download } from "./downloads.js";
import { formatted } from "./formatted.js";

const LONGEST_SIDE = 2400;

export const attachments = (message) =>
  message.attachments.length > 0 &&
  h(
    "ul.attachments",
    { "aria-label": "Files" },
    message.attachments.map((file, number) => {
      const path = (more = [], query = {}) =>
        v1(["messages", message.id, "attachments", number, ...more], { run: message.run_id, ...query });
      const action = (text, work) => actionButton(text, work, { class: "small", "aria-label": `${text} ${file.name}` });
      return h(
        "li",
        h("bdi", { title: `SHA-256 ${file.sha256}` }, file.name),
        h("span.note.number", bytes(file.size)),
        action("Preview", () => preview(path)),
        action("Download", () => download(path())),
      );
    }),
  );

async function preview(path) {
  const it = await call("GET", path(["preview"], { formatted: "text:file" }));
  const picture = it.kind === "image" && (await image(await bytesOf(path()), it.name));
  const text = it.text ? formatted(it, "text") : "The file is empty.";
  const shown = h(
    "div.preview",
    { class: it.note && "cut" },
    it.note && h("p.note", it.note),
    picture,
    it.kind === "text" && text,
  );
  dialog({ title: it.name, body: [shown] });
}

/** Draws an image on a canvas, so that the page's policy need not allow images from anywhere else. */
async function image(content, name) {
  const pixels = await createImageBitmap(content).catch(() => null);
  if (!pixels) return h("p.note", "It starts like an image, but this browser cannot read it.");
  const scale = Math.min(1, LONGEST_SIDE / Math.max(pixels.width, pixels.height));
  const [width, height] = [pixels.width, pixels.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas", { width, height, role: "img", "aria-label": name });
  canvas.getContext("2d").drawImage(pixels, 0, 0, width, height);
  const size = h("p.note", `${pixels.width} × ${pixels.height} pixels`);
  pixels.close();
  return [canvas, size];
}
