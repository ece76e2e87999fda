"""Finds what automatic archival has failed at."""

from ...rules.text.phrases import counted
from ..retention import closed_runs
from .concern_survey import ConcernKey, Survey

_AGAIN = "It is tried again by itself."


def check(survey: Survey) -> None:
    # One concern for all the runs, since a folder that cannot be used fails each of them.
    if failed := closed_runs.failed_runs(survey.db):
        first, others = failed[0], f" and {counted(len(failed) - 1, 'other run')}" * (len(failed) > 1)
        cause = f"Automatic archival failed for {first['name']} ({first['id']}){others}."
        survey.add(
            ConcernKey("capacity", "automatic archival"), f"{cause} {first['archive_failure']}", _AGAIN
        )
    for node, failure in closed_runs.failed_nodes(survey.db):
        cause = f"Automatic archival could not clear the node {node}. {failure}"
        survey.add(ConcernKey("archive", f"spools of {node}"), cause, _AGAIN)
