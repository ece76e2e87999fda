"""Each start of an agent is a numbered attempt, with one file that says how far it got.

Whoever creates that file owns the attempt, so nothing starts twice. The owner keeps a FIFO open beside it,
so that liveness needs no guess about a pid. In a copied folder, the runner's command line tells instead.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Optional

from ...rules.link.launches import LaunchRecord
from ...rules.link.wire import ProcessState
from ...rules.refusal import Refusal
from ...rules.shapes import encode, load, parse
from ...rules.text.wrapper import printable
from ..disk import entries, exists, publish, read_json
from ..layout import VERSION, LaunchFolder, host_name
from ..notify_fifo import notify
from .binding import SessionBinding
from .machine import Machine, is_shared, is_this, this_machine
from .process_table import listing

AT_ONCE_SECONDS = 0.25  # a command that ends this soon is never called ready
_MOST_DETAIL = 4000  # characters that a job may report, since the hub drops a link at too large a frame


@dataclass(frozen=True)
class Attempt:
    """One start of an agent. `pid` is the runner's and its process group's; `socket` and `pane` are tmux's.

    `ready` means that the command runs. If it is `bridged`, its binding says the rest.
    `version` is the runner's, and so that of the agent's tool. The first release records none.
    """

    number: int
    host: str
    state: Literal["starting", "ready", "exited"]
    pid: Optional[int] = None
    socket: Optional[str] = None
    pane: Optional[str] = None
    exit_code: Optional[int] = None
    detail: Optional[str] = None
    bridged: bool = False
    machine: Optional[Machine] = None
    version: Optional[str] = None


def alive_path(launch: LaunchFolder, number: int) -> str:
    return f"{launch.attempts}/{number}.alive"


def is_alive(launch: LaunchFolder, attempt: Attempt) -> Optional[bool]:
    """Return whether the runner lives, or None if unknown. A copied FIFO has no reader, so check pids too."""
    if attempt.pid is None:
        return False
    alive = notify(alive_path(launch, attempt.number))
    return alive or any(entry.is_runner_of(launch, attempt.pid) for entry in listing(attempt.pid)) or alive


def claim(launch: LaunchFolder, attempt: Attempt) -> bool:
    """Create the attempt's file. Return False if another process did so first."""
    try:
        publish(launch.attempts, _path(launch, attempt.number), encode(attempt), replace=False)
    except FileExistsError:
        return False
    return True


def shut_out(launch: LaunchFolder, number: int, why: str) -> None:
    """End an attempt that no runner has claimed, so that none can."""
    claim(launch, Attempt(number, host_name(), "exited", detail=why, machine=this_machine()))


def update(launch: LaunchFolder, attempt: Attempt) -> None:
    publish(launch.attempts, _path(launch, attempt.number), encode(attempt))


def latest(launch: LaunchFolder) -> Optional[Attempt]:
    stems = (name.removesuffix(".json") for name in entries(launch.attempts))
    number = max((int(stem) for stem in stems if stem.isdecimal()), default=None)
    return None if number is None else _read(launch, number)


def is_claimed(launch: LaunchFolder, number: int) -> bool:
    return exists(_path(launch, number))


def numbered(launch: LaunchFolder, number: int) -> Optional[Attempt]:
    return _read(launch, number) if is_claimed(launch, number) else None


def reported(launch: LaunchFolder, number: int) -> Optional[ProcessState]:
    """Return what the runner of that attempt last wrote, whether or not it still lives.

    Damage makes it `unknown`, and is no error: an agent must not escape a stop by what it writes.
    """
    try:
        if (attempt := numbered(launch, number)) is None:
            return None
        state = _as_written(launch, replace(attempt, number=number))
    except (OSError, Refusal):
        return ProcessState(number, "unknown", detail="Its runner's files are damaged. Stop it.")
    detail = state.detail and state.detail[:_MOST_DETAIL]
    return replace(state, detail=detail, older_tool=attempt.version != VERSION)


def _read(launch: LaunchFolder, number: int) -> Attempt:
    try:
        return read_json(Attempt, _path(launch, number))
    except Refusal as refusal:
        raise Refusal("node-error", f"{_path(launch, number)} is damaged.", refusal.message) from None


def record_of(launch: LaunchFolder) -> LaunchRecord:
    return read_json(LaunchRecord, launch.record)


def process(launch: LaunchFolder) -> ProcessState:
    """Return the state of the agent's latest attempt. Attempt 0 means that none has begun."""
    attempt = latest(launch)
    if attempt is None:
        return ProcessState(0, "exited" if exists(launch.stopped) else "starting")
    began = origin(attempt.number, attempt.host, attempt.machine)
    return replace(_process(launch, attempt), origin=began, older_tool=attempt.version != VERSION)


def origin(number: int, host: str, machine: Optional[Machine]) -> str:
    return encode(Attempt(number, host, "starting", machine=machine)).decode()


def forgotten(launch: LaunchFolder, origin: str) -> Optional[ProcessState]:
    """Return the attempt that the hub remembers, if it began on another machine and this folder lost it."""
    attempt, kept = load(Attempt, parse(origin.encode())), exists(launch.attempts) and latest(launch)
    if (kept and kept.number >= attempt.number) or not attempt.machine:
        return None
    is_here = is_this(attempt.machine, attempt.host, launch.spool.home)
    return None if is_here else elsewhere(attempt.number, attempt.host)


def elsewhere(number: int, host: str) -> ProcessState:
    detail = (
        f"It was launched on {host}, but another machine, {host_name()}, now answers, "
        "and cannot tell whether it runs."
    )
    return ProcessState(number, "unknown", detail=printable(detail))


def other_host(process: ProcessState) -> Refusal:
    return Refusal("other-host", str(process.detail), "Connect the node to the host that launched it.")


def _process(launch: LaunchFolder, attempt: Attempt) -> ProcessState:
    if not _began_here(launch, attempt):
        return elsewhere(attempt.number, attempt.host)
    if attempt.state != "exited" and is_alive(launch, attempt) is False:
        if latest(launch) != attempt:  # it recorded its end just now
            return process(launch)
        detail = (
            "It left no exit code. The machine restarted, its disk was full, "
            "its folder was moved or put back, or its runner was killed."
        )
        return ProcessState(attempt.number, "exited", detail=detail)
    return _as_written(launch, attempt)


def _as_written(launch: LaunchFolder, attempt: Attempt) -> ProcessState:
    known = ProcessState(
        attempt.number, attempt.state, attempt.exit_code, attempt.detail and printable(attempt.detail)
    )
    if attempt.bridged and known.state == "ready":
        known = SessionBinding(launch, attempt.number).describe(known)
    # The controller drops the link at a state that it does not know, which would cut off every agent.
    return load(ProcessState, vars(known), strict=True)


def _began_here(launch: LaunchFolder, attempt: Attempt) -> bool:
    """Return whether the attempt began on this machine.

    A runner of the first release recorded only its host's name. Once that is recognised, the machine is
    saved.
    """
    saved = f"{launch.attempts}/{attempt.number}.machine"
    machine = attempt.machine or (read_json(Machine, saved) if exists(saved) else None)
    if machine:
        return is_this(machine, attempt.host, launch.path)
    here = (
        attempt.host == host_name()
        or (attempt.state == "exited" and not is_shared(launch.path))
        or (bool(is_alive(launch, attempt)) and any(entry.is_runner_of(launch) for entry in listing()))
    )
    if here:
        with suppress(OSError):
            publish(launch.attempts, saved, encode(this_machine()))
    return here


def _path(launch: LaunchFolder, number: int) -> str:
    return f"{launch.attempts}/{number}.json"
