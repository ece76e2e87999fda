"""Runs a command, and all that it starts, with runbus taking Linux for macOS.

In a private mount namespace, `imitation.py` takes the place of `rules/__init__.py`. So it runs first in every
process of runbus, whichever Python that has and with `-I -S` too, and it travels to nodes in the bundle.
"""

import os
import subprocess
from pathlib import Path

from ..programs import ROOT, missing, need

_ENTER = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'


def on_a_mac():
    """Return the command prefix."""
    unshare = [need("unshare"), *(["--map-current-user", "--keep-caps"] if os.getuid() else []), "--mount"]
    if refusal := subprocess.run([*unshare, "true"], capture_output=True, text=True).stderr:
        missing(f"this account cannot make namespaces: {refusal}")
    files = Path(__file__).with_name("imitation.py"), ROOT / "rules/__init__.py"
    return [*unshare, "sh", "-c", _ENTER, "sh", *map(str, files)]
