"""Running this very version of runbus in another process: the runner, and the agent's `runbus-agent`."""

import os
import shlex
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial

from ...rules.refusal import Refusal
from ..disk import exists, make_folder, publish, remove_folder
from ..layout import LaunchFolder
from .polling import repeating
from .temporary import make_again, program_folder

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def python_command(module: str, *arguments: object) -> list[str]:
    """Return a command that calls a runbus module's `main`, isolated from the user's Python settings."""
    code = (
        f"import sys; sys.modules['runbus'] = m = type(sys)('runbus'); m.__path__ = [{PACKAGE!a}]; "
        "sys.path.append(m.__path__[0] + '/libraries'); "
        "exec(open(m.__path__[0] + '/node/bytecode.py', 'rb').read()); "
        f"from runbus.{module} import main; sys.exit(main(*{arguments!a}))"
    )
    return [sys.executable, "-I", "-S", "-Xutf8", "-c", code]


@contextmanager
def shim_folder(launch: LaunchFolder) -> Generator[str, None, None]:
    """Yield a folder for PATH that holds `runbus-agent`, bound to this agent's spool."""
    make_folder(launch.bin)
    if _install(launch, launch.bin):
        yield launch.bin
        return
    for parent in filter(None, (os.environ.get("TMPDIR"), "/var/tmp", "/tmp", "/dev/shm")):
        folder = None
        with suppress(OSError):
            folder = program_folder(launch, parent)
        if folder:
            try:
                if _install(launch, folder):
                    with repeating(partial(_restore, launch, folder)):
                        yield folder
                    return
            finally:
                remove_folder(folder)
    raise Refusal(
        "noexec",
        f"Programs cannot run from {launch.bin} or from any temporary folder.",
        "Add the node with a --node-dir where they can.",
    )


def _restore(launch: LaunchFolder, folder: str) -> None:
    if not exists(f"{folder}/runbus-agent"):
        make_again(folder)
        _install(launch, folder)


def _install(launch: LaunchFolder, folder: str) -> bool:
    """Write the script. Return False if the folder is mounted noexec, or PATH cannot name it."""
    path = f"{folder}/runbus-agent"
    script = (
        "#!/bin/sh\n"
        f"export RUNBUS_SPOOL={shlex.quote(launch.spool.path)}\n"
        f'exec {shlex.join(python_command("cli.agent.main"))} "$@"\n'
    )
    publish(folder, path, os.fsencode(script), durable=False)
    os.chmod(path, 0o700)
    return os.access(path, os.X_OK) and os.pathsep not in folder
