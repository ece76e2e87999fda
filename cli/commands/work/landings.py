"""run landings."""

import click

from ....client import Client
from ....client import landings as api
from ....rules.roster import OWN_RUN
from ....rules.work.landings import Landing
from ...ui.command import LARGEST_ID, Command
from ...ui.message_view import Labels
from ...ui.output import hint, passage, printed_json, say, table
from ...ui.words import relative, shortened, state

_ID = click.IntRange(1, LARGEST_ID)


@click.command(cls=Command)
@click.argument("which", metavar="[RUN]", default=OWN_RUN)
@click.option("--show", type=_ID, metavar="ID", help="Show one, with its files or its check's output.")
@click.option("--cancel", type=_ID, metavar="ID", help="Cancel one that waits or is being checked.")
def landings(which: str, show: int | None, cancel: int | None) -> None:
    """List the requests to land commits on a run's branch."""
    if show and cancel:
        raise click.UsageError("Give only one of --show and --cancel.")
    client = Client()
    run = client.run(which).id
    one = api.cancel(client, run, cancel) if cancel else api.get(client, run, show) if show else None
    found = [one] if one else api.of_run(client, run)
    if printed_json(one or found):
        return
    label = Labels(client, run)
    table(
        ["id", "by", "commit", "asked", "state", "result"],
        (
            [str(it.id), label(it.asker), it.tip[:12], relative(it.asked), state(it.state), _result(it)]
            for it in found
        ),
        empty="Nobody has asked to land anything.",
    )
    if show and one and (details := "\n".join(filter(None, [one.why, *one.files, one.output]))):
        say()
        passage(details)
    elif not one and any(it.why for it in found):
        hint("Add --show ID for a landing's files or output.")


def _result(landing: Landing) -> str:
    if landing.state == "landed":
        return f"now {(landing.commit or '')[:12]}, {'check passed' if landing.checked else 'not checked'}"
    return shortened(landing.why or "", 60)
