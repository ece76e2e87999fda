"""Which files the MCP tool may attach. It runs outside the runtime's sandbox, so it must limit itself."""

import os
import tempfile
from contextlib import ExitStack, suppress

from ...node.layout import LaunchFolder, Spool
from ...rules.platform.system import ENTER_FOLDER, SETTINGS_PREFIXES
from ...rules.refusal import Refusal, quote_path
from ...rules.shapes import check_text
from ..caller import LocalCaller
from ..identity.identity import folder
from .received import folder_of

_FOLDER = ENTER_FOLDER | os.O_NOFOLLOW


def resolve(caller: LocalCaller, path: str) -> str:
    """Return the path with its links resolved, or refuse one that ends outside the allowed folders.

    The innermost folder decides. A workspace that holds the home or the bus's own folders does not open them.
    """
    check_text(path, "A path")
    start = caller.workspace
    with suppress(OSError):  # the folder that the runtime started in may be gone
        start = os.getcwd() if _depth(os.getcwd(), [start]) else start
    real = os.path.realpath(os.path.join(start, os.path.expanduser(path)))
    home = os.path.realpath(os.path.expanduser("~"))
    private = [folder(), os.environ.get("RUNBUS_STATE_DIR"), os.environ.get("RUNBUS_AGENT_FILE")]
    if real.startswith(tuple(f"{home}/{each}" for each in SETTINGS_PREFIXES)):
        private.append(f"{home}/{real[len(home) + 1 :].partition('/')[0]}")
    if caller.spool:
        spool = Spool(os.path.abspath(caller.spool))
        received = LaunchFolder(spool).received
        private.append(os.path.dirname(os.path.dirname(spool.home)))
    else:
        received = folder_of(caller.identity())
    allowed = [caller.workspace, *map(os.path.realpath, ("/tmp", tempfile.gettempdir(), received))]
    if _depth(real, allowed) <= _depth(real, [os.path.realpath(each) for each in private if each]):
        raise Refusal(
            "forbidden",
            f"{quote_path(path)} is not in your workspace, the temporary folder or the files that you"
            " received, once links are followed, or it is among your user's or the bus's own settings.",
            "If it should be sent, use `runbus-agent send --attach` in a shell.",
        )
    return real


def open_without_links(real: str, flags: int) -> int:
    """Open a resolved path a folder at a time, so that a link put there since the check is not followed."""
    *folders, name = real.split("/")[1:]
    with ExitStack() as opened:
        parent = None
        for each in ("/", *folders):
            parent = os.open(each, _FOLDER, dir_fd=parent)
            opened.callback(os.close, parent)
        return os.open(name, flags | os.O_NOFOLLOW, dir_fd=parent)


def _depth(path: str, folders: list[str]) -> int:
    """Return the length of the longest of the folders that is or holds `path`, or 0. The root holds none."""
    return max((len(each) for each in folders if each and f"{path}/".startswith(f"{each}/")), default=0)
