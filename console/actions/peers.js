// Mail with other hubs: the switch and the peers.

import { call, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, count, sum } from "../core/words.js";
import { prose, status } from "../parts/bits.js";
import { dialog, planned } from "../parts/dialog.js";
import { check, input } from "../parts/fields.js";

const TONES = { ok: "good", warning: "warn", failed: "bad" };

const load = () => call("GET", "v1/federation");
const failing = (queued) => queued > 0 && h("p.caution", `${count(queued, "queued message")} would fail.`);

export const urlWarning = (hub) => hub.warning && h("p.caution", prose(hub.warning));

export function enableFederation(hub) {
  dialog({
    title: "Turn federation on?",
    body: [
      `Mail passes to and from peers, who know this hub as ${hub.public_url}.`,
      urlWarning(hub),
      check("Allow plain HTTP", "http", "Mail can then be read on the way."),
    ],
    action: "Turn on",
    submit: (form) => call("PUT", "v1/federation", { enabled: true, allow_http: form.has("http") }),
  });
}

export function disableFederation(hub) {
  const queued = ({ peers }) => failing(sum(peers.map((peer) => peer.queued)));
  const [shown, confirm] = planned(hub, queued, load);
  dialog({
    title: "Turn federation off?",
    body: ["No mail passes to or from any peer.", shown],
    action: "Turn off",
    danger: true,
    submit: () =>
      confirm((confirmation) => call("PUT", v1(["federation"], { confirmation }), { enabled: false })),
  });
}

export function addPeer(hub) {
  dialog({
    title: "Add a peer",
    body: [
      input("URL", "url", {
        required: true,
        placeholder: "https://bus.example.net",
        hint: `It need not be running. Its operator must add ${hub.public_url} too.`,
      }),
      urlWarning(hub),
    ],
    action: "Add peer",
    submit: (form) => call("POST", "v1/peers", { url: form.get("url") }),
  });
}

export function removePeer(peer) {
  const reload = async () => (await load()).peers.find((each) => each.origin === peer.origin);
  const [shown, confirm] = planned(peer, ({ queued }) => failing(queued), reload);
  dialog({
    title: `Remove ${peer.authority}?`,
    body: ["No more mail passes to or from it. What it sent stays.", shown],
    action: "Remove peer",
    danger: true,
    submit: () => confirm((confirmation) => call("DELETE", v1(["peers"], { peer: peer.origin, confirmation }))),
  });
}

export async function checkPeer(peer) {
  const checks = await call("POST", v1(["peers", "check"], { peer: peer.origin }));
  dialog({
    title: peer.authority,
    body: checks.map(({ name, result, detail, fix }) =>
      h(
        "div",
        status(TONES[result], `${capital(name)}: ${result}`),
        h("p", detail),
        fix && h("p.note", prose(fix)),
      ),
    ),
  });
}
