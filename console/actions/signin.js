// Signing in, by a link or with a token, and on to the address that a tab was opened for.

import { call, session } from "../core/api.js";
import { notify } from "../parts/dialog.js";

// The last address opened without a session. A sign-in link, in any tab, leads on to it.
const WANTED = "runbus.wanted";
const WANTED_TIME = 15 * 60_000;

/** Returns the code in a sign-in link, or undefined for any other address. */
export const linkCode = (address) => new URL(address).hash.match(/^#signin=(.*)/)?.[1];

/** Finds the browser's session, or begins the one that this tab's link is for. Resolves to whether there is one. */
export async function signIn() {
  if (!isSecureContext) {
    throw new Error(
      "This address is plain HTTP beyond this machine, where a token could be read. Use https, or forward the port with `ssh -L`.",
    );
  }
  const code = linkCode(location.href);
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

/** Uses a link's code. Resolves to whether that began a session, and fails if the browser is left with none. */
export async function followLink(code) {
  const [place, time] = JSON.parse(localStorage.getItem(WANTED)) ?? [];
  const next = Date.now() - time < WANTED_TIME ? place : "#/";
  if (linkCode(location.href) !== undefined) history.replaceState(null, "", next);
  try {
    await redeem(code);
    return true;
  } catch (error) {
    await session.find();
    if (!session.token) throw error;
    notify(`${error.message} This browser keeps its session.`);
    return false;
  }
}

function noteWanted() {
  if (/^#\/./.test(location.hash)) localStorage.setItem(WANTED, JSON.stringify([location.hash, Date.now()]));
}

addEventListener("hashchange", () => session.token || noteWanted());
