"""approvals, approve, deny: answer what agents' runtimes ask of a human."""

import click

from ....client import Client
from ....rules.work.approvals import Approval, Decided
from ...ui import approval_view
from ...ui.command import Command, examples, maybe_in_run, with_key
from ...ui.output import Paint, say, show, wants_json

_request = click.argument("request", metavar="ID")


@click.command(cls=Command, epilog=examples("runbus approvals", "runbus approvals ask-3f9c01b27e"))
@click.argument("request", metavar="[ID]", required=False)
@maybe_in_run
def approvals(request: str | None, run: str | None) -> None:
    """List the permission prompts and questions that wait for you.

    With ID, show that one, or what has become of it.
    """
    if request is None:
        client = Client()
        show(found := client.approvals(run), _show_requests)
        if not wants_json():
            _show_dialogs(client, run, {it.agent for it in found})
    else:
        show(Client().approval(request, run), lambda it: _show_requests([it]))


@click.command(
    cls=Command,
    surplus="Give a question's answer with --answer.",
    epilog=examples("runbus approve ask-3f9c01b27e", "runbus approve ask-77d0e4a1c5 --answer Postgres"),
)
@_request
@click.option(
    "--answer", "answers", multiple=True, metavar="TEXT", help="For a question; one for each, in order."
)
@maybe_in_run
@with_key
def approve(request: str, answers: tuple[str, ...], run: str | None, key: str | None) -> None:
    """Allow a request once, or answer its questions.

    The exit status is 0 only if the runtime is known to have taken this answer.
    """
    _report(Client().approve(request, run, answers=answers, key=key))


@click.command(
    cls=Command,
    surplus="Give a reason with --reason.",
    epilog=examples('runbus deny ask-3f9c01b27e --reason "Use the staging database."'),
)
@_request
@click.option("--reason", metavar="TEXT", help="Told to the agent, if its runtime can take one.")
@maybe_in_run
@with_key
def deny(request: str, reason: str | None, run: str | None, key: str | None) -> None:
    """Deny a request.

    The exit status is 0 only if the runtime is known to have taken this answer.
    """
    _report(Client().deny(request, run, reason=reason, key=key))


def _show_requests(found: list[Approval]) -> None:
    if not found:
        say("No request waits for an answer.")
    for number, each in enumerate(found):
        if number:
            say()
        for line in approval_view.lines(each):
            say(*line)


def _show_dialogs(client: Client, run: str | None, askers: set[str]) -> None:
    """Name the agents that wait at a prompt which is no request, and so cannot be answered from here."""
    waiting = [it for it in client.concerns() if it.kind == "approval" and it.agent not in askers]
    run_id = client.run(run).id if run and waiting else None
    for it in waiting:
        if run_id in (None, it.run_id):
            say(Paint(f"{it.cause} {it.remedy}", "yellow"))


def _report(decided: Decided) -> None:
    show(decided, lambda it: say(it.message))
    if decided.outcome != "taken":
        raise click.exceptions.Exit(1)
