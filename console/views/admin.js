// Administration. Each section is one row of SECTIONS: its address, its title, its view and the scope that it takes.

import { createInvite, createToken, revokeToken } from "../actions/access.js";
import { addPeer, checkPeer, disableFederation, enableFederation, removePeer, urlWarning } from "../actions/peers.js";
import { call, can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { route, to } from "../core/route.js";
import { count, number } from "../core/words.js";
import {
  copyable,
  empty,
  facts,
  heading,
  panel,
  prose,
  small,
  status,
  table,
  tabs,
  tag,
  when,
} from "../parts/bits.js";
import { smallAction } from "../parts/dialog.js";
import { gauges } from "../parts/gauges.js";
import { avatar } from "../parts/people.js";
import { audit } from "./audit.js";
import { devices } from "./devices.js";
import { notifications } from "./notifications.js";
import { snapshots } from "./snapshots.js";

const SECTIONS = [
  ["users", "Users and tokens", users, "admin"],
  ["invites", "Invites", invites, "send"],
  ["peers", "Peers", peers],
  ["notifications", "Notifications", notifications],
  ["capacity", "Capacity", capacity],
  ["snapshots", "Snapshots", snapshots],
  ["settings", "Settings", settings],
  ["audit", "Audit log", audit],
];
const LARGEST = 10;

export function admin(needHub) {
  const offered = SECTIONS.filter(([, , , scope]) => !scope || can(scope));
  const section = SECTIONS.find(([name]) => name === route().parts[1]) ?? offered[0];
  const [chosen, , view, scope] = section;
  return [
    heading("Administration", "Who may use this hub, how it is set up, and what was done to it"),
    tabs(
      "Administration",
      offered.map(([name, title]) => ({ title, href: to(["admin", name]), current: name === chosen })),
    ),
    offered.includes(section) ? view(needHub) : outOfScope(scope),
  ];
}

const outOfScope = (scope) =>
  empty(
    `This takes the ${scope} scope`,
    `Sign in with a token from \`runbus token create NAME --scope ${scope}\`.`,
  );

function users() {
  const [all, own] = need({ path: "v1/users", pace: 2000 }, { path: "v1/session", pace: 2000 });
  const person = (name) => h("span.person", avatar(name), h("span", name));
  const rows = all.flatMap(({ name, tokens }) => {
    const others = tokens.filter((use) => !use.token.device);
    const none = h("span.note", tokens.length ? "Only devices" : "No live token");
    if (!others.length) return [[name, person(name), none, null, null, null, null]];
    return others.map((use) => [
      use.token.id,
      person(name),
      h(
        "div.line",
        h("span.id", use.token.id),
        use.console && tag(use.token.id === own.token.id ? "this browser" : "console"),
      ),
      use.token.scopes.join(", "),
      [
        use.agents.length && count(use.agents.length, "agent"),
        use.invites.length && count(use.invites.length, "invite"),
      ]
        .filter(Boolean)
        .join(", "),
      when(use.token.created),
      small("Revoke", () => revokeToken(use)),
    ]);
  });
  return [
    devices(all, own),
    panel(
      "Live tokens",
      small("New token", createToken),
      table(["User", "Token", "Scopes", "~Needed by", "~Created", ""], rows),
    ),
  ];
}

function invites(needHub) {
  const [all] = need({ path: "v1/invites", pace: 1000 });
  const open = needHub()
    .runs.filter((run) => run.state === "open")
    .reverse();
  const revoke = (it) => call("DELETE", v1(["invites", it.id])).then(() => `${it.id} is revoked.`);
  return panel(
    "Invites",
    small("New invite", () => createInvite(open)),
    all.length
      ? table(
          ["~Invite", "Run", "State", "~By", "Expires", ""],
          all.map((it) => [
            it.id,
            h("span.id", it.id),
            it.run,
            it.used_by
              ? status("quiet", `Used by ${it.used_by}`)
              : status("good", it.agent ? `Re-keys ${it.agent}` : "Unused"),
            it.by,
            when(it.expires),
            !it.used_by && smallAction("Revoke", () => revoke(it)),
          ]),
        )
      : empty("No live invites", "An invite lets one agent that already runs join a run."),
  );
}

function peers() {
  const [hub] = need({ path: "v1/federation", pace: 1000, poll: true });
  const offer = (text, action) => can("admin") && small(text, action);
  return [
    panel(
      "Federation",
      hub.enabled
        ? offer("Turn off", () => disableFederation(hub))
        : offer("Turn on", () => enableFederation(hub)),
      facts({
        State: hub.enabled ? status("good", "On") : status("quiet", "Off"),
        "Public URL": [hub.public_url, hub.enabled && urlWarning(hub)],
        "Plain HTTP": hub.allow_http && status("warn", "Allowed"),
      }),
    ),
    panel(
      "Peers",
      offer("Add peer", () => addPeer(hub)),
      hub.peers.length
        ? table(
            ["Peer", "#Queued", "~#Received", "~Last trouble", ""],
            hub.peers.map((it) => [
              it.origin,
              h("span.id", it.origin),
              number(it.queued),
              number(it.received),
              it.detail,
              [
                hub.enabled && can("admin") && smallAction("Check", () => checkPeer(it)),
                " ",
                offer("Remove", () => removePeer(it)),
              ],
            ]),
          )
        : empty("No peers", "Agents can write to `name@their-hub` once each hub has added the other."),
    ),
  ];
}

function capacity(needHub) {
  const hub = needHub();
  const largest = hub.runs.toSorted((a, b) => b.messages - a.messages).slice(0, LARGEST);
  const remedy =
    "Nothing expires by age: at a limit, new mail is refused. To free a run's room, use `runbus run finish RUN --archive DIR` on the controller.";
  return [
    panel("In use", null, gauges(hub.capacity), h("p.note.padded", prose(remedy))),
    largest.length > 0 &&
      panel(
        "Largest runs",
        null,
        table(
          ["Run", "State", "#Messages"],
          largest.map((run) => [
            run.id,
            h("a.strong", { href: to(["runs", run.id]) }, run.name),
            run.state,
            number(run.messages),
          ]),
        ),
      ),
  ];
}

function settings() {
  const [it] = need({ path: "v1/settings", pace: 10_000 });
  return [
    panel(
      "The agent prompt",
      null,
      h(
        "div.padded.fields",
        h("p.note", "Give agents this address. A pasted copy of the text goes stale."),
        copyable(it.prompt),
      ),
    ),
    panel(
      "Controller",
      null,
      facts({
        Version: it.version,
        Started: when(it.started),
        Address: it.url,
        "Public URL": it.public_url,
        "Listens on": it.host,
        TLS: it.tls ? "Its own certificate" : it.behind_proxy ? "Ended by a proxy" : "None; loopback only",
        "Automatic archival": it.archive_folder ? ["To ", h("code", it.archive_folder)] : "Off",
        "To change": ["Edit ", h("code", it.file), " and restart the controller."],
      }),
    ),
    panel(
      "Limits",
      null,
      facts(Object.fromEntries(Object.entries(it.limits).map(([name, value]) => [name, number(value)]))),
    ),
  ];
}
