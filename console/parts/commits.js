// Commits, newest first. Each links to what it changes.

import { h } from "../core/dom.js";
import { to } from "../core/route.js";

export const commitLink = (run, { id, subject }) =>
  h(
    "a.commit",
    { href: to(["runs", run, "changes"], { commit: id }) },
    h("code", { title: id }, id.slice(0, 12)),
    h("bdi", subject),
  );

export const commits = (message) =>
  message.commits.length > 0 &&
  h(
    "ul.attachments",
    { "aria-label": "Commits" },
    message.commits.map((each) => h("li", commitLink(message.run_id, each))),
  );
