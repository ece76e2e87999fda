// A row of links, one of which is current: a tab's pages, a filter or a period.

import { h } from "../core/dom.js";
import { number } from "../core/words.js";

/** Each item is `{ title, href, current, count }`. */
export const choices = (label, items) =>
  h(
    "nav.choices",
    { key: label, "aria-label": label },
    items.map(({ title, href, current, count }) =>
      h(
        "a",
        { key: title, href, "aria-current": current && "page" },
        title,
        count > 0 && h("span.count", number(count)),
      ),
    ),
  );
