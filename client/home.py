"""Where a hub keeps its state, and how its owner finds it."""

import os
import stat

from ..rules.refusal import Refusal

_MAX_SOCKET_PATH = 100  # the kernel allows 104 bytes on macOS and 108 on Linux


def state_dir() -> str:
    chosen = os.environ.get("RUNBUS_STATE_DIR")
    if chosen:
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs  # only the controller's own account gets here, and it has the package

    return platformdirs.user_state_dir("runbus")


def socket_path(state: str) -> str:
    state = os.path.realpath(state)
    path = os.path.join(state, "api.sock")
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        return path
    from hashlib import sha256

    return f"/tmp/runbus-{os.getuid()}/{sha256(os.fsencode(state)).hexdigest()[:24]}.sock"


def check_private(folder: str) -> None:
    """On a shared machine, someone else may have made the folder first."""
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
