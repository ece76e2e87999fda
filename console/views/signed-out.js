// The page of a tab that has no session.

import { call, session } from "../core/api.js";
import { h } from "../core/dom.js";
import { copyable, prose } from "../parts/bits.js";
import { check, input } from "../parts/fields.js";
import { brand } from "../parts/shell.js";

export const signedOut = (why) =>
  h(
    "main.signed-out",
    h(
      "div.panel",
      brand(),
      h("h1", "Sign in from your terminal"),
      why && h("p.caution", { role: "alert" }, prose(why)),
      h("p", "This command prints a link that signs one tab in, with your own scopes."),
      copyable("runbus console"),
      h(
        "p.note",
        "If the controller is on another machine, run it there. It also prints the port forward to use.",
      ),
      isSecureContext && tokenForm(),
    ),
  );

/** The way in for a device with no terminal. The token buys a session, and is not kept. */
function tokenForm() {
  async function onsubmit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    const given = new FormData(form);
    try {
      const { code } = await call("POST", "v1/signins", undefined, undefined, given.get("token").trim());
      session.begin((await call("POST", "v1/session", { code })).token, given.has("stay"));
      location.reload();
    } catch (error) {
      const unknown = error.code === "unauthenticated" && "The hub does not know this token, or it is revoked.";
      form.querySelector(".problem").replaceChildren(h("span", prose(unknown || error.message)));
      form.ariaBusy = null;
    }
  }
  return h(
    "form.fields",
    { onsubmit },
    input("Or use a token", "token", {
      type: "password",
      required: true,
      pattern: " *[!-~]+ *",
      autocomplete: "current-password",
      hint: prose("For a phone: `runbus token create --scope approve`"),
    }),
    check("Stay signed in on this device", "stay", "Links in notifications then open without a sign-in."),
    h("p.problem"),
    h("button.button.primary", "Sign in"),
  );
}
