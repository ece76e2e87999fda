// Who may use the hub: tokens and invites.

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

/** Says what would end with a token. */
export function consequences({ agents, invites }) {
  return [
    agents.length > 0 &&
      h(
        "p.caution",
        `${count(agents.length, "agent")} could send no more mail until someone renews the grant: ${agents.map(called).join(", ")}.`,
      ),
    invites.length > 0 && h("p.caution", `${count(invites.length, "unused invite")} would stop working.`),
  ];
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
