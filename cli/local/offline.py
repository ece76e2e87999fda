"""bus-export, bus-import, bus-verify, backup and restore, which work on files and not through the API."""

from collections.abc import Iterator
from pathlib import Path

import click

from ...rules.retention import Bundle
from ..ui.command import Command, examples, in_run, own_path, own_state, to_new_folder, with_skip_damaged
from ..ui.output import Paint, passage, printed_json, say, show
from ..ui.progress import progress
from ..ui.words import counted


@click.command("bus-export", cls=Command, epilog=examples("runbus bus-export --run audit --output audit-1"))
@in_run
@to_new_folder
@with_skip_damaged
def bus_export(run: str, output: str, skip_damaged: bool) -> None:
    """Write a run to a folder of JSONL files and attachments, with their hashes.

    The controller must be stopped. `runbus log --jsonl` prints the same messages while it runs.
    """
    state = Path(own_state())
    from ...server import offline

    with progress("Exporting") as report:
        bundle = offline.export_run(state, run, Path(output), report, skip_damaged=skip_damaged)
    show(bundle, lambda it: say(f"Exported {_size(it)} of the run {it.id} to {it.path}."))


@click.command("bus-import", cls=Command, epilog=examples("runbus bus-import --input audit-1/messages.jsonl"))
@click.option("--input", "source", required=True, type=own_path, metavar="FILE", help="One envelope a line.")
@click.option("--keep-extra-fields", is_flag=True, help="Keep unknown body fields instead of refusing them.")
def bus_import(source: str, keep_extra_fields: bool) -> None:
    """Store a JSONL file as a closed run, which delivers nothing.

    The controller must be stopped. If any line is refused, nothing is stored.
    """
    state = Path(own_state())
    from ...server import offline
    from ...transport.http.settings import read_settings

    limits = read_settings(state).limits
    with progress("Importing") as report:
        run = offline.import_run(
            state, Path(source), limits, keep_extra_fields=keep_extra_fields, progress=report
        )
    if not printed_json(run):
        what = f"{'Imported' if run.new else 'The hub already has these'} {counted(run.messages, 'message')}"
        say(f"{what} as the closed run ", Paint(run.name, "bold"), f" ({run.id}).")


@click.command("bus-verify", cls=Command)
@click.argument("folder", type=own_path, metavar="DIR")
def bus_verify(folder: str) -> None:
    """Check an export, archive, backup or snapshot against its hashes.

    It needs no hub.
    """
    from ...store.retention import bundles

    with progress("Verifying"):
        bundle = bundles.verify(Path(folder))
    show(bundle, lambda it: say(f"The {it.kind} in {it.path} is intact: {len(it.files)} files, {_size(it)}."))


@click.command(cls=Command)
@to_new_folder
@with_skip_damaged
def backup(output: str, skip_damaged: bool) -> None:
    """Copy the whole hub, without its tokens.

    The controller must be stopped, and so must every launched agent. `runbus snapshot` copies a working hub.
    """
    state = Path(own_state())
    from ...server import offline

    with progress("Backing up") as report:
        bundle = offline.back_up(state, Path(output), report, skip_damaged=skip_damaged)
    show(bundle, lambda it: say(f"Backed up the hub, with {_size(it)}, to {it.path}."))


@click.command(cls=Command, epilog=examples("RUNBUS_STATE_DIR=~/hub2 runbus restore --input monday"))
@click.option("--input", "source", required=True, type=own_path, metavar="DIR", help="A backup or snapshot.")
def restore(source: str) -> None:
    """Make a hub from a backup or a snapshot, in a state folder that has none."""
    state = Path(own_state())
    from ...server import offline

    with progress("Restoring"):
        bundle = offline.restore(state, Path(source))
    if not printed_json(bundle):
        say(f"Restored the hub, with {_size(bundle)}, in {state}.")
        say("Next:")
        for number, step in enumerate(_next_steps(bundle), 1):
            passage(f"{number}. {step}", indent="  ")


def _next_steps(bundle: Bundle) -> Iterator[str]:
    if bundle.kind == "snapshot":
        yield "Stop the former controller, if it still runs. Then run `runbus start`."
        yield "For each node in `runbus node list`, run `runbus node adopt NAME --confirm`."
    else:
        yield "Run `runbus start`."
    yield "No old token works. Make new ones: see `runbus token create --help`."
    yield "Each joined agent returns through `runbus agent rekey AGENT`."
    yield "If needed, repeat `runbus notify add URL`, `runbus run copy RUN` and `runbus federation enable`."


def _size(bundle: Bundle) -> str:
    skipped = f" (without {counted(len(bundle.left_out), 'damaged file')})" if bundle.left_out else ""
    return counted(bundle.messages, "message") + skipped
