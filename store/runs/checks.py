"""Changing a run's check, its time limit and its set-up command."""

import json

from ...rules.authority import Caller
from ...rules.refusal import Refusal
from ...rules.states import RECEIVING
from ...rules.text.wrapper import one_line
from ...rules.work.code import ChangeCommands, Repository, check_commands
from ..db import audit, models
from ..db.sql import Statement, Transaction, slot, slots
from ..mail import notices
from ..roster import gaps, members
from . import landings, repositories, runs

_ROW = models.Repository
_SET = Statement(
    _ROW.update(**slots("check_command", "check_seconds", "setup")).where(_ROW.run == slot("run"))
)


def change(tx: Transaction, caller: Caller, run: str, wanted: ChangeCommands) -> Repository:
    """Change them for later landings and checkouts. Joined agents are told, since they run the commands."""
    runs.check_open(found := runs.find(tx, caller, run, to_change=True))
    old, run = repositories.require(tx, found), found["id"]
    check = old.check if wanted.check is None else wanted.check or None
    setup = old.setup if wanted.setup is None else wanted.setup or None
    seconds = old.check_seconds if wanted.check_seconds is None else wanted.check_seconds
    check_commands(check, seconds, setup)
    if (check, seconds, setup) == (old.check, old.check_seconds, old.setup):
        return old
    if waiting := landings.queue(tx, run):
        cause = f"Nothing was changed, since landing {waiting[0]['id']} is open under the present settings."
        remedy = f"Wait, or run `runbus run landings {found['name']} --cancel {waiting[0]['id']}`."
        raise Refusal("busy", cause, remedy)
    tx.change(_SET, run=run, check_command=check, check_seconds=seconds, setup=setup)
    if check != old.check:
        gaps.fill(tx, f"check {run}")
    audit.record(tx, caller, "run.set", run, json.dumps({"check": check, "seconds": seconds, "setup": setup}))
    if check and (check, setup) != (old.check, old.setup):
        commands = one_line([each[:500] for each in (setup, check) if each])
        text = f"Landing now first runs these of the operator's on your machine: {commands}."
        for member in members.rows_of_run(tx, run):
            if member["kind"] == "joined" and member["state"] in RECEIVING:
                notices.send(tx, run, member["name"], notices.NEW_CHECK, text)
    return repositories.require(tx, found)
