"""run finish, bus-archive, archive-history and node archives pull."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from ...client import Client
from ...rules.refusal import Refusal
from ...rules.retention import Archive, Finished, FinishPlan
from ..ui.agent_view import known_as
from ..ui.command import Command, Group, examples, own_path, with_skip_damaged
from ..ui.confirm import ask, with_confirm
from ..ui.durations import since_time
from ..ui.output import Paint, complain, passage, printed_json, say, show, wants_json
from ..ui.progress import progress
from ..ui.words import counted

_STAGES = {
    "exporting": "writing the export",
    "retaining": "verifying the spools on their nodes",
    "deleting": "deleting the rows",
}


@click.command(
    cls=Command,
    epilog=examples(
        "runbus run finish audit",
        "runbus run finish general --confirm --successor general --archive ~/archives/general-may",
    ),
)
@click.argument("which", metavar="RUN")
@with_confirm
@click.option("--archive", type=own_path, metavar="DIR", help="Then archive the run to this new folder.")
@click.option("--successor", metavar="NAME", help="Open this run, and move the joined agents to it.")
@click.option(
    "--cancel-unread", is_flag=True, help="With --successor: cancel the joined agents' unread mail."
)
def finish(which: str, confirm: bool, **how: Any) -> None:
    """Stop a run's agents, cancel its unread mail, and close it.

    It shows what it will do, and asks. If it is interrupted, the same command resumes.
    """
    client = Client()
    while True:
        plan = client.plan_finish(which, **how)
        which = plan.id  # the name may pass to another run while the question is open
        if not (confirm and wants_json()):
            _show_plan(plan, how["successor"], how["archive"])
        if not confirm:
            if plan.blocked:  # with --confirm, the hub's refusal lists them
                say(Paint("It cannot begin until you clear:", "yellow"), err=True)
                passage("\n".join(plan.blocked), indent="  ", err=True)
                raise Refusal(
                    "run-busy", "Nothing was changed.", "Clear what is in the way, and run this again."
                )
            ask("Finish it?")
        try:
            with progress("Finishing", _stage_of(plan.id)):
                done = client.finish(plan.id, confirmation=None if confirm else plan.confirmation, **how)
            return show(done, _show_finished)
        except Refusal as refusal:
            if refusal.code != "unconfirmed":
                raise
            complain(refusal.message)


@click.command(
    "bus-archive",
    cls=Command,
    epilog=examples(
        "runbus bus-archive --run audit --output audit-1 --confirm",
        "runbus bus-archive --closed --older-than 14d --output ~/archives --confirm",
    ),
)
@click.option("--run", metavar="RUN", help="The run's name or id.")
@click.option("--closed", is_flag=True, help="Every closed run, each to a folder of its own in DIR.")
@click.option("--older-than", metavar="AGE", help="With --closed: only those closed this long, such as 14d.")
@click.option(
    "--output", required=True, type=own_path, metavar="DIR", help="A new folder; with --closed, any folder."
)
@with_confirm
@with_skip_damaged
def bus_archive(
    run: str | None, closed: bool, older_than: str | None, output: str, confirm: bool, skip_damaged: bool
) -> None:
    """Move finished runs out of the hub, into verified folders.

    Rows are deleted only once the folder and every spool are verified. If it is interrupted, the same
    command resumes. With --closed it goes on past a run that is refused, and then exits 1.
    """
    if closed == (run is not None):
        raise click.UsageError("Give either --run or --closed.")
    if run is None:
        _archive_closed(since_time(older_than, "--older-than"), output, confirm, skip_damaged)
        return
    if older_than is not None:
        raise click.UsageError("--older-than needs --closed.")
    if not confirm:
        say(f"This writes {run} to {output}, and then deletes it from the hub.", err=True)
        ask("Archive it?")
    with progress("Archiving", _stage_of(run)):
        done = Client().archive(run, output, skip_damaged=skip_damaged)
    show(done, _show_archive)


def _archive_closed(before: str | None, output: str, confirm: bool, skip_damaged: bool) -> None:
    client = Client()
    if not confirm:
        now = datetime.now(UTC).isoformat()
        before = min(before or now, now)  # so that the yes covers no run that closes while it is asked
        closed = client.runs(state="closed", before=before)
        say(
            f"This writes {counted(len(closed), 'closed run')} to {output}, and deletes each from the hub.",
            err=True,
        )
        for each in closed:
            say(f"  - {each.name} ({each.id})", err=True)
        ask("Archive them?")
    with progress("Archiving", _stage_of(None)):
        outcome = client.archive_closed(output, before=before, skip_damaged=skip_damaged)
    if not printed_json(outcome):
        for each in outcome.archived:
            _show_archive(each)
        for each in outcome.refused:
            complain(f"The run {each.name} ({each.id}) is not archived. {each.message}")
        rest = f", and {len(outcome.refused):,} refused" if outcome.refused else ""
        say(f"{counted(len(outcome.archived), 'run')} archived{rest}.")
    if outcome.refused:
        raise click.exceptions.Exit(1)


@click.command("archive-history", cls=Command)
def archive_history() -> None:
    """Retire the terminals and logs of archived agents, on every node.

    It exits 1 if it retired nothing and refused something.
    """
    with progress("Retiring"):
        outcome = Client().archive_history()
    if not printed_json(outcome):
        say(f"Retired the history of {counted(len(outcome.retired), 'agent')}.")
        for reason in outcome.refused:
            complain(reason)
    if outcome.refused and not outcome.retired:
        raise click.exceptions.Exit(1)


@click.group(cls=Group)
def archives() -> None:
    """Look after the spools that archived runs left on a node."""


@archives.command(epilog=examples("runbus node archives pull gpu1 --output ~/archives/spools"))
@click.argument("name", metavar="NODE")
@click.option(
    "--output", required=True, type=own_path, metavar="DIR", help="Where the tar files go. It may exist."
)
def pull(name: str, output: str) -> None:
    """Copy a node's archived spools here, verify them, and free them there."""
    with progress("Pulling"):
        pulled = Client().pull_archives(name, output)
    if not printed_json(pulled):
        say(f"Pulled and freed {counted(len(pulled.files), 'spool')}.")
        for file in pulled.files:
            passage(file, indent="  ")


def _stage_of(run: str | None) -> Callable[[], str]:
    watcher = Client()

    def stage() -> str:
        begun = [it for it in watcher.archives() if it.step in _STAGES and run in (None, it.id, it.name)]
        return "".join(f"{it.name}: " * (run is None) + _STAGES[it.step] for it in begun[-1:])

    return stage


def _show_plan(plan: FinishPlan, successor: str | None, archive: str | None) -> None:
    steps = [f"stop {known_as(agent)} on {agent.node}" for agent in plan.stop]
    steps += [
        f"move {known_as(agent)} to the new run" if successor else f"remove {known_as(agent)}"
        for agent in plan.remove
    ]
    called = {agent.name: known_as(agent) for agent in (*plan.stop, *plan.remove)}
    steps += [
        f"cancel {counted(count, 'unread message')} to {called.get(name, name)}"
        for name, count in plan.cancel.items()
    ]
    if plan.open:
        steps += ["cancel and list what the agents send as they stop"] if plan.stop else []
        steps += [f"leave {counted(plan.open_tasks, 'task')} undone"] if plan.open_tasks else []
        steps.append("close the run for good" + (f", and open a new one, {successor}" if successor else ""))
    if archive:
        steps.append(f"archive it to {archive}, and delete it from the hub")
    say("Finishing ", Paint(plan.name, "bold"), f" ({plan.id}) will:", err=True)
    for step in steps or ["change nothing: it is closed"]:
        say(f"  - {step}", err=True)


def _show_finished(it: Finished) -> None:
    if it.archive:
        _show_archive(it.archive)
    else:
        say("Run ", Paint(it.name, "bold"), f" ({it.id}) is closed.")
    if it.successor:
        say("Its successor ", Paint(it.successor.name, "bold"), f" ({it.successor.id}) is open.")
    if it.late:
        where = f"{it.archive.output}/messages.jsonl" if it.archive else f"`runbus log --run {it.id}`"
        say(Paint(f"This mail came during the finish, and was cancelled unread. It is in {where}:", "yellow"))
        passage("\n".join(f"{id} to {', '.join(to)}" for id, to in it.late.items()), indent="  ")
    if it.refused:
        say(Paint("The hub refused mail that these agents sent as they stopped:", "yellow"))
        passage("\n".join(it.refused), indent="  ")


def _show_archive(it: Archive) -> None:
    contents = f"{counted(it.messages, 'message')}, and {counted(it.spools, 'spool')} retained on nodes"
    say("Run ", Paint(it.name, "bold"), f" ({it.id}) is archived in {it.output}: {contents}.")
