// The page of a tab that has no session.

import { signInWith } from "../actions/signin.js";
import { h } from "../core/dom.js";
import { copyable, prose } from "../parts/bits.js";
import { input, more } from "../parts/fields.js";
import { brand } from "../parts/shell.js";

export const signedOut = (why) =>
  h(
    "main.signed-out",
    h(
      "div.panel",
      brand(),
      h("h1", "Sign in from your terminal"),
      why && h("p.caution", { role: "alert" }, prose(why)),
      h("p", "This command prints a link that signs in every tab of a browser, with your own scopes."),
      copyable("runbus console"),
      h(
        "p.note",
        "If the controller is on another machine, run it there. It also prints the port forward to use.",
      ),
      h("p", "For a phone, this one shows a code to scan."),
      copyable("runbus console --qr --remember phone --scope approve"),
      isSecureContext && more("Sign in with a token", tokenForm()),
    ),
  );

/** The way in with no terminal at hand. */
function tokenForm() {
  async function onsubmit(event) {
    event.preventDefault();
    const form = event.currentTarget;
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    const given = new FormData(form);
    try {
      await signInWith(given.get("token").trim(), { device: given.get("device").trim() || null });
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
    input("Token", "token", {
      type: "password",
      required: true,
      pattern: " *[!-~]+ *",
      autocomplete: "current-password",
      hint: prose("From `runbus token create`. The session has its scopes."),
    }),
    input("Remember this device as", "device", {
      hint: "With a name, it stays signed in until it is revoked. With none, until its last tab closes.",
    }),
    h("p.problem", { "aria-live": "assertive" }),
    h("button.button.primary", "Sign in"),
  );
}
