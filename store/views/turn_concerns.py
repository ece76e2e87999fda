"""Concerns about stopped work: a failed turn, and mail that waits for an agent that will not read it."""

from peewee import SQL, fn

from ...rules.roster import HUB
from ...rules.states import UNREAD
from ...rules.text import turns as wording
from ...rules.text.phrases import counted
from ...rules.text.wrapper import one_line
from ..agents import restarts
from ..db.models import Delivery, Message
from ..db.sql import Row, Statement, slot
from ..mail import deliveries, notices
from ..roster import member_views, members
from .concern_survey import EXPLAINED, ConcernKey, Survey

_MOST_QUOTED = 200
_IS_UNREAD = (Delivery.recipient == slot("name")) & ~Delivery.resolved & Delivery.state.in_(UNREAD)
_UNWOKEN = Statement(Delivery.select(fn.COUNT(SQL("*"))).where(_IS_UNREAD, Delivery.wake.is_null()))
_IS_ASIDE = fn.EXISTS(
    Message.select(Message.id).where(
        Message.id == Delivery.message, Message.sender == HUB, Message.subject.in_(notices.ASIDES)
    )
)
_PRESSING = Delivery.select(Delivery.id).where(_IS_UNREAD, ~_IS_ASIDE).limit(1)
_ANY_PRESSING, _UNWOKEN_PRESSING = Statement(_PRESSING), Statement(_PRESSING.where(Delivery.wake.is_null()))


def check(survey: Survey, member: Row) -> None:
    _check_error(survey, member)
    if member["unresolved"] and member["state"] != "stopping" and not member["parking"]:
        _check_mail(survey, member)


def _check_error(survey: Survey, member: Row) -> None:
    if failed := member_views.error(member):
        cause = f"{members.known_as(member)} has stopped working: its turn failed on {wording.cause(failed)}."
        cause += f" Its runtime said: {one_line(failed.words[:_MOST_QUOTED])}" if failed.words else ""
        remedy = f"Once that is put right, run `runbus agent continue {member['name']}`."
        if not member["halted"]:
            remedy = "It was told to continue."
        remedy = restarts.announcement(survey.db, member["name"]) or remedy
        key = ConcernKey("error", failed.failure or "", member["run"], member["name"])
        survey.add(key, cause, remedy, hidden=bool(member["turn_began"]))


def _check_mail(survey: Survey, member: Row) -> None:
    name, remedy = member["name"], f"See `runbus agent show {member['name']}`."
    if why := member_views.obstacle(member):
        count, pressing = deliveries.unread_count(survey.db, name), _ANY_PRESSING
    elif member_views.rests(member):
        why, count, pressing = member_views.NOT_WOKEN, survey.db.value(_UNWOKEN, name=name), _UNWOKEN_PRESSING
        remedy = (
            f'To wake it: `runbus send --run {member["run_name"]} --to {name} --direct "Read your inbox."`'
        )
    else:
        return
    if member["state"] == "exited":
        remedy = f"`runbus agent resume {name}` starts it, and `runbus agent stop {name}` cancels its mail."
        remedy = restarts.announcement(survey.db, name) or remedy
    if count and survey.db.value(pressing, name=name):
        cause = f"{members.known_as(member)} has {counted(count, 'unread message')}, and {why}."
        hidden = member["node_state"] == "connecting"
        subject = EXPLAINED if _has_own_concern(member) else ""
        survey.add(ConcernKey("mail", subject, member["run"], name), cause, remedy, hidden=hidden)


def _has_own_concern(member: Row) -> bool:
    """Whether a concern about the agent or its node already tells what keeps its mail waiting."""
    is_cut_off = member["node_state"] not in (None, "connected")
    return bool(member_views.error(member) or member["detail"] or member["exit_code"] or is_cut_off)
