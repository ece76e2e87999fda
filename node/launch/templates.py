"""The values of templates' variables: one private file for each run, from which its spawns start."""

import os

from ...rules.link.launches import LaunchRecord
from ...rules.link.templates import KeepTemplates, Values
from ...rules.names import check_name
from ...rules.shapes import encode, parse
from ..disk import exists, make_folder, publish, read, remove, sync
from ..fence import Fence


def keep(fence: Fence, op: KeepTemplates) -> None:
    fence.check()
    path = _path(fence.home, op.run)
    make_folder(folder := os.path.dirname(path))
    if op.values:
        publish(fence.staging, path, encode(op.values))
    else:
        remove(path)
        sync(folder)


def values_for(home: str, record: LaunchRecord) -> Values:
    """Return the values of the template that a launch was spawned from, if the node holds any."""
    if not record.template or not exists(path := _path(home, record.run_id)):
        return Values()
    # Not through `load`, whose refusals quote what they were given.
    return Values(**parse(read(path)).get(record.template, {}))


def _path(home: str, run: str) -> str:
    return f"{home}/templates/{check_name(run, 'the id of a run')}.json"
