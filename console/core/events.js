// The hub's event stream, read with fetch because EventSource cannot send a header.
// An event only says that the page should look again. So does each new connection, which is why a break loses nothing.

import { calls, request } from "./api.js";
import { redraw, refresh } from "./live.js";

const RETRY = 1000;
// Ages, presence and expiry change with no event.
const TICK = 15_000;
// The hub sends a keep-alive every 25 s. A dead port forward sends nothing, and never closes.
const SILENCE = 40_000;
// How long a hub that is there may take over a request that costs it nothing.
const PATIENCE = 4000;
// Past this many events a second, the tab drops the stream and polls, which costs the hub less.
const MOST_A_SECOND = 300;

export const link = { up: true };
let connection = new AbortController();
let probing = false;

export async function follow() {
  calls.onSlow = probe;
  addEventListener("offline", probe);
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
    if (!document.hidden) await read().catch(() => connection.signal.reason === "hidden" || lose());
    connection.abort();
    await new Promise((done) => setTimeout(done, RETRY));
  }
}

/** Tells a slow answer from a dead link, by asking for something quick. */
async function probe() {
  if (probing || !link.up) return;
  probing = true;
  await request("GET", "v1/events/last", { signal: AbortSignal.timeout(PATIENCE) }).then(
    (response) => response.body.cancel(),
    () => connection.abort(),
  );
  probing = false;
}

/** Goes offline and gives up reads. Writes may still be answered, so they get until a new connection fails too. */
function lose() {
  for (const { method, stop } of calls.waiting) if (method === "GET" || !link.up) stop.abort();
  setLinkUp(false);
}

async function read() {
  const deadline = setTimeout(() => connection.abort(), link.up ? 2 * PATIENCE : PATIENCE);
  const opening = request("GET", "v1/events", { signal: connection.signal });
  const response = await opening.finally(() => clearTimeout(deadline));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  setLinkUp(true);
  for (let second = 0, count = 0; count < MOST_A_SECOND;) {
    refresh();
    const watchdog = setTimeout(() => connection.abort(), SILENCE);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) break;
    if (performance.now() - second > 1000) [second, count] = [performance.now(), 0];
    count += value.split("\n\n").length - 1;
  }
  refresh();
}

function setLinkUp(up) {
  if (link.up === up) return;
  link.up = up;
  redraw();
}
