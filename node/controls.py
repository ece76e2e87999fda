"""An operator's answers and interrupts, which the helper passes to an agent's bridge as files.

The helper writes `<id>.asked`. The bridge renames it to `<id>.taken`, acts, and writes `<id>.done`.
The helper withdraws one by deleting `<id>.asked`, so it is either withdrawn or taken, and never both.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Optional

from ..rules.link.reports import Answer
from ..rules.refusal import Refusal
from ..rules.shapes import encode
from .adapters.adapter import Runtime
from .disk import Entry, entries, exists, is_listed, make_folder, publish, read_json, remove
from .engines.choice import process_of
from .launch import attempts
from .launch.polling import wait_until
from .layout import LaunchFolder
from .notify_fifo import notify_tools

TAKE_SECONDS = 5
_RESULT_SECONDS = 15
_ASKED = ".asked"


@dataclass(frozen=True)
class Control:
    """An answer to a prompt or, without one, an interrupt."""

    answer: Optional[Answer] = None


@dataclass(frozen=True)
class Outcome:
    """What the runtime said, or its refusal's `code` and `message`. With neither, the outcome is unknown."""

    result: Optional[bool] = None
    code: Optional[str] = None
    message: str = ""


def send(launch: LaunchFolder, control: Control) -> Optional[bool]:
    """Have the bridge act, and return the runtime's result, or None if that is unknown.

    Raises `Refusal` only if nothing was done, and nothing will be.
    """
    folder = _folder_of_bridge(launch)
    stem = f"{folder}/{os.urandom(8).hex()}"
    asked, done = stem + _ASKED, f"{stem}.done"
    publish(folder, asked, encode(control), durable=False)
    notify_tools(launch.spool)
    if not wait_until(lambda: not is_listed(asked), TAKE_SECONDS):
        with suppress(FileNotFoundError), Entry(asked) as (name, opened):
            os.unlink(name, dir_fd=opened)
            raise _not_delivered()
    outcome = read_json(Outcome, done) if wait_until(lambda: is_listed(done), _RESULT_SECONDS) else Outcome()
    remove(done)
    if outcome.code:
        raise Refusal(outcome.code, outcome.message)
    return outcome.result


def _folder_of_bridge(launch: LaunchFolder) -> str:
    process, agent = process_of(launch), launch.spool.agent
    if process.state not in ("ready", "suspended"):
        cause = "has not opened a session yet" if process.state == "starting" else "is not running here"
        raise Refusal("not-running", f"{agent} {cause}.", f"See `runbus agent show {agent}`.")
    folder = launch.controls(process.attempt)
    if process.inbox_only or attempts.record_of(launch).adapter == "generic":
        cause, remedy = "has no adapter that can reach its runtime", ""
    elif not exists(folder):
        cause = "was started by an older runbus, which cannot pass this on"
        remedy = f" `runbus agent restart {agent}` brings it up to date."
    else:
        return folder
    raise Refusal(
        "no-adapter", f"{agent} {cause}.", f"Use its terminal: `runbus agent terminal {agent}`.{remedy}"
    )


def _not_delivered() -> Refusal:
    cause = f"The agent's bridge did not take this up within {TAKE_SECONDS} s, so it was withdrawn."
    return Refusal("not-delivered", cause, "Try again, or use the agent's terminal.")


class Controls:
    """The bridge's side. Its folder tells the helper that this attempt's bridge takes controls."""

    def __init__(self, launch: LaunchFolder, attempt: int) -> None:
        self._folder = launch.controls(attempt)
        make_folder(self._folder)

    def serve(self, runtime: Runtime) -> bool:
        """Act on what is asked, and return whether there was anything."""
        names = [name for name in entries(self._folder, missing_ok=True) if name.endswith(_ASKED)]
        for name in names:
            stem = f"{self._folder}/{name.removesuffix(_ASKED)}"
            with suppress(FileNotFoundError):  # withdrawn
                os.rename(stem + _ASKED, taken := f"{stem}.taken")
                publish(self._folder, f"{stem}.done", encode(_act(runtime, taken)), durable=False)
                remove(taken)
        return bool(names)


def _act(runtime: Runtime, path: str) -> Outcome:
    try:
        # A helper that died has withdrawn nothing. Both times are the filesystem's, whichever host asked.
        written = os.stat(path).st_mtime
        os.utime(path)
        if os.stat(path).st_mtime - written > TAKE_SECONDS:
            raise _not_delivered()
        answer = read_json(Control, path).answer
        return Outcome(bool(runtime.answer(answer) if answer else runtime.interrupt()))
    except Refusal as refusal:
        return Outcome(code=refusal.code, message=refusal.message[:500])
    except OSError:
        return Outcome()
