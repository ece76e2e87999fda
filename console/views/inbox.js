// The operator's own mail, from every run. Looking at it marks nothing as read.

import { call, session, v1 } from "../core/api.js";
import { leaveEmptyPage, need } from "../core/live.js";
import { route, to } from "../core/route.js";
import { count } from "../core/words.js";
import { empty, heading, pager, tabs } from "../parts/bits.js";
import { BODY_TEXTS } from "../parts/bodies.js";
import { actionButton } from "../parts/dialog.js";
import { message, stack } from "../parts/message.js";

const PAGE = 40;

/** Marks mail read up to a position, so that what the page has not yet shown stays unread. */
async function markThrough(through) {
  const { marked } = await call("POST", v1(["inbox", "read"], { through }));
  return `Marked ${count(marked, "message")} read.`;
}

export function inbox(needHub) {
  const { parts, query } = route();
  const all = parts[1] === "all";
  const [found, [newest]] = need(
    all
      ? v1(["feed"], { recipient: session.me.name, before: query.from, limit: PAGE, formatted: BODY_TEXTS })
      : v1(["inbox"], { after: query.from, limit: PAGE, formatted: BODY_TEXTS }),
    v1(["feed"], { recipient: session.me.name, limit: 1 }),
  );
  leaveEmptyPage("from", found);
  const entries = all ? found : found.map((each) => ({ message: each }));
  const hub = needHub();
  const isOpen = (id) => hub.runs.some((run) => run.id === id && run.state === "open");
  const draw = (entry) =>
    message(entry, {
      open: isOpen(entry.message.run_id),
      withRun: true,
      whole: true,
      unread: all ? undefined : true,
    });
  return [
    heading(
      "Inbox",
      `Mail to ${session.me.name}, from every run`,
      hub.unread > 0 && newest && actionButton("Mark all read", () => markThrough(newest.message.position)),
    ),
    tabs("Inbox", [
      { title: "Unread", href: to(["inbox"]), current: !all, count: hub.unread },
      { title: "All", href: to(["inbox", "all"]), current: all },
    ]),
    entries.length
      ? stack(entries.map(draw))
      : empty(
          all ? "No mail yet" : "Nothing unread",
          `Agents reach you by writing to \`${session.me.name}\`.`,
        ),
    pager("from", entries[PAGE - 1]?.message.position, all ? undefined : ["Back to the oldest", "Newer"]),
  ];
}
