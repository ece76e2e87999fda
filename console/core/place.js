// Where the tab looks once a page has come: its top, what it marks, or the place that Back returns to.

import { focusOn } from "./focus.js";

const MOST_PLACES = 100;
const MARKED = 'main :is([aria-current="location"], .marked)';
// Controls that stay on the page that they lead to, and so keep the focus.
const STAYING = "main :is(.tabs a, select, input)";

const places = new Map();
let shown; // the history entry that is on the screen
let arriving = true;

history.scrollRestoration = "manual";

const linksTo = (href) => [...document.querySelectorAll("main a")].filter((each) => each.href === href);

/** Notes the place on the page that is being left. The link that was followed holds it, even if the list moves. */
export function leave() {
  if (arriving) return;
  arriving = true;
  const link = document.activeElement.closest("main a");
  places.set(shown, {
    scroll: scrollY,
    href: link?.href,
    index: linksTo(link?.href).indexOf(link),
    top: link?.getBoundingClientRect().top,
  });
  if (places.size > MOST_PLACES) places.delete(places.keys().next().value);
}

/** Sets the scroll position and the focus, the first time that a page is drawn. */
export function arrive() {
  if (!arriving) return;
  const first = !shown;
  arriving = false;
  if (!history.state) history.replaceState(crypto.randomUUID(), "");
  shown = history.state;
  const place = places.get(shown);
  const link = place && linksTo(place.href)[place.index];
  const marked = !place && document.querySelector(MARKED);
  for (const tab of document.querySelectorAll(":is(.tabs, .beside .choices) [aria-current]")) {
    tab.scrollIntoView({ block: "nearest", inline: "center" });
  }
  if (link) scrollBy(0, link.getBoundingClientRect().top - place.top);
  else if (marked) marked.scrollIntoView();
  else scrollTo(0, place?.scroll ?? 0);
  if (link || marked) focusOn(link || marked);
  else if (!first && !document.activeElement.matches(STAYING)) focusOn(document.querySelector("main"));
}
