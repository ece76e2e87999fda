// The files of a message that is being written. Each is uploaded once it is chosen, dropped or pasted.

import { call, refusal, v1, vocabulary } from "../core/api.js";
import { h, morph } from "../core/dom.js";
import { bytes } from "../core/words.js";
import { button, meter, prose, small } from "./bits.js";

const PIECE_BYTES = 2 ** 20;
// A browser can hash a file only in one piece, in memory.
const MOST_BYTES = 256 * 2 ** 20;
const MOST_DRAFTS = 20;

/** The files of the latest forms, by the value of a hidden field. A draft that comes back brings that value. */
const drafts = new Map();
let queue = Promise.resolve();

/** How each picker's element takes files. */
const takers = new WeakMap();

/** Hands the files of a drop or a paste to the picker of the form that is in front, if it has one. */
function take(event) {
  const picker = [...document.querySelectorAll("dialog[open]")].at(-1)?.querySelector(".file-picker");
  const data = event.dataTransfer ?? event.clipboardData;
  // Cells or words that are copied from a document come with a picture of themselves, which is not meant.
  const isText = event.clipboardData?.types.includes("text/html") && data.getData("text/plain");
  if (!picker || !data?.types.includes("Files") || isText) return;
  event.preventDefault();
  picker.classList.toggle("dropping", event.type === "dragover");
  if (["drop", "paste"].includes(event.type)) takers.get(picker)([...data.files]);
}
for (const type of ["dragover", "dragleave", "drop", "paste"]) addEventListener(type, take);

/** Returns a form's part for files, and `uploaded`, which waits for them and returns a draft's `attachments`. */
export function filePicker() {
  const items = new Set();
  const id = crypto.randomUUID();
  let sending = false;
  const draft = h("input", { type: "hidden", name: "files", oninput: restore });
  const list = h("ul.uploads", { "aria-label": "Files to send" });
  const problem = h("p.caution", { role: "alert" });
  const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: chosen });
  const attach = button("Attach files", () => chooser.click());
  const element = h(
    "div.file-picker",
    h("div.line", attach, h("span.note.wide", "or drop or paste them here"), chooser, draft),
    list,
    problem,
  );

  function draw() {
    morph(list, [...items].map(row));
    draft.value = items.size ? id : "";
  }

  function restore() {
    add([...(drafts.get(draft.value) ?? [])].map((item) => item.file));
  }

  function chosen() {
    add([...chooser.files]);
    chooser.value = "";
  }

  function add(files) {
    drafts.set(id, items);
    if (drafts.size > MOST_DRAFTS) drafts.delete(drafts.keys().next().value);
    const room = vocabulary.most_attachments - items.size;
    const left = files.slice(room).map((file) => file.name);
    const most = `A message carries at most ${vocabulary.most_attachments} files.`;
    morph(problem, left.length ? [h("span", `${most} Not attached: ${left.join(", ")}.`)] : []);
    for (const file of files.slice(0, room)) start({ file, key: crypto.randomUUID(), held: 0 });
  }

  function start(item) {
    items.add(Object.assign(item, { error: null }));
    queue = queue
      .then(() => upload(item, () => items.has(item) && (sending || element.isConnected), draw))
      .catch((error) => (item.error = error))
      .then(draw);
    draw();
  }

  function row(item) {
    const { file, key, held, error, attachment } = item;
    const act = (work) => () => (work(item), draw(), attach.focus());
    const state = error ? "Not attached" : attachment ? "Ready" : `Uploading, ${Math.floor((100 * held) / (file.size || 1))}%`;
    return h(
      "li",
      { key },
      h("bdi", file.name),
      h("span.note", `${bytes(file.size)} · ${state}`),
      error && small("Retry", act(start), { "aria-label": `Retry ${file.name}` }),
      small("Remove", act(() => items.delete(item)), { "aria-label": `Remove ${file.name}` }),
      error ? h("p.problem", { role: "alert" }, prose(error.message)) : !attachment && meter(held / (file.size || 1)),
    );
  }

  async function uploaded() {
    sending = true;
    for (let waited; waited !== queue; ) await (waited = queue);
    sending = false;
    const failed = [...items].find((item) => !item.attachment);
    if (failed) throw refusal("invalid", `${failed.file.name} is not attached, so nothing was sent. Retry it, or remove it.`);
    return [...items].map((item) => item.attachment);
  }

  takers.set(element, add);
  return { element, uploaded };
}

/** Lists a draft's files, for its last look before it is sent. */
export const fileNames = (files) =>
  files.length > 0 &&
  h(
    "ul.attachments",
    { "aria-label": "Files" },
    files.map(({ name, size }) => h("li", h("bdi", name), h("span.note", bytes(size)))),
  );

/** Uploads a file in pieces, from where the hub has it, for as long as it is `wanted`. */
async function upload(item, wanted, progress) {
  const { name, size } = item.file;
  if (!wanted()) return;
  if (size > MOST_BYTES) {
    throw refusal("too-large", `The console attaches files of up to ${bytes(MOST_BYTES)}. Use \`runbus send --attach\`.`);
  }
  const content = await item.file.arrayBuffer().catch(() => {
    throw refusal("invalid", "It cannot be read: it is a folder, or has changed since it was chosen.");
  });
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  const sha256 = [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const put = (offset, end) =>
    call("PUT", v1(["uploads", sha256], { size: String(size), offset }), new Blob([content.slice(offset, end)]));
  let state = await put(0, 0);
  while (!state.complete && wanted()) {
    item.held = state.held;
    progress();
    state = await put(state.held, state.held + PIECE_BYTES);
  }
  if (state.complete) item.attachment = { name, size, sha256 };
}
