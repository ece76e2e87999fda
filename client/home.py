"""Finds a hub's state folder and its owner's socket, and keeps folders private."""

import os
import stat
import time
from contextlib import suppress

from ..rules.refusal import Refusal

UPKEEP_SECONDS = 1  # how soon a controller replaces a socket that was removed
_MAX_SOCKET_PATH = 100  # the kernel allows 104 bytes on macOS and 108 on Linux


def state_dir() -> str:
    chosen = os.environ.get("RUNBUS_STATE_DIR")
    if chosen:
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs  # only the controller's own account gets here, and it has the package

    return platformdirs.user_state_dir("runbus")


def socket_path(state: str) -> str:
    """Return the path of the owner's socket. If it was just removed, wait for the controller's new one."""
    state = os.path.realpath(state)
    usual, deadline = usual_socket(state), time.monotonic() + 3 * UPKEEP_SECONDS
    while True:
        for path in (spare_socket(state), usual):
            with suppress(OSError):
                if os.lstat(path).st_uid == os.getuid():
                    return path
        if time.monotonic() > deadline or not _is_controller_running(state):
            return usual
        time.sleep(0.02)


def usual_socket(state: str) -> str:
    path = os.path.join(state, "api.sock")
    return path if len(os.fsencode(path)) <= _MAX_SOCKET_PATH else spare_socket(state)


def spare_socket(state: str) -> str:
    """Return the socket path to use if the state folder is gone, or its path is too long for a socket."""
    from hashlib import sha256

    return f"/tmp/runbus-{os.getuid()}/{sha256(os.fsencode(state)).hexdigest()[:24]}.sock"


def _is_controller_running(state: str) -> bool:
    with suppress(OSError, ValueError, OverflowError), open(os.path.join(state, "lock")) as lock:
        os.kill(int(lock.read()), 0)
        return True
    return False


def check_private(folder: str) -> None:
    """Refuse a folder that is not private to this account. Another user may have created it first."""
    found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise Refusal(
            "unsafe-folder",
            f"{folder} is not a private folder of this account.",
            "It must be a real folder that you own, with mode 700.",
        )


def make_private(folder: str) -> None:
    os.makedirs(folder, mode=0o700, exist_ok=True)
    found = os.lstat(folder)
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid():
        os.chmod(folder, 0o700)
    check_private(folder)
