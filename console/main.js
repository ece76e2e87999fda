// Signs the tab in, then keeps the page in step with the address and the hub.

import { followLink, linkCode, signIn } from "./actions/signin.js";
import { call, session, vocabulary } from "./core/api.js";
import { h, morph } from "./core/dom.js";
import { follow, link } from "./core/events.js";
import { listenForKeys } from "./core/keys.js";
import { isWaiting, need, redraw, show, want } from "./core/live.js";
import { leave } from "./core/place.js";
import { guardPresses } from "./core/presses.js";
import { route } from "./core/route.js";
import { reload, takeUnsent } from "./core/session.js";
import { loadOtherViews, view } from "./core/views.js";
import { empty } from "./parts/bits.js";
import { notify, showUnsent } from "./parts/dialog.js";
import { learnNames } from "./parts/people.js";
import { shell } from "./parts/shell.js";
import { signedOut } from "./views/signed-out.js";

const VIEWS = new Map([
  ["", view("overview")],
  ["runs", view("run")],
  ["approvals", view("approvals", "approval")],
  ["inbox", view("inbox")],
  ["digest", view("digest", "hubDigest")],
  ["admin", view("admin")],
]);
const HUB = { path: "v1/overview", pace: 1000 };
// How long the first page has the browser to itself.
const FIRST_PAINT = 300;
const app = document.getElementById("app");

let hub;

function needHub() {
  [hub] = need(HUB);
  learnNames(hub.agents);
  return hub;
}

function page() {
  const [place = ""] = route().parts;
  want(HUB);
  let content;
  try {
    content = VIEWS.get(place)?.(needHub) ?? empty("There is no such page", "Choose one from the menu.");
  } catch (error) {
    if (isWaiting(error) || !error.code) throw error;
    content = empty(
      "This cannot be shown",
      error.message,
      h("a.button", { href: "#/" }, "Go to the overview"),
    );
  }
  return shell(needHub(), content);
}

/** With no answer from the hub, the frame says so around what was last shown. */
const lastView = (failed) => hub && (failed || !link.up) && shell(hub);

async function start() {
  const ended = session.takeEndReason();
  const signingIn = signIn();
  VIEWS.get(route().parts[0])?.preload();
  if (!(await signingIn)) return morph(app, [signedOut(ended)]);
  const [me, words] = await Promise.all([call("GET", "v1/me"), call("GET", "v1/vocabulary")]);
  session.me = me;
  Object.assign(vocabulary, words);
  show(app, page, lastView).then(() => setTimeout(loadOtherViews, FIRST_PAINT));
  if (ended) notify(`${ended} This browser goes on with its other session.`, "warn");
  follow();
  guardPresses();
  listenForKeys();
}

const refuse = (error) => morph(app, [signedOut(error.message)]);

addEventListener("hashchange", ({ oldURL, newURL }) => {
  // The link is used before the reload, which another address could cancel.
  const code = linkCode(newURL);
  if (code !== undefined) return followLink(code).then((begun) => (begun ? reload() : redraw()), refuse);
  if (oldURL !== newURL) leave();
  redraw();
});
const unsent = takeUnsent();
start()
  .catch(refuse)
  .then(() => unsent && showUnsent(unsent));
