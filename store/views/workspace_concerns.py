"""Finds folders in which several live agents work, because they were given one `--workspace`."""

from collections import defaultdict

from ...rules.refusal import quote
from ..agents import launches
from ..db.sql import Row
from ..roster import members
from .concern_survey import ConcernKey, Survey

_MOST_NAMED = 4


def check(survey: Survey, active: list[Row]) -> None:
    folders, named = defaultdict[tuple[str, str], list[Row]](list), set[tuple[str, str]]()
    for member in active:
        if member["record"] and member["state"] != "exited":
            record = launches.record_of(member)
            folders[place := (record.node, record.named_folder or record.workspace)].append(member)
            if record.named_folder:
                named.add(place)
    for (node, folder), sharers in folders.items():
        if len(sharers) > 1 and (node, folder) in named:
            who = ", ".join(members.known_as(each) for each in sharers[:_MOST_NAMED])
            who += f" and {len(sharers) - _MOST_NAMED} more" if sharers[_MOST_NAMED:] else ""
            cause = f"{who} share the workspace {quote(folder)} on {node}, and can undo each other's work."
            remedy = "In a run made with --repo, an agent launched without --workspace has its own checkout."
            survey.add(ConcernKey("workspace", f"{node}:{folder}"), cause, remedy)
