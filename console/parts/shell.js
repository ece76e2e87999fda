// The frame around every view: navigation, the state of the link, and the tab's own settings.

import { signOut } from "../actions/signout.js";
import { createRun } from "../actions/runs.js";
import { can, session } from "../core/api.js";
import { asItWas, h } from "../core/dom.js";
import { link } from "../core/events.js";
import { redraw } from "../core/live.js";
import { route, to } from "../core/route.js";
import { number } from "../core/words.js";
import { button, facts, small, status } from "./bits.js";
import { dialog, smallAction } from "./dialog.js";
import { avatar } from "./people.js";

const THEME = "runbus.theme";
const KEYS = {
  "o, i, d, a": "Overview, inbox, digest, administration",
  "1 to 9": "The page's tabs",
  "[, ]": "Previous and next tab",
  "j, k": "Next and previous message; Tab then reaches its actions",
  "/": "Search the run",
  c: "Compose",
  l: "Launch an agent",
  n: "New run",
  "Ctrl+Enter": "Submit a form",
  Esc: "Leave a form, and keep its draft",
};

const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "";

// Only a narrow screen folds the menu away.
let menuOpen = false;

function openMenu(open) {
  if (menuOpen === open) return;
  menuOpen = open;
  redraw();
}

function closeOnEscape({ key }) {
  if (key !== "Escape" || !menuOpen || document.querySelector("dialog")) return;
  document.querySelector(".menu").focus();
  openMenu(false);
}

addEventListener("keydown", closeOnEscape);
addEventListener("hashchange", () => (menuOpen = false));

export const brand = () =>
  h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "runbus");

/** Draws the frame around `content` or, with none, around what is on the page. */
export function shell(hub, content) {
  const [place, id] = route().parts;
  const item = (title, parts, current, { key, count, tone }) =>
    h(
      "a",
      { key: parts.join(), href: to(parts), "aria-current": current && "page", "aria-keyshortcuts": key },
      h("span", title),
      count > 0 && h("span.count", { class: tone }, number(count)),
    );
  const runs = hub.runs.filter((run) => run.state === "open" || run.id === id).reverse();
  const concernsOf = (run) => hub.concerns.filter((each) => each.run_id === run.id).length;
  const waiting = hub.concerns.length + hub.unread;
  const page = h("main", { tabindex: -1 }, content);
  const title = page.querySelector("h1")?.firstChild.data ?? "Console";
  if (content) document.title = `${waiting ? `(${waiting}) ` : ""}${title} · runbus`;
  else asItWas(page);

  return h(
    "div.shell",
    h("button.skip.button", { onclick: () => document.querySelector("main").focus() }, "Skip to the content"),
    h(
      "aside.sidebar",
      { class: menuOpen && "open", onclick: ({ target }) => void (target.closest("a") && openMenu(false)) },
      h(
        "header",
        brand(),
        link.up ? status("good", "Live") : status("bad", "Offline"),
        button(["Menu", waiting > 0 && h("span.count.accent", number(waiting))], () => openMenu(!menuOpen), {
          key: "menu",
          class: "menu",
          "aria-expanded": String(menuOpen),
        }),
      ),
      h(
        "nav",
        { "aria-label": "Console" },
        item("Overview", [], !place, { key: "o", count: hub.concerns.length, tone: "warn" }),
        item("Inbox", ["inbox"], place === "inbox", { key: "i", count: hub.unread, tone: "accent" }),
        item("Digest", ["digest"], place === "digest", { key: "d" }),
        item("Administration", ["admin"], place === "admin", { key: "a" }),
        h("h2", "Runs", can("send") && small("New run", createRun, { "aria-keyshortcuts": "n" })),
        runs.map((run) =>
          item(run.name, ["runs", run.id], place === "runs" && [run.id, run.name].includes(id), {
            count: concernsOf(run),
            tone: "warn",
          }),
        ),
        !runs.length && h("p.note", "None is open."),
      ),
      h(
        "footer",
        h(
          "div.person",
          avatar(session.me.name),
          h("span", session.me.name, h("small", session.me.scopes.join(", "))),
        ),
        h(
          "div.actions",
          small("Theme", switchTheme),
          small("Keys", showKeys, { "aria-keyshortcuts": "?" }),
          smallAction("Sign out", signOut),
        ),
      ),
    ),
    h(
      "div.page",
      (!link.up || !content) &&
        h(
          "p.banner",
          { role: "alert" },
          "The controller does not answer. This is what it last showed; ",
          content ? "the page keeps trying." : "the page that you asked for opens when it is back.",
        ),
      page,
    ),
  );
}

/** Switches between the system's theme and the other one. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === other ? "" : other;
  localStorage.setItem(THEME, root.dataset.theme);
}

function showKeys() {
  dialog({ title: "Keys", body: facts(KEYS) });
}
