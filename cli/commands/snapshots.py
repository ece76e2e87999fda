"""snapshot."""

import click

from ...client import Client
from ...rules.work.attachments import in_units
from ..ui.command import Command, examples, to_new_folder, with_skip_damaged
from ..ui.output import complain, printed_json, say
from ..ui.progress import progress
from ..ui.words import counted


@click.command(cls=Command, epilog=examples("runbus snapshot --output /mnt/backups/monday"))
@to_new_folder
@with_skip_damaged
def snapshot(output: str, skip_damaged: bool) -> None:
    """Copy the whole hub while it works, without its secrets.

    `runbus restore` makes a hub from it. For a schedule, set `folder` under [snapshots] in config.toml.
    """
    with progress("Taking a snapshot"):
        made = Client().snapshot(output, skip_damaged=skip_damaged)
    if printed_json(made):
        return
    size = counted(made.messages, "message")
    shared = f", of which {in_units(made.shared)} are shared with an earlier one" if made.shared else ""
    say(f"Took a snapshot of {size} in {made.path}: {in_units(made.size)}{shared}.")
    for name in made.left_out:
        complain(f"{name} is damaged on the hub, and was left out.")
    for path in made.damaged_earlier:
        complain(f"{path}, of an earlier snapshot, is damaged. The new one does not share it.")
