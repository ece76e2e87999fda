"""Concerns about stopped work: a failed turn, and mail that waits for an agent that will not read it."""

from peewee import SQL, fn

from ...rules.states import UNREAD
from ...rules.text import turns as wording
from ...rules.text.phrases import counted
from ...rules.text.wrapper import one_line
from ..db.models import Delivery
from ..db.sql import Row, Statement, slot
from ..mail import deliveries
from ..roster import member_views, members
from .concern_survey import ConcernKey, Survey

_MOST_QUOTED = 200
_UNWOKEN = Statement(
    Delivery.select(fn.COUNT(SQL("*"))).where(
        Delivery.recipient == slot("name"),
        ~Delivery.resolved,
        Delivery.state.in_(UNREAD),
        Delivery.wake.is_null(),
    )
)


def check(survey: Survey, member: Row) -> None:
    _check_error(survey, member)
    if member["unresolved"] and member["state"] != "stopping":
        _check_mail(survey, member)


def _check_error(survey: Survey, member: Row) -> None:
    if failed := member_views.error(member):
        cause = f"{members.known_as(member)} has stopped working: its turn failed on {wording.cause(failed)}."
        cause += f" Its runtime said: {one_line(failed.words[:_MOST_QUOTED])}" if failed.words else ""
        remedy = f"Once that is put right, run `runbus agent continue {member['name']}`."
        key = ConcernKey("error", failed.failure or "", member["run"], member["name"])
        survey.add(key, cause, remedy, hidden=bool(member["turn_began"]))


def _check_mail(survey: Survey, member: Row) -> None:
    name, remedy = member["name"], f"See `runbus agent show {member['name']}`."
    if why := member_views.obstacle(member):
        count = deliveries.unread_count(survey.db, name)
    elif member_views.rests(member):
        why, count = member_views.NOT_WOKEN, survey.db.value(_UNWOKEN, name=name)
        remedy = (
            f'To wake it: `runbus send --run {member["run_name"]} --to {name} --direct "Read your inbox."`'
        )
    else:
        return
    if member["state"] == "exited":
        remedy = f"`runbus agent resume {name}` starts it, and `runbus agent stop {name}` cancels its mail."
    if count:
        cause = f"{members.known_as(member)} has {counted(count, 'unread message')}, and {why}."
        hidden = member["node_state"] == "connecting"
        survey.add(ConcernKey("mail", "", member["run"], name), cause, remedy, hidden=hidden)
