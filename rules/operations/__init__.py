"""Every operation, declared once. docs/adding-a-verb.md shows how to add one."""

from importlib import import_module

from .declaration import Operation

# The operations of each module here, in the order that help shows. A module loads only when it is needed.
_MODULES = {
    "roster": ("join", "prompt", "whoami", "agents", "profile", "leave"),
    "mail": ("inbox", "wait", "read", "send", "reply", "report", "rejects"),
    "history": ("thread", "search", "receipts", "cancel"),
    "landings": ("land",),
    "spawns": ("spawn", "stop", "interrupt"),
    "tasks": (
        *("task add", "task list", "task show", "task claim", "task done"),
        *("task fail", "task release", "task assign", "task cancel"),
    ),
    "runtimes": ("mcp", "setup", "notice"),
}
NAMES = {name: module for module, names in _MODULES.items() for name in names}


def find(name: str) -> Operation:
    """Return the declaration of a name in `NAMES`, which is its module's constant of that name."""
    return getattr(import_module(f"{__name__}.{NAMES[name]}"), name.upper().replace(" ", "_"))


def every() -> list[Operation]:
    return [find(name) for name in NAMES]
