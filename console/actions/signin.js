// Signing in, by a link or with a token, and on to the address that a tab was opened for.

import { call, session } from "../core/api.js";
import { notify } from "../parts/dialog.js";

// The last address opened without a session. A sign-in link, in any tab, leads on to it.
const WANTED = "runbus.wanted";
const WANTED_TIME = 15 * 60_000;

/** Finds the browser's session, or begins the one that this tab's link is for. Resolves to whether there is one. */
export async function signIn() {
  if (!isSecureContext) {
    throw new Error(
      "This address is plain HTTP beyond this machine, where a token could be read. Use https, or forward the port with `ssh -L`.",
    );
  }
  const code = location.hash.match(/^#signin=(.*)/)?.[1];
  await (code === undefined ? session.find() : followLink(code));
  if (session.token) localStorage.removeItem(WANTED);
  else noteWanted();
  return Boolean(session.token);
}

/** Trades a token for a session. `asked` may name a `device` to remember it. The token itself is not kept. */
export async function signInWith(token, asked) {
  const { code } = await call("POST", "v1/signins", asked, undefined, token);
  await redeem(code);
}

const redeem = async (code) => session.begin(await call("POST", "v1/session", { code }));

async function followLink(code) {
  const [place, time] = JSON.parse(localStorage.getItem(WANTED)) ?? [];
  history.replaceState(null, "", Date.now() - time < WANTED_TIME ? place : "#/");
  try {
    await redeem(code);
  } catch (error) {
    await session.find();
    if (!session.token) throw error;
    notify(`${error.message} This browser keeps its session.`);
  }
}

function noteWanted() {
  if (/^#\/./.test(location.hash)) localStorage.setItem(WANTED, JSON.stringify([location.hash, Date.now()]));
}

addEventListener("hashchange", () => session.token || noteWanted());
