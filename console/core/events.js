// The hub's event stream, read with fetch because EventSource cannot send a header.
// An event only says that the page should look again. So does each new connection, which is why a break loses nothing.

import { request } from "./api.js";
import { redraw, refresh } from "./live.js";

const RETRY = 1000;
// Ages, presence and expiry change with no event.
const TICK = 15_000;
// The hub says something every 25 s. A dead port forward says nothing, and never closes.
const SILENCE = 40_000;
// Events a second. Past it, looking once a second shows as much and spares the hub the stream.
const FLOOD = 300;

export const link = { up: true };
let connection = new AbortController();

export async function follow() {
  setInterval(() => {
    refresh();
    redraw();
  }, TICK);
  // A browser allows a host only six connections, so a hidden tab gives its own up.
  document.addEventListener("visibilitychange", () =>
    document.hidden ? connection.abort("hidden") : refresh(),
  );
  for (;;) {
    connection = new AbortController();
    if (!document.hidden) await read().catch(() => connection.signal.reason === "hidden" || mark(false));
    connection.abort();
    await new Promise((done) => setTimeout(done, RETRY));
  }
}

async function read() {
  const response = await request("GET", "v1/events", { signal: connection.signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  mark(true);
  for (let second = 0, count = 0; count < FLOOD;) {
    refresh();
    const watchdog = setTimeout(() => connection.abort(), SILENCE);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) break;
    if (performance.now() - second > 1000) [second, count] = [performance.now(), 0];
    count += value.split("\n\n").length - 1;
  }
  refresh();
}

function mark(up) {
  if (link.up === up) return;
  link.up = up;
  redraw();
}
