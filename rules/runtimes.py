"""The adapters' names, which one a command calls for, and when a command is restarted."""

from typing import Literal, get_args

# Each but `generic`, which stands for no adapter, names a module or package in node/adapters/.
AdapterName = Literal["generic", "claude", "codex", "opencode", "acp"]
Restart = Literal["never", "on-failure"]
MOST_RESTARTS = 5  # in an hour


def adapter_for(command: list[str]) -> AdapterName:
    """Return `acp` for a command that speaks that protocol, or else the adapter named like its program."""
    program, arguments = command[0].rpartition("/")[2], command[1:]
    if program == "gemini" or arguments[:1] == ["acp"] or {"--acp", "--experimental-acp"} & set(arguments):
        return "acp"
    return next((name for name in get_args(AdapterName) if name == program != "acp"), "generic")
