// Who may use the hub: tokens, invites and this browser's own session.

import { call, session, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, relative } from "../core/words.js";
import { copyable, prose } from "../parts/bits.js";
import { dialog, planned } from "../parts/dialog.js";
import { check, input, select } from "../parts/fields.js";
import { called } from "../parts/people.js";

const SCOPES = {
  send: "Send mail, and create and close runs.",
  approve: "Allow, deny and answer what agents ask at their prompts.",
  launch: "Run commands on nodes, and see their terminals.",
  admin: "All of that, and tokens, roles and finishing runs.",
};
const LIFETIMES = [
  ["600", "10 minutes"],
  ["3600", "1 hour"],
  ["86400", "1 day"],
  ["604800", "7 days"],
];

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function consequences({ agents, invites }) {
  return [
    agents.length > 0 &&
      h(
        "p.caution",
        `${count(agents.length, "agent")} could send no more mail until someone renews the grant: ${agents.map(called).join(", ")}.`,
      ),
    invites.length > 0 && h("p.caution", `${count(invites.length, "unused invite")} would stop working.`),
  ];
}

function signOutPlan(use) {
  if (!use.agents.length && !use.invites.length)
    return h("p", "This signs out every tab, and revokes the session's token. No agent or invite depends on it.");
  return [
    h("p", "Revoking this session's token would end what depends on it."),
    consequences(use),
    check(
      "Keep them working",
      "keep",
      "The browser only forgets the token. It stays valid, and listed under Administration.",
      { checked: true },
    ),
  ];
}

export async function signOut() {
  const load = () => call("GET", "v1/session");
  const [body, confirm] = planned(await load(), signOutPlan, load);
  dialog({
    title: "Sign out?",
    body,
    action: "Sign out",
    danger: true,
    async submit(form) {
      const revoke = () => confirm((confirmation) => call("DELETE", v1(["session"], { confirmation })));
      await session.end("You are signed out.", form.has("keep") ? null : revoke);
    },
  });
}

export function createToken() {
  dialog({
    title: "New token",
    body: [
      input("User", "name", {
        required: true,
        value: session.me.name,
        hint: "Your own name shares your inbox; a new one makes a new user. Every token can observe.",
      }),
      Object.entries(SCOPES).map(([value, hint]) => check(value, "scopes", hint, { value })),
    ],
    action: "Create token",
    async submit(form) {
      const made = await call("POST", "v1/tokens", {
        name: form.get("name").trim(),
        scopes: form.getAll("scopes"),
      });
      dialog({
        title: `Token for ${made.name}`,
        body: ["It is shown only this once.", copyable(made.token)],
      });
    },
  });
}

export function revokeToken(use) {
  const { id, device } = use.token;
  const [shown, confirm] = planned(use, consequences, async () =>
    (await call("GET", "v1/users")).flatMap((user) => user.tokens).find((each) => each.token.id === id),
  );
  dialog({
    title: `Revoke ${device ?? id}?`,
    body: [`Whatever uses this token of ${use.token.name} is cut off at once.`, shown],
    action: device ? "Revoke device" : "Revoke token",
    danger: true,
    async submit() {
      await confirm((confirmation) => call("DELETE", v1(["tokens", id], { confirmation })));
      return `${device ?? id} is revoked.`;
    },
  });
}

export function createInvite(runs) {
  const choices = runs.map((run) => [run.id, run.name]);
  dialog({
    title: "Invite an agent",
    body: [
      "An invite lets one agent that already runs join, once.",
      select("Run", "run", choices.length ? choices : [["", "general"]]),
      select("Expires after", "seconds", LIFETIMES, { value: "3600" }),
    ],
    action: "Create invite",
    async submit(form) {
      const made = await call("POST", "v1/invites", {
        run: form.get("run") || null,
        seconds: Number(form.get("seconds")),
      });
      const command = ["runbus-agent", "join", "--hub", made.hub, "--invite", made.invite]
        .map(shellWord)
        .join(" ");
      dialog({
        title: `Invite to ${made.run}`,
        body: [
          `Have the agent run this. It is shown only this once, and expires ${relative(made.expires)}.`,
          copyable(command),
          made.warning && h("p.caution", prose(made.warning)),
        ],
      });
    },
  });
}
