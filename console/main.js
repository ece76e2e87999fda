// Signs the tab in, then keeps the page in step with the address and the hub.

import { call, session, vocabulary } from "./core/api.js";
import { h, morph } from "./core/dom.js";
import { follow } from "./core/events.js";
import { listenForKeys } from "./core/keys.js";
import { need, redraw, show, want } from "./core/live.js";
import { guardPresses } from "./core/presses.js";
import { route } from "./core/route.js";
import { empty } from "./parts/bits.js";
import { notify } from "./parts/dialog.js";
import { learnNames } from "./parts/people.js";
import { shell } from "./parts/shell.js";
import { admin } from "./views/admin.js";
import { approval } from "./views/approvals.js";
import { inbox } from "./views/inbox.js";
import { overview } from "./views/overview.js";
import { run } from "./views/run.js";
import { signedOut } from "./views/signed-out.js";

const VIEWS = new Map([
  ["", overview],
  ["approvals", approval],
  ["inbox", inbox],
  ["runs", run],
  ["admin", admin],
]);
const HUB = { path: "v1/overview", pace: 1000 };
// The request that a tab without a session was opened for. A sign-in link, in any tab, leads on to it.
const WANTED = "runbus.wanted";
const WANTED_TIME = 15 * 60_000;
const app = document.getElementById("app");

function needHub() {
  const [hub] = need(HUB);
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
    if (!error.code) throw error;
    content = empty(
      "This cannot be shown",
      error.message,
      h("a.button", { href: "#/" }, "Go to the overview"),
    );
  }
  return shell(needHub(), content);
}

function noteWanted() {
  if (route().parts[0] === "approvals") localStorage.setItem(WANTED, JSON.stringify([location.hash, Date.now()]));
}

function takeWanted() {
  const [place, time] = JSON.parse(localStorage.getItem(WANTED)) ?? [];
  localStorage.removeItem(WANTED);
  return Date.now() - time < WANTED_TIME ? place : "#/";
}

async function redeemLink() {
  const code = location.hash.match(/^#signin=(.*)/)?.[1];
  if (code === undefined) return;
  history.replaceState(null, "", "#/");
  try {
    session.begin((await call("POST", "v1/session", { code })).token);
    history.replaceState(null, "", takeWanted());
  } catch (error) {
    if (!session.token) throw error;
    notify(`${error.message} This tab keeps its session.`);
  }
}

async function start() {
  if (!isSecureContext) {
    throw new Error(
      "This address is plain HTTP beyond this machine, where a token could be read. Use https, or forward the port with `ssh -L`.",
    );
  }
  await redeemLink();
  if (!session.token) {
    noteWanted();
    return morph(app, [signedOut(session.takeEndReason())]);
  }
  localStorage.removeItem(WANTED);
  session.me = await call("GET", "v1/me");
  Object.assign(vocabulary, await call("GET", "v1/vocabulary"));
  show(app, page);
  follow();
  guardPresses();
  listenForKeys();
}

addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (location.hash.startsWith("#signin=")) return location.reload();
  if (!session.token) noteWanted();
  if (oldURL !== newURL) scrollTo(0, 0);
  redraw();
});
start().catch((error) => morph(app, [signedOut(error.message)]));
