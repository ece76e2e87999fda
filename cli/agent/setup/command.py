"""`runbus-agent setup`: adds the MCP server and the notice hooks to a runtime's settings, or removes them."""

import json
import os
import shlex
import stat
import subprocess
import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple, Optional

from ....agent.caller import LocalCaller
from ....agent.identity.identity import folder, own_folder
from ....agent.verbs import Output
from ....node.disk import make_folder, publish, remove
from ....rules.refusal import Refusal
from ....rules.text.wrapper import printable
from .runtimes import RUNTIMES, claude
from .settings_plan import SettingsPlan, read_text, refusing_errors

_COMMAND_SECONDS = 60


class _Snapshot(NamedTuple):
    """A file's text before and after setup. `after` is empty once `before` is out of date."""

    before: Optional[str]
    after: Optional[str]


def setup(caller: LocalCaller, name: str, wake: bool, undo: bool, dry_run: bool) -> Output:
    """Add runbus to the settings of the runtime `name`, or undo that. Every change is made, or none."""
    if caller.spool:
        raise Refusal("forbidden", "A launched agent needs no setup.", "Its launch gave it the tools.")
    if wake and name != "claude":
        remedy = f"Leave out --wake, or start {name} with `runbus launch`."
        raise Refusal("usage", "Of the windows that join, only Claude Code's can be woken.", remedy)
    program, record = os.path.abspath(sys.argv[0]), f"{folder()}/setup/{name}.json"
    runtime = claude(program, wake=True) if wake else RUNTIMES[name](program)
    with refusing_errors(record):
        snapshots = {path: _Snapshot(*pair) for path, pair in json.loads(read_text(record) or "{}").items()}
    # A runtime may take a hook's failure as a veto, and the program may be uninstalled one day.
    hook = f"{shlex.quote(program)} notice --format {name} || true"
    plan = SettingsPlan(runtime)
    if undo:
        _plan_undo(plan, snapshots)
    else:
        plan.add_server()
        plan.set_hooks(hook)
        plan.set_permission(wanted=True)
        plan.set_plugin(wanted=True)
    paths = list(dict.fromkeys([*plan.files, *[runtime.servers.path] * bool(plan.commands)]))
    for path in paths:
        _check_writable(path)
    if not dry_run:
        found = {path: read_text(path) for path in paths}
        with _all_or_nothing(found):
            _apply(plan)
            if undo:
                remove(record)
            elif found:
                _save_snapshots(record, snapshots, found)
    if not plan.changes:
        ending = f"Nothing to change: {name} is {'not' if undo else 'already'} set up."
    elif dry_run:
        ending = "Nothing was changed. Without --dry-run, it makes these changes."
    elif undo:
        ending = f"{name} no longer has runbus."
    else:
        ending = (
            f"New {name} sessions have the runbus tools; tell one to join. To take this back, add --undo."
        )
        ending += f" {runtime.advice}" * bool(runtime.advice)
    document = {"runtime": name, "changes": plan.changes, "applied": not dry_run}
    return Output(document, printable("\n".join([*plan.changes, ending])))


def _plan_undo(plan: SettingsPlan, snapshots: dict[str, _Snapshot]) -> None:
    """Plan to restore each file that is unchanged since setup, and to remove only our entries from others."""
    for path, (before, after) in snapshots.items():
        if after and read_text(path) == after:
            plan.files[path] = before
            plan.changes.append(f"{path}: {'delete it' if before is None else 'restore it as it was'}")

    def needs_editing(path: str) -> bool:
        return path not in restored and (path in snapshots or not snapshots)

    runtime, restored = plan.runtime, set(plan.files)
    if needs_editing(runtime.servers.path):
        plan.remove_server()
    if runtime.hooks and needs_editing(runtime.hooks.path):
        plan.set_hooks(None)
        plan.set_permission(wanted=False)
    if runtime.plugin and needs_editing(runtime.plugin[0]):
        plan.set_plugin(wanted=False)


def _save_snapshots(record: str, snapshots: dict[str, _Snapshot], found: dict[str, Optional[str]]) -> None:
    for path, before in found.items():
        first = snapshots.get(path, _Snapshot(before, before))
        snapshots[path] = _Snapshot(first.before, read_text(path) if first.after == before else "")
    with refusing_errors(record):
        own_folder()
        make_folder(os.path.dirname(record))
        publish(os.path.dirname(record), record, json.dumps(snapshots).encode())


def _apply(plan: SettingsPlan) -> None:
    for path, text in plan.files.items():
        _write(path, text)
    for command in plan.commands:
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_COMMAND_SECONDS
            )
            problem = done.returncode and ((done.stderr + done.stdout).decode(errors="replace")[-500:] or "?")
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        if problem:
            cause = f"`{shlex.join(command)}` failed: {problem.strip()}"
            raise Refusal("runtime-failed", cause, "Every file is as it was.")


@contextmanager
def _all_or_nothing(found: dict[str, Optional[str]]) -> Generator[None, None, None]:
    try:
        yield
    except BaseException:
        for path, text in found.items():
            if read_text(path) != text:
                _write(path, text)
        raise


def _check_writable(path: str) -> None:
    if os.path.exists(path) and not os.stat(path).st_mode & stat.S_IWUSR:
        remedy = "If a tool generates it, add the entries there; docs/agents.md lists them."
        raise Refusal("bad-settings", f"{path} is read-only.", remedy)


def _write(path: str, text: Optional[str]) -> None:
    """Replace a file's text, or delete it for None. A symlink stays a symlink, and a file keeps its mode."""
    real = os.path.realpath(path)
    with refusing_errors(path):
        if text is None:
            remove(path)
            return
        mode = stat.S_IMODE(os.stat(real).st_mode) if os.path.exists(real) else 0o600
        make_folder(os.path.dirname(real))
        publish(os.path.dirname(real), real, text.encode())
        os.chmod(real, mode)
