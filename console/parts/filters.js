// Narrowing a list by the address's query.

import { h } from "../core/dom.js";
import { go, here, route } from "../core/route.js";
import { options } from "./fields.js";

/** Draws a menu that sets the query's `name`. `any` is the text of the choice that clears it. */
export const filter = (name, label, any, choices) =>
  h(
    "select",
    { "aria-label": label, onchange: ({ target }) => go(here({ [name]: target.value, before: null })) },
    // The key replaces an option that the address has chosen, which a browser would otherwise leave unselected.
    options([["", any], ...choices], route().query[name] ?? "").map((option) =>
      Object.assign(option, { key: `${option.value} ${option.defaultSelected}` }),
    ),
  );
