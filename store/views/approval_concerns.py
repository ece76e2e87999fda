"""The concerns about agents that wait for a human's answer."""

from ...rules.refusal import quote
from ...rules.states import GONE
from ..agents import approvals
from ..db.sql import Row, timestamp
from ..roster import member_views, members
from .concern_survey import ConcernKey, Survey

# A runtime's presence can still say `approval` just after its request was settled.
_LAG_SECONDS = 10


def check(survey: Survey) -> None:
    """Add a concern for each open request."""
    for row in approvals.open_rows(survey.db):
        asks = "has a question" if approvals.questions(row) else f"waits for approval of {quote(row['tool'])}"
        key = ConcernKey("approval", row["id"], row["run"], row["agent"])
        survey.add(key, f"{approvals.asker(row)} {asks}.", f"See `runbus approvals {row['id']}`.")


def check_unreported(survey: Survey, member: Row) -> None:
    """Add a concern for an agent that waits at a prompt which it has not reported, as a joined one does."""
    name = member["name"]
    if member["presence"] != "approval" or member["state"] in GONE or approvals.has_open(survey.db, name):
        return
    if (settled := approvals.last_settled(survey.db, name)) and settled > timestamp(-_LAG_SECONDS):
        survey.changes_at(settled, _LAG_SECONDS)
        return
    where = f"`runbus agent terminal {name}`" if member["node"] else "its window"
    survey.add(
        ConcernKey("approval", "", member["run"], name),
        f"{members.known_as(member)} waits for approval.",
        f"Answer it in {where}.",
        hidden=member_views.presence(member) != "approval",
    )
