// This browser's session, which all its tabs share.
//
// Whatever serves this host and port later can read localStorage, so only a remembered device keeps its token
// there. Any other token is in each tab's sessionStorage, and a new tab asks the open ones for it.

const TOKEN = "runbus.token";
const END_REASON = "runbus.endReason";
// What was typed in an open form, held only for the length of a reload.
const UNSENT = "runbus.unsent";
// This changes at each sign-out. A tab that was unloaded then learns from it that its token is to be forgotten.
const SIGN_OUT = "runbus.signOut";
// The lock that a tab holds while it has a token to hand on.
const SHARING = "runbus.sharing";
// The lock held while signing out, so that no tab takes the refusals that follow for a revocation.
const ENDING = "runbus.ending";
const ANSWER_TIME = 3000;

const tabs = new BroadcastChannel("runbus.session");
const lastSignOut = () => localStorage.getItem(SIGN_OUT) ?? "";
let onAnswer = null;
let sharing = null;

export const session = {
  token: null,
  me: null,
  /** Looks for a token: this tab's own, another open tab's, or the device's. */
  async find() {
    if (sessionStorage.getItem(SIGN_OUT) !== lastSignOut()) dropOwn();
    const token = sessionStorage.getItem(TOKEN) ?? (await askOtherTabs());
    if (token) keep({ token });
    else this.token ??= localStorage.getItem(TOKEN);
  },
  /** Every token that this browser holds. A plain link on a remembered device makes that two. */
  held: () => [...new Set([localStorage.getItem(TOKEN), session.token])].filter(Boolean),
  /** Signs every tab in with a session that the hub has just made. */
  begin(made) {
    keep(made);
    tell("begun", made);
  },
  /** Signs every tab out, and forgets the device too, once `revoke` has ended the token at the hub, if given. */
  end: (why, revoke) =>
    navigator.locks.request(ENDING, async () => {
      await revoke?.();
      localStorage.setItem(SIGN_OUT, crypto.randomUUID());
      localStorage.removeItem(TOKEN);
      tell("ended", { why });
      leave(why);
    }),
  /** Forgets, in every tab, a token that the hub has refused. */
  revoked: (token) =>
    navigator.locks.request(ENDING, () => {
      if (!token || token !== session.token) return;
      const why = sessionStorage.getItem(TOKEN) ? "This session was revoked." : "This device was revoked.";
      if (localStorage.getItem(TOKEN) === token) localStorage.removeItem(TOKEN);
      tell("revoked", { token, why });
      leave(why);
    }),
  takeEndReason: () => take(END_REASON),
};

const HEARD = {
  asked() {
    if (sessionStorage.getItem(TOKEN)) tell("answered", { token: session.token });
  },
  answered: ({ token }) => onAnswer?.(token),
  begun(made) {
    keep(made);
    // The same operator with the same scopes keeps the page, and whatever is being typed in it.
    const who = (it) => String([it?.name, it?.scopes]);
    if (!session.me || who(session.me) !== who(made)) reload();
  },
  revoked: ({ token, why }) => token === session.token && leave(why),
  ended: ({ why }) => leave(why),
};

function tell(kind, news) {
  tabs.postMessage({ kind, news, signOut: lastSignOut() });
}

tabs.onmessage = ({ data: { kind, news, signOut } }) => {
  // A frozen tab may hear of a token only after the sign-out that ended it.
  if (kind === "ended" || signOut === lastSignOut()) HEARD[kind](news);
};
// A page that Back restores has heard nothing meanwhile.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

async function askOtherTabs() {
  const { held } = await navigator.locks.query();
  if (!held.some((lock) => lock.name === SHARING)) return null;
  const answer = Promise.withResolvers();
  onAnswer = answer.resolve;
  setTimeout(onAnswer, ANSWER_TIME, null);
  tell("asked");
  const found = await answer.promise;
  onAnswer = (token) => session.token || HEARD.begun({ token }); // a busy tab may answer late
  return found;
}

function keep({ token, device }) {
  dropOwn();
  session.token = token;
  if (device) return localStorage.setItem(TOKEN, token);
  sessionStorage.setItem(TOKEN, token);
  sessionStorage.setItem(SIGN_OUT, lastSignOut());
  const { promise } = (sharing = Promise.withResolvers());
  navigator.locks.request(SHARING, { mode: "shared" }, () => promise);
}

function dropOwn() {
  sessionStorage.removeItem(TOKEN);
  sessionStorage.removeItem(SIGN_OUT);
  sharing?.resolve();
}

/** Forgets the token and reloads, so that nothing of the hub stays on the page. */
function leave(why) {
  dropOwn();
  session.token = null;
  sessionStorage.setItem(END_REASON, why);
  reload();
}

/** Reloads, even if the address changes meanwhile. The text of open forms is kept for `takeUnsent`. */
export function reload() {
  const typed = [...document.querySelectorAll("dialog textarea")].filter((it) => it.value !== it.defaultValue);
  if (typed.length) sessionStorage.setItem(UNSENT, typed.map((it) => it.value).join("\n\n"));
  addEventListener("hashchange", () => location.reload());
  location.reload();
}

export const takeUnsent = () => take(UNSENT);

function take(name) {
  const value = sessionStorage.getItem(name);
  sessionStorage.removeItem(name);
  return value;
}
