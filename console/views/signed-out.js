// The page of a tab that has no session.

import { h } from "../core/dom.js";
import { copyable, prose } from "../parts/bits.js";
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
    ),
  );
