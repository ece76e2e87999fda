"""run pull, diff, push, copy and set: a run's repository and the operator's clone."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ....client import Client
from ....rules.roster import OWN_RUN
from ....rules.text.phrases import span
from ....rules.text.wrapper import printable
from ....rules.work.changes import half_done, notes_on
from ....rules.work.code import Branch, ChangeCommands, Repository, pulled_top
from ...ui.command import Command, examples, own_path
from ...ui.durations import check_seconds
from ...ui.output import Paint, Part, facts, hint, printed_json, say, table, wants_json, write
from ...ui.progress import progress

if TYPE_CHECKING:
    from ....client.repositories import PulledRef

_which = click.argument("which", metavar="[RUN]", default=OWN_RUN)
_repo = click.option(
    "--repo", default=os.curdir, type=own_path, metavar="PATH", help="Your clone; this one by default."
)


@click.command(
    cls=Command, epilog=examples("runbus run pull audit", "runbus run pull audit --repo ~/project")
)
@_which
@_repo
def pull(which: str, repo: str) -> None:
    """Fetch a run's branch, each agent's, their uncommitted work and mailed commits into your clone.

    They appear under runbus/RUN/. Your working tree and your own branches stay as they are.
    """
    with progress("Pulling"):
        pulled = Client().pull(which, repo)
    if not printed_json(pulled):
        shown = [it for it in pulled.refs if it.agent or it is pulled.refs[0] or not it.before]
        table(
            ["ref", "commit", "change"],
            ([it.name, it.commit[:12], _change(it)] for it in shown),
            empty="",
        )
        main = pulled.refs[0].name
        if pulled.is_unrelated:
            hint(f"HEAD in {pulled.repo} shares no commit with {main}. For another clone, give --repo.")
        else:
            hint(f"Next: git merge {main}" if pulled.to_merge else f"Your HEAD has all of {main}.")
    if pulled.set_aside:
        cause = f"Your refs under {pulled_top(pulled.run)}/ were of another run or history of that name."
        say(Paint(f"{cause} They are now under {pulled.set_aside}/.", "yellow"), err=True)
    for name, what in pulled.under_way.items():
        say(Paint(half_done(name, what), "yellow"), err=True)
    for name, problem in pulled.missed.items():
        _warn_missed(name, problem)


@click.command(
    cls=Command, epilog=examples("runbus run diff audit", "runbus run diff audit --agent fixer > fix.patch")
)
@_which
@click.option("--agent", metavar="A", help="Only this agent's work, as one patch.")
@click.option("--committed", is_flag=True, help="Leave out work that is not committed.")
def diff(which: str, agent: str | None, committed: bool) -> None:
    """Show what has landed on a run's branch, and each agent's work since its merge base.

    In a pipe or file the bytes are exact, so that `git apply` takes them.
    """
    client = Client()
    found = client.branches(which, agent, fresh=True)
    parts: list[tuple[Branch | None, str]] = []
    if agent is None:
        parts.append((None, f"The run's branch, since {found.repository.base[:12]}"))
    for each in found.agents:
        if each.problem:
            _warn_missed(each.name, each.problem)
        loose = ", with uncommitted changes" if each.saved and not committed else ""
        parts.append((each, f"Not landed by {each.name}{loose}"))
    patches = (
        (it, title, client.diff(found.run, it and it.agent, committed=committed)) for it, title in parts
    )
    if wants_json():
        printed_json(
            [
                {
                    "agent": it and it.agent,
                    "title": title,
                    "patch": patch.decode(errors="replace"),
                    "problem": it and it.problem,
                    "notes": notes_on(found.name, it),
                }
                for it, title, patch in patches
            ]
        )
        return
    for it, title, patch in patches:
        heading = title if patch else f"{title}: {_no_patch(it, committed)}"
        say(Paint(f"# {heading}", "bold"), err=agent is not None or not patch)
        for note in notes_on(found.name, it):
            say(Paint(f"# {note}", "yellow"), err=True)
        if sys.stdout.isatty():
            _show_patch(patch)
        else:
            write(patch, nl=False)


@click.command(cls=Command, epilog=examples("runbus run push audit", "runbus run push audit origin/main"))
@click.argument("which", metavar="RUN")
@click.argument("ref", default="HEAD")
@_repo
@click.option("--no-check", is_flag=True, help="Needed in a run with a check, which does not run on a push.")
def push(which: str, ref: str, repo: str, no_check: bool) -> None:
    """Bring commits of your clone into a run's branch.

    They take their turn among the landings, and are merged if the branch has moved on.
    A conflict changes nothing.
    """
    from ....rules.work.landings import outcome

    with progress("Pushing") as report:
        landing = Client().push(which, repo, ref, unchecked=no_check, progress=report)
    if not printed_json(landing):
        say(outcome(landing) + " It is unchecked." * (no_check and landing.state == "landed"))
    warn_uncommitted(repo)


@click.command(cls=Command, epilog=examples("runbus run copy audit"))
@_which
@_repo
def copy(which: str, repo: str) -> None:
    """Read a run's --copy files from your clone again, for agents launched from now on."""
    if not printed_json(it := Client().copy_again(which, repo)):
        say(f"New checkouts will get the present {', '.join(it.copied)}.")


@click.command(
    "set", cls=Command, epilog=examples('runbus run set audit --check "pytest -q" --check-timeout 1h')
)
@click.argument("which", metavar="RUN")
@click.option("--check", metavar="COMMAND", help="Must pass for each landing. '' removes it.")
@click.option("--check-timeout", metavar="TIME", help="How long a check or a set-up may take.")
@click.option("--setup", metavar="COMMAND", help="Runs in each new checkout. '' removes it.")
def set_commands(which: str, check: str | None, check_timeout: str | None, setup: str | None) -> None:
    """Change a run's check, time limit or set-up command, for later landings and checkouts."""
    if (check, check_timeout, setup) == (None, None, None):
        raise click.UsageError("Give --check, --check-timeout or --setup.")
    wanted = ChangeCommands(check, None if check_timeout is None else check_seconds(check_timeout), setup)
    if not printed_json(it := Client().change_commands(which, wanted)):
        facts(repository_facts(it))


def repository_facts(it: Repository | None) -> dict[str, Part | None]:
    if not it:
        return {}
    head = it.head and it.head[:12] + ("" if it.head == it.base else f", begun at {it.base[:12]}")
    return {
        "repository": it.name,
        "branch": f"at {head}" if head else Paint("the controller cannot read it", "red"),
        "check": f"{it.check} (at most {span(it.check_seconds)})" if it.check else "none",
        "set-up": it.setup,
        "copied in": ", ".join(it.copied),
    }


def warn_uncommitted(repo: str, fate: str = "were not taken", *, besides: Path | None = None) -> None:
    from ....client.operator_clone import open_clone, uncommitted

    if (count := uncommitted(open_clone(repo), besides)) != 0:
        which = (
            f"Uncommitted changes to {count:,} {'path' if count == 1 else 'paths'}"
            if count
            else "Any uncommitted changes"
        )
        say(Paint(f"{which} in {repo} {fate}.", "yellow"), err=True)


def _warn_missed(name: str, problem: str) -> None:
    say(Paint(f"{name} may have newer work than this. {problem}", "yellow"), err=True)


def _no_patch(it: Branch | None, committed: bool) -> str:
    """Say what an empty patch means."""
    if it and (it.problem or not it.has_checkout):
        return "not known"
    if it and it.saved and committed:
        return "only uncommitted changes" + " on its branch" * bool(it.other)
    return "none on its branch" if it and (it.other or it.under_way) else "nothing"


def _change(ref: "PulledRef") -> str:
    return "new" if not ref.before else "none" if ref.before == ref.commit else f"was {ref.before[:12]}"


def _show_patch(patch: bytes) -> None:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    if lines := printable(patch.decode(errors="backslashreplace")).removesuffix("\n"):
        write("\n".join(click.style(line, fg=colours.get(line[:1])) for line in lines.split("\n")))
