"""The text of a notification. It holds names and fixed phrases, and a cause only if the target asks."""

from urllib.parse import quote

from ...rules.names import known_as
from ...rules.text.phrases import counted, sentence
from ...rules.text.turns import cause_of
from ...rules.text.wrapper import printable
from ...rules.work.concerns import ConcernKind, Notification, NotifiedConcern
from ...store.db.sql import Row

_MOST_LINES = 5
_LONGEST_CAUSE = 400
# `who` is the agent, or else the run. `subject` is used only where the hub or its owner chose it.
_SUMMARIES: dict[ConcernKind, str] = {
    "approval": "{who} waits for approval",
    "question": "{who} has a question",
    "error": "{who} had a turn fail on {failure}",
    "node": "The node {subject} is not connected",
    "peer": "Mail to {subject} is held up",
    "agent": "{who} is in trouble",
    "restart": "{who} cannot be restarted without you",
    "usage": "The cap of {who} needs a look",
    "mail": "Mail waits for {who}",
    "uncertain": "{who} may not have got its mail",
    "workspace": "Several agents work in one folder",
    "outbox": "{who} has mail held in its outbox",
    "refusal": "{who} had a send refused",
    "grant": "The grant of {who} is {subject}",
    "wakes": "The wakes of {who} are {subject}",
    "capacity": "A disk or a limit is nearly full ({subject})",
    "snapshot": "A snapshot failed or met damage",
    "unsaved": "The work of {who} is not all saved",
    "task": "Task {subject} of {who} has failed",
    "archive": "A finish or an archival is not done",
    "notify": "The notification target {subject} fails",
}
_SPECIAL = {
    ("agent", "exit"): "{who} has exited",
    ("agent", "restarting"): "{who} has exited",
    ("grant", "ended"): "The grant of {who} has ended",
    ("usage", "near"): "{who} is near its cap",
    ("usage", "reached"): "{who} has reached its cap",
    ("usage", "interrupted"): "{who} has not gone on after its cap",
}


def about(rows: list[Row], next_tries: dict[int, str], public_url: str, *, words: bool) -> Notification:
    """Return one notification of these queued concerns, which come most urgent first.

    The body does not repeat the title.
    """
    concerns = [_concern(row, words) for row in rows]
    lines: list[str] = []
    for each in concerns[:_MOST_LINES]:
        said = each.cause or (f"{each.summary}." if len(concerns) > 1 else "")
        if line := f"{said} {next_tries.get(each.id, '')}".strip():
            lines.append(line)
    if len(concerns) > _MOST_LINES:
        lines.append(f"and {len(concerns) - _MOST_LINES:,} more")
    title = concerns[0].summary if len(concerns) == 1 else f"{counted(len(concerns), 'concern')} need you"
    pages = {_page(row) for row in rows}
    url = f"{public_url}/#/{pages.pop() if len(pages) == 1 else ''}"
    return Notification(f"runbus: {title}", "\n".join([*lines, url]), url, concerns)


def for_a_test(public_url: str) -> Notification:
    url = f"{public_url}/#/"
    return Notification("runbus: test", f"Notifications from this hub arrive here.\n{url}", url, [])


def _page(row: Row) -> str:
    """Return the console's page on which a concern is settled. The empty one is the overview."""
    if row["kind"] == "approval" and row["subject"]:
        return f"approvals/{quote(row['subject'], safe='')}"
    return "inbox" if row["kind"] == "question" else ""


def _concern(row: Row, words: bool) -> NotifiedConcern:
    run, agent = row["run_name"], row["agent"]
    who = known_as(agent, row["label"], run) if agent else f"the run {run}" if run else "the hub"
    summary = _SPECIAL.get((row["kind"], row["subject"])) or _SUMMARIES[row["kind"]]
    if row["questions"] not in (None, "[]"):
        summary = _SUMMARIES["question"]
    summary = summary.format(who=who, subject=row["subject"], failure=cause_of(row["subject"]))
    summary = printable(sentence(summary).removesuffix("."))
    cause = printable(" ".join(row["cause"].split())[:_LONGEST_CAUSE]) if words else None
    return NotifiedConcern(row["id"], row["kind"], row["started"], run, agent, summary, cause)
