"""Finds the snapshots that failed, or that met damage."""

from ..retention.snapshots import records
from .concern_survey import ConcernKey, Survey


def check(survey: Survey) -> None:
    for scheduled, cause in records.faults(survey.db):
        remedy = "The controller tries again." if scheduled else "Take another with `runbus snapshot`."
        survey.add(ConcernKey("snapshot", "scheduled" if scheduled else "by hand"), cause, remedy)
