"""A terminal into a container. The engine leaves its command running when it closes, so this ends it."""

import os

from ..launch.processes import end_marked
from ..launch.shim import python_command
from .container_command import PYTHON

# In the background, or the shell would not act on a hang-up. With no detach keys, Ctrl-p reaches the agent.
_SCRIPT = """
engine=$0 container=$1 mark=$2 python=$3 ending=$4; shift 4
trap : HUP TERM
exec 3<&0
"$engine" exec --interactive --tty --env=TERM --env="$mark" --detach-keys= "$container" "$@" <&3 3<&- &
wait $!; status=$?
trap '' HUP TERM
"$engine" exec "$container" "$python" -I -S -c "$ending" </dev/null >/dev/null 2>&1
exit $status
"""


def terminal_command(engine: str, container: str, command: list[str]) -> list[str]:
    """Return the command that runs `command` in the container, for as long as this terminal lasts."""
    mark = f"RUNBUS_TERMINAL={os.urandom(8).hex()}"
    ending = python_command("node.engines.container_terminal", mark)[-1]
    return ["/bin/sh", "-c", _SCRIPT, engine, container, mark, PYTHON, ending, *command]


def main(mark: str) -> None:
    """In the container, end what a closed terminal left."""
    end_marked(mark)
