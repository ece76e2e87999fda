"""The adapters' names, and which one a command calls for."""

from typing import Literal, get_args

# Each but `generic`, which stands for no adapter, names a module or package in node/adapters/.
AdapterName = Literal["generic", "claude", "codex", "opencode", "acp"]


def adapter_for(command: list[str]) -> AdapterName:
    """Return `acp` for a command that speaks that protocol, or else the adapter named like its program."""
    program, arguments = command[0].rpartition("/")[2], command[1:]
    if program == "gemini" or arguments[:1] == ["acp"] or {"--acp", "--experimental-acp"} & set(arguments):
        return "acp"
    return next((name for name in get_args(AdapterName) if name == program != "acp"), "generic")
