"""Which folders of the account a container gets. Each but its home has the same path inside."""

import os

from ...rules.link.launches import LaunchRecord
from ...rules.refusal import Refusal, quote
from ..disk import make_folder
from ..git import given
from ..git.layout import Checkout
from ..launch.shim import PACKAGE
from ..layout import LaunchFolder
from .container_command import HOME

_ANOTHER = "Name a project's folder with --workspace, or launch into a run that has a repository."


def prepare(launch: LaunchFolder, record: LaunchRecord) -> dict[str, bool]:
    """Make the agent's folders, and return whether each that is mounted is writable.

    The launch's folder is read-only, since its record says what the helper runs next.
    """
    written = (launch.attempts, launch.reports, launch.container_own)
    for folder in (*written, launch.container_home):
        make_folder(folder)
    mounts = {PACKAGE: False, launch.path: False, **dict.fromkeys((launch.spool.path, *written), True)}
    return {**mounts, **work_mounts(launch.spool.home, record)}


def work_mounts(home: str, record: LaunchRecord) -> dict[str, bool]:
    """Return the mounts of the agent's checkout, whose folders this makes, or of the workspace it named."""
    if (checkout := Checkout.of(home, record)) and checkout.given:
        make_folder(checkout.folder)
        return {checkout.folder: True, given.create(checkout.given).folder: False}
    if record.workspace == HOME:
        return {}
    check_workspace(record.workspace, home)
    return {record.workspace: True}


def check_workspace(folder: str, home: str) -> None:
    """Refuse a folder that would bring in what a container is there to keep out. `home` is the node's."""
    if os.path.realpath(folder) != folder:  # another container may have put the link there
        raise Refusal("unsafe-workspace", f"{quote(folder)} has become a link since the launch.", _ANOTHER)
    account, user = os.path.expanduser("~"), os.getuid()
    closed = {
        "the account's SSH keys": f"{account}/.ssh",
        "other agents' files": os.path.dirname(os.path.dirname(home)),
        "runbus's own code": PACKAGE,
        "the controller's socket": f"/tmp/runbus-{user}",
        "tmux's sockets": f"{os.environ.get('TMUX_TMPDIR', '/tmp')}/tmux-{user}",
        "the account's sockets": os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{user}",
    }
    reached = ["the account's home"] if _holds(folder, account) else []
    reached += [what for what, path in closed.items() if _holds(folder, path) or _holds(path, folder)]
    if reached:
        cause = f"A container cannot work in {quote(folder)}, which would give it {reached[0]}."
        raise Refusal("unsafe-workspace", cause, _ANOTHER)


def _holds(outer: str, inner: str) -> bool:
    outer = os.path.realpath(outer)
    return os.path.commonpath([outer, os.path.realpath(inner)]) == outer
