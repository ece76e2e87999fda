"""Readying an agent's checkout before its command starts.

The helper stores the controller's plan. The runner waits for it, makes the checkout and runs the set-up
command, so that work outlives the link, holds up no other agent, and is ended by a stop.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ...rules.git.refs import held, read_refs
from ...rules.git.runner import Git
from ...rules.link.checkouts import FETCHING, MAKING, SETTING_UP, CheckoutPlan, restoring_refs, run_ref
from ...rules.link.launches import LaunchRecord, PlanCheckout
from ...rules.refusal import Refusal
from ...rules.shapes import encode
from ..disk import exists, make_folder, publish, read_json, remove, sync
from ..launch import attempts, output
from ..launch.attempts import Attempt
from ..launch.process_group import end_group, start_group
from ..launch.processes import MARK
from ..layout import LaunchFolder
from ..notify_fifo import listening, notify_helper, notify_tools
from . import given, pruning, spare, worktree
from .layout import Checkout
from .store_refs import set_store_refs

_RESCAN_SECONDS = 2
_CONFIG_SECONDS = 10


def take_plan(launch: LaunchFolder, staging: str, op: PlanCheckout) -> bool:
    """Keep a plan for the runner, unless it needs none. Return False if the store lacks its commits."""
    checkout, plan = Checkout.of(launch.spool.home, op.record), op.plan
    if not checkout or _is_ready(launch, checkout) or exists(launch.stopped):
        return True
    store, commits = checkout.node_store, [each for each in (plan.head, plan.branch, plan.saved) if each]
    with pruning.using(store, commits):
        if not (plan.problem or _has_commits(store, op.record.run_id, set(commits))):
            return False
        if checkout.given and not plan.problem:
            given.begin(store, checkout.given, op.record.run_id, commits)
            set_store_refs(store, dict.fromkeys(restoring_refs(op.record.agent)))
    make_folder(launch.path)
    publish(staging, launch.checkout_plan, encode(plan), durable=False)
    notify_tools(launch.spool)
    return True


def prepare(
    launch: LaunchFolder, record: LaunchRecord, attempt: Attempt, env: dict[str, str], log: int
) -> dict[str, str]:
    """Bring the checkout to where the command can start, and return the variables to add to `env`."""
    if not (checkout := Checkout.of(launch.spool.home, record)):
        return {}
    if _is_ready(launch, checkout):
        return _identity(record, env)

    def report(detail: str) -> None:
        attempts.update(launch, replace(attempt, detail=detail))
        notify_helper(launch.spool)

    with _ended_by_signals():
        if not _has_plan(launch, attempt):
            report(FETCHING)
        plan = _await_plan(launch, attempt)
        if not checkout.exists():
            report(MAKING)
            _make(launch, checkout, record, plan)
        identity = _identity(record, env)
        if plan.setup:
            report(f"{SETTING_UP} See `runbus agent logs {record.agent}`.")
            _set_up(plan.setup, plan.seconds, record, {**env, **identity}, log)
    publish(launch.own, launch.checkout_ready, b"")
    if not record.container:  # there it is read-only, and stays until the stop
        remove(launch.checkout_plan)
    attempts.update(launch, attempt)
    threading.Thread(
        target=spare.replenish, args=[checkout, plan.head, {MARK: launch.path}], daemon=True
    ).start()
    return identity


def _is_ready(launch: LaunchFolder, checkout: Checkout) -> bool:
    return exists(launch.checkout_ready) and checkout.exists()


def _has_commits(store: Git, run: str, commits: set[str]) -> bool:
    if not (exists(f"{store.folder}/HEAD") and (tips := read_refs(store, run_ref(run)))):
        return False
    commits -= set(tips.values())
    return set(held(store, commits)) == commits


def _has_plan(launch: LaunchFolder, attempt: Attempt) -> bool:
    with suppress(FileNotFoundError, Refusal):  # a crash of the machine may have left it empty
        return read_json(CheckoutPlan, launch.checkout_plan).attempt == attempt.number
    return False


def _await_plan(launch: LaunchFolder, attempt: Attempt) -> CheckoutPlan:
    with listening(launch.spool) as pause:
        while not _has_plan(launch, attempt):
            pause(_RESCAN_SECONDS)
    plan = read_json(CheckoutPlan, launch.checkout_plan)
    if plan.problem:
        raise Refusal("no-checkout", f"It has no checkout. {plan.problem}")
    return plan


def _make(launch: LaunchFolder, checkout: Checkout, record: LaunchRecord, plan: CheckoutPlan) -> None:
    if exists(launch.checkout_ready):
        remove(launch.checkout_ready)
        sync(launch.own)
        output.append(launch, b"runbus: Its checkout was lost, and is made again from its branch.\n")
    # With the mark, the next attempt can end a git that outlived this runner.
    if aside := worktree.make(checkout, record.run_id, plan, {MARK: launch.path}):
        note = f"runbus: Its saved changes are older than its last commit. They are in the branch {aside}.\n"
        output.append(launch, note.encode())


def _set_up(command: str, seconds: int, record: LaunchRecord, env: dict[str, str], log: int) -> None:
    process = start_group(["/bin/sh", "-c", command], env, log, record.workspace)
    try:
        status = process.wait(seconds)
        trouble = status and f"failed with exit code {128 - status if status < 0 else status}"
    except subprocess.TimeoutExpired:
        trouble = f"took over {seconds:,} s, and was ended"
    finally:
        if process.returncode != 0:
            end_group(process)
    if trouble:
        remedy = f"Its output is in `runbus agent logs {record.agent}`, and a resume runs it again."
        raise Refusal("setup-failed", f"The run's set-up command {trouble}.", remedy)


def _identity(record: LaunchRecord, env: dict[str, str]) -> dict[str, str]:
    """Return variables that give commits a name and an address, where the user's settings give none."""
    command = ["git", "config", "--name-only", "--get-regexp", r"^(user|author|committer)\.(name|email)$"]
    folders = os.pathsep.join(filter(os.path.isabs, env["PATH"].split(os.pathsep)))
    try:
        keys = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=record.workspace,
            env={**env, "PATH": folders},
            timeout=_CONFIG_SECONDS,
        ).stdout.split()
    except (OSError, subprocess.TimeoutExpired):
        return {}
    own = {
        "name": record.label or record.agent,
        "email": env.get("EMAIL") or f"{record.agent}@runbus.invalid",
    }
    return {
        variable: value
        for role in ("author", "committer")
        for part, value in own.items()
        if (variable := f"GIT_{role}_{part}".upper()) not in env
        and not {f"user.{part}".encode(), f"{role}.{part}".encode()}.intersection(keys)
    }


@contextmanager
def _ended_by_signals() -> Generator[None, None, None]:
    """Let a stop or a closed terminal end the block. Otherwise a runner waits for its command to end."""
    before = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)}

    def restore() -> None:
        for each, handler in before.items():
            signal.signal(each, handler)

    def end(_number: int, _frame: object) -> None:
        restore()
        raise Refusal("stopped", "It was ended before its checkout was ready.")

    try:
        for each in before:
            signal.signal(each, end)
        yield
    finally:
        restore()
