"""The command lines of Podman and Docker. All but the choice of user are the same for both."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Optional, Union

from ...rules.engines import words
from ...rules.link.launches import LaunchRecord, Resolve
from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from ..launch.environment import inherited
from ..layout import host_name

HOME = "/home/agent"
PYTHON = "python3"

_QUERY_SECONDS = 20
_user_options: dict[str, list[str]] = {}


def run_command(
    launch: Union[LaunchRecord, Resolve],
    program: str,
    mounts: Mapping[str, bool],
    options: Sequence[str],
    command: Sequence[str],
) -> list[str]:
    """Return the arguments that run `command` in the launch's image, as this user and with no privileges.

    `mounts` says of each folder whether it is writable. Run it with `call`, or with `environment`.
    """
    return [
        *(program, "run", "--pull=never", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
        *_as_this_user(program),
        *(mount(path, path, writable) for path, writable in sorted(mounts.items())),
        *(f"--env=HOME={HOME}", f"--entrypoint={command[0]}", *options),
        # These come last, so that a stray word in them cannot turn one of the above into an argument.
        *words(launch.container_args),
        *("--", str(launch.container), *command[1:]),
    ]


def mount(source: str, target: str, writable: bool) -> str:
    """Return the option for a bind mount. Its value is a line of CSV, so a path may hold a comma."""
    paths = ('"' + each.replace('"', '""') + '"' for each in (f"source={source}", f"target={target}"))
    return ",".join(["--mount=type=bind", *paths, *([] if writable else ["readonly"])])


def environment() -> dict[str, str]:
    """Return the variables for Podman or Docker itself. Podman would copy a proxy's into the container."""
    return {name: value for name, value in inherited().items() if not name.lower().endswith("_proxy")}


def call(
    command: Sequence[str], seconds: float, input: bytes = b""
) -> Optional["subprocess.CompletedProcess[bytes]"]:
    """Run Podman or Docker so that it outlives the helper. Return None if it gave no answer in time."""
    try:
        return subprocess.run(
            command,
            input=input,
            capture_output=True,
            cwd="/",
            env=environment(),
            start_new_session=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return None
    except OSError as error:
        cause = f"{command[0]} cannot be run on {host_name()}: {error.strerror}."
        raise Refusal("container", cause, "Install it there again.") from None


def ask(program: str, *arguments: str) -> str:
    """Return what a quick command prints, or refuse in the program's own words."""
    done = call([program, *arguments], _QUERY_SECONDS)
    if done is None or done.returncode:
        name = os.path.basename(program)
        raise Refusal("container", failure(program, done), f"See that `{name} ps` works on {host_name()}.")
    return done.stdout.decode(errors="replace")


def program_of(record: LaunchRecord) -> str:
    return record.engine_program or "podman"


def remove(program: str, name: str) -> None:
    """End and remove a container, if there is one of that name. Refuse unless it is gone."""
    for is_last in (False, True):  # Podman can fail once, if the container exits as it is killed
        try:
            ask(program, "rm", "--force", "--volumes", name)
            return
        except Refusal as refusal:
            if "no such container" in refusal.message.lower():
                return
            if is_last or "state improper" not in refusal.message:
                raise


def failure(program: str, done: Optional["subprocess.CompletedProcess[bytes]"]) -> str:
    """Return a sentence with the end of what a failed command said."""
    name = os.path.basename(program)
    if done is None:
        return f"{name} gave no answer in time."
    said = " ".join(done.stderr.decode(errors="replace").split())[-600:].rstrip(".")
    return printable(f"{name} said: {said}." if said else f"{name} ended with code {done.returncode}.")


def _as_this_user(program: str) -> list[str]:
    """Return the options with which files that the container writes belong to this account."""
    if program not in _user_options:
        options = [f"--user={os.getuid()}:{os.getgid()}"]
        if os.getuid() and "podman" in ask(program, "--version").lower():  # `docker` may be Podman too
            options.append("--userns=keep-id")
        elif os.getuid() and "rootless" in ask(program, "info", "--format={{.SecurityOptions}}"):
            options = ["--user=0:0"]  # rootless Docker maps only root to this account
        _user_options[program] = options
    return _user_options[program]
