"""Finds the checkouts whose work could not be saved."""

from ..runs import saves
from .concern_survey import ConcernKey, Survey


def check(survey: Survey) -> None:
    for row in saves.behind(survey.db):
        is_held_up = row["trouble"] or row["node_state"] not in ("connected", "connecting")
        if is_held_up and not row["write_off"] and (cause := saves.why_unsaved(survey.db, row)):
            survey.add(ConcernKey("unsaved", "", row["run"], row["agent"]), cause, saves.way_out(row))
