// The devices that stay signed in, for Administration.

import { revokeToken } from "../actions/access.js";
import { h } from "../core/dom.js";
import { empty, panel, small, table, tag, when } from "../parts/bits.js";

/** Draws the remembered devices among the tokens of `users`. `own` is this browser's session. */
export function devices(users, own) {
  const rows = users
    .flatMap((user) => user.tokens)
    .filter((use) => use.token.device)
    .map(({ token, ...use }) => [
      token.id,
      [
        h("div.line", h("span.strong", token.device), token.id === own.token.id && tag("this one")),
        h("small.note", `${token.name}: ${token.scopes.join(", ")}`),
      ],
      h("span.id", token.id),
      when(token.created),
      when(token.used ?? token.created),
      small("Revoke", () => revokeToken({ token, ...use }), { "aria-label": `Revoke ${token.device}` }),
    ]);
  return panel(
    "Remembered devices",
    null,
    rows.length
      ? table(["Device", "~Token", "~Signed in", "Last used", ""], rows)
      : empty("No device is remembered", "`runbus console --qr --remember NAME` keeps a phone signed in."),
  );
}
