"""run create, list, show, wakes, cap and close."""

import click

from ...client import Client
from ...rules.records import Run
from ...rules.roster import OWN_RUN
from ...rules.wakes import DEFAULT_BUDGET, MAX_REFILL
from ...rules.work.usage import ChangeCaps, check_caps, raise_caps
from ..ui.agent_view import show_agents
from ..ui.command import Group, examples, own_path
from ..ui.durations import check_seconds, since_time
from ..ui.output import Paint, Part, facts, hint, printed_json, say, show, table, wants_json
from ..ui.progress import progress
from ..ui.usage_view import show_totals
from ..ui.words import relative, state, tally
from .archival import finish
from .work import repositories
from .work.landings import landings
from .work.repositories import repository_facts, warn_uncommitted

_which = click.argument("which", metavar="[RUN]", default=OWN_RUN)
_max_tokens = click.option(
    "--max-tokens", type=int, metavar="N", help="Stop the work at this many tokens, cached ones included."
)
_max_cost = click.option(
    "--max-cost", type=float, metavar="USD", help="Stop the work at this estimated cost."
)


@click.group(cls=Group)
def run() -> None:
    """Create, inspect and close runs, which hold agents and their mail."""


@run.command()
@click.argument("name")
@click.option("--wake", is_flag=True, help="Agents' mail wakes its recipients, within the run's wake budget.")
@_max_tokens
@_max_cost
@click.option("--repo", type=own_path, metavar="PATH", help="Give the run this git repository's commits.")
@click.option("--base", metavar="REF", help="Where the run's branch starts; HEAD by default.")
@click.option("--check", metavar="COMMAND", help="Must pass for each landing. It runs outside any sandbox.")
@click.option("--check-timeout", metavar="TIME", help="How long a check may take; 30m by default.")
@click.option("--setup", metavar="COMMAND", help="Runs in each new checkout, before its agent starts.")
@click.option(
    "--copy",
    multiple=True,
    metavar="FILE",
    help="An ignored file, from the repository's top, for each checkout.",
)
def create(
    name: str,
    wake: bool,
    max_tokens: int | None,
    max_cost: float | None,
    repo: str | None,
    base: str | None,
    check: str | None,
    check_timeout: str | None,
    setup: str | None,
    copy: tuple[str, ...],
) -> None:
    """Open a run. With --repo, each agent gets a checkout and a branch of its own."""
    check_caps(max_tokens, max_cost)
    if repo is None and (base, check, setup, *copy) != (None, None, None):
        raise click.UsageError("--base, --check, --setup and --copy need --repo.")
    if check_timeout is not None and check is None:
        raise click.UsageError("--check-timeout needs --check.")
    with progress("Uploading", wanted=repo is not None) as report:
        created = Client().create_run(
            name,
            wake=wake,
            max_tokens=max_tokens,
            max_cost=max_cost,
            repo=repo,
            base="HEAD" if base is None else base,
            check=check,
            check_seconds=check_seconds(check_timeout),
            setup=setup,
            copy=copy,
            progress=report,
        )
    if not printed_json(created):
        _headline(created)
        if rows := repository_facts(created.repository) | (_wakes(created) if wake else {}):
            facts(rows)
        if max_tokens or max_cost:
            show_totals(created)
        if check:
            say("The check runs agents' code on their nodes, outside their runtime's sandbox.")
    if repo:
        warn_uncommitted(repo)
    if not wants_json():
        hint(f"Next: runbus launch --run {created.name} --label LABEL -- COMMAND")


@run.command("list", epilog=examples("runbus run list --state closed --older-than 14d --name 'nightly-*'"))
@click.option("--state", "wanted", type=click.Choice(["open", "closed"]), help="Only runs in this state.")
@click.option("--name", metavar="PATTERN", help="Only runs of this name, in which * and ? are wildcards.")
@click.option("--older-than", metavar="AGE", help="Only runs older than this, such as 14d.")
@click.option("--newer-than", metavar="AGE", help="Only runs newer than this.")
def list_runs(wanted: str | None, name: str | None, older_than: str | None, newer_than: str | None) -> None:
    """List runs, open and closed.

    A closed run's age counts from when it closed.
    """
    before, since = since_time(older_than, "--older-than"), since_time(newer_than, "--newer-than")
    runs = Client().runs(state=wanted, name=name, before=before, since=since)
    any_closed = any(it.closed for it in runs)
    rows = (
        [
            *(it.name, it.id, state(it.state), relative(it.created)),
            *[relative(it.closed) if it.closed else ""] * any_closed,
            *(f"{it.messages:,}", tally(it.deliveries)),
        ]
        for it in runs
    )
    if not printed_json(runs):
        headings = ["run", "id", "state", "created", *["closed"] * any_closed, "messages", "deliveries"]
        none = "No runs. Open one with `runbus run create NAME`."
        table(headings, rows, empty="No run fits." if wanted or name or before or since else none)


@run.command("show")
@_which
def show_run(which: str) -> None:
    """Show a run's agents, and how far its mail has got."""
    client = Client()
    it = client.run(which)
    if not printed_json(it):
        _headline(it)
        facts(
            {
                "created": relative(it.created),
                "messages": f"{it.messages:,}",
                "deliveries": tally(it.deliveries),
                **repository_facts(it.repository),
                **_wakes(it),
            }
        )
        if it.usage.tokens or it.usage.max_tokens or it.usage.max_cost:
            say()
            show_totals(it)
        say()
        show_agents(client.agents(it.id), it.name)


@run.command(
    epilog=examples(
        "runbus run wakes general --on", "runbus run wakes --add 50", "runbus run wakes audit --pause"
    )
)
@_which
@click.option("--on", is_flag=True, help="Agents' mail wakes its recipients, as in a run made with --wake.")
@click.option("--off", is_flag=True, help="Only agents launched with --may-wake can wake others.")
@click.option("--add", type=click.IntRange(1, MAX_REFILL), metavar="N", help="Allow agents N more wakes.")
@click.option("--pause", is_flag=True, help="Hold every wake. Mail is still stored and readable.")
@click.option("--resume", is_flag=True, help="End the pause.")
def wakes(which: str, on: bool, off: bool, add: int | None, pause: bool, resume: bool) -> None:
    """Switch a run's waking on or off, show or refill its budget, or pause it."""
    if on and off:
        raise click.UsageError("Give --on or --off, not both.")
    if pause and resume:
        raise click.UsageError("Give --pause or --resume, not both.")
    client, paused, by_default = Client(), pause if pause or resume else None, on if on or off else None
    if add or pause or resume or on or off:
        it = client.change_wakes(which, add=add or 0, paused=paused, by_default=by_default)
    else:
        it = client.run(which)
    if not printed_json(it):
        _headline(it)
        facts(_wakes(it))


@run.command(epilog=examples("runbus run cap audit --max-cost 60", "runbus run cap audit --remove"))
@_which
@_max_tokens
@_max_cost
@click.option("--remove", is_flag=True, help="Remove the caps, except one that is given here.")
def cap(which: str, max_tokens: int | None, max_cost: float | None, remove: bool) -> None:
    """Show, set or remove the caps on a run's tokens and estimated cost.

    At a cap, turns are interrupted and wakes are held. Once it is raised, those agents are told to go on.
    """
    check_caps(max_tokens, max_cost)
    client, request = Client(), ChangeCaps(max_tokens, max_cost, remove)
    it = client.run(which) if request == ChangeCaps() else client.change_caps(which, request)
    if not printed_json(it):
        _headline(it)
        show_totals(it)


@run.command()
@click.argument("which", metavar="RUN")
def close(which: str) -> None:
    """Close a run for good.

    Its agents must be stopped and its deliveries resolved; a refusal lists what is in the way.
    """
    show(Client().close_run(which), _headline)


for _command in (
    finish,
    repositories.pull,
    repositories.diff,
    repositories.push,
    repositories.copy,
    repositories.set_commands,
    landings,
):
    run.add_command(_command)


def _headline(it: Run) -> None:
    say("Run ", Paint(it.name, "bold"), f" ({it.id}) is ", state(it.state), ".")


def _wakes(it: Run) -> dict[str, Part | None]:
    allowance = it.wakes
    flag = "--resume" if allowance.paused else f"--add {DEFAULT_BUDGET}"
    why = f"{'paused ' if allowance.paused else ''}until `runbus run wakes {it.name} {flag}`"
    if at_cap := it.usage.capped and it.state == "open":
        cap = f"at the run's cap until `{raise_caps(it.name, it.usage)}`"
        why = f"{why}, and {cap}" if allowance.paused else cap
    return {
        "who may wake": "every agent, by default" if allowance.by_default else "agents with --may-wake",
        "wake budget": f"{allowance.budget:,} left",
        "wakes held": Paint(f"{allowance.held:,}, {why}", "yellow")
        if allowance.held or allowance.paused or at_cap
        else None,
    }
