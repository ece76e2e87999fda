"""init: writing a first team file."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import click

from ....client.operator_clone import commit_of, open_clone
from ....rules.refusal import Refusal, quote_path
from ...ui.command import Command, own_path
from ...ui.output import hint, printed_json, say
from .file import DEFAULT_FILE

_RUNTIMES = ("claude", "codex", "opencode", "gemini")
_REPOSITORY = """\
repo = "."               # each agent gets a checkout and a branch of its own
# check = "make test"    # must pass for work to land; it runs agents' code outside their sandbox
"""
_NO_REPOSITORY = '# repo = "."             # in a git repository, each agent gets a checkout of its own\n'
_FILE = """\
# A runbus team. `runbus up` starts it, and `runbus down` parks it.
run = "{run}"
{repository}# max_cost = 40          # stop at this estimated cost, in USD

[agents.lead]
command = ["{lead}"]
brief = "Split the job into tasks, spawn workers for them, and review the results."
# prompt = "What the team is to do."
may_launch = {{ worker = 3 }}
{others}
[templates.worker]       # what the lead may spawn
command = ["{lead}"]
takes_tasks = true
# nodes = ["gpu1"]       # machines from `runbus node list`; this one by default
# env = ["API_KEY"]      # variables to pass on: names, never values
"""
_OTHER = '\n[agents.{0}]\ncommand = ["{0}"]\ntakes_tasks = true\n'


@click.command(cls=Command)
def init() -> None:
    """Write runbus.toml, a team for the runtimes on PATH and the repository here."""
    path = Path(own_path(DEFAULT_FILE))
    runtimes, repo, why_not = [name for name in _RUNTIMES if shutil.which(name)], None, None
    try:
        commit_of(git := open_clone(str(path.parent)), "HEAD")
        repo = git.work_tree or git.folder
    except Refusal as refusal:
        why_not = None if refusal.code == "not-a-repository" else refusal.message
    run = re.sub(r"[^A-Za-z0-9_.-]+", "-", Path(repo or path.parent).name).strip("_.-")[:80] or "team"
    text = _FILE.format(
        run=run,
        repository=_REPOSITORY if repo else _NO_REPOSITORY,
        lead=(runtimes or _RUNTIMES)[0],
        others="".join(map(_OTHER.format, runtimes[1:])),
    )
    _write_new(path, text)
    if printed_json({"file": str(path), "run": run, "runtimes": runtimes, "repo": repo}):
        return
    say(f"Wrote {DEFAULT_FILE}, for the run {run}", f" on the repository {repo}." if repo else ".")
    if why_not:
        say(f"It names no repository. {why_not}")
    if runtimes:
        say(f"Found on PATH: {', '.join(runtimes)}.")
    else:
        say(f"None of {', '.join(_RUNTIMES)} is on PATH. Install one, or change each `command`.")
    hint("Next: look it over, then `runbus up`.")


def _write_new(path: Path, text: str) -> None:
    where = quote_path(str(path))
    try:
        with path.open("x") as file:
            try:
                file.write(text)
                file.flush()
            except OSError:
                with suppress(OSError):
                    path.unlink()
                raise
    except FileExistsError:
        raise Refusal(
            "exists", f"{where} exists, and was left as it is.", "Start it with `runbus up`."
        ) from None
    except OSError as error:
        raise Refusal("storage", f"{where} cannot be written: {error.strerror}.") from None
