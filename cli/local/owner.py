"""The state folder, for the commands that only the controller's own account can run."""

import os

from ...client.home import state_dir
from ...rules.refusal import Refusal


def own_state() -> str:
    if os.environ.get("RUNBUS_URL"):
        raise Refusal(
            "owner-only",
            "This command needs the controller's own account, and $RUNBUS_URL points to a hub by address.",
            "Run it on the controller's machine, with RUNBUS_URL unset.",
        )
    return state_dir()
