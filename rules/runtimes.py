"""Which adapter a command calls for."""

from .requests import AdapterName

_NATIVE: dict[str, AdapterName] = {"claude": "claude", "codex": "codex", "opencode": "opencode"}


def adapter_for(command: list[str]) -> AdapterName:
    program, arguments = command[0].rpartition("/")[2], command[1:]
    if program == "gemini" or arguments[:1] == ["acp"] or {"--acp", "--experimental-acp"} & set(arguments):
        return "acp"
    return _NATIVE.get(program, "generic")
