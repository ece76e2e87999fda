// The commits of a message, newest first.

import { h } from "../core/dom.js";

export const commits = (message) =>
  message.commits.length > 0 &&
  h(
    "ul.attachments",
    { "aria-label": "Commits" },
    message.commits.map(({ id, subject }) => h("li", h("code", { title: id }, id.slice(0, 12)), h("bdi", subject))),
  );
