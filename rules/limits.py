"""How much a hub holds. Nothing expires by age: at a limit, new work is refused."""

from .frozen import frozen
from .refusal import Refusal
from .work.attachments import in_units

WARN_FROM = 0.8
ARCHIVE_FROM = 0.7  # below the warning, which automatic archival then spares the owner
FREED_BY_ARCHIVAL = ("runs", "messages", "deliveries", "total_file_bytes")


@frozen
class Limits:
    runs: int = 128
    messages: int = 16_384
    deliveries: int = 32_768
    unresolved: int = 4_096
    unresolved_per_recipient: int = 1_024
    rejects: int = 1_024
    node_archives: int = 8_192
    file_bytes: int = 2**30
    total_file_bytes: int = 16 * 2**30


_ARCHIVE = "Archive a finished run with `runbus run finish RUN --archive DIR`, or raise"
_WAYS_OUT = {
    "node_archives": "Free them with `runbus node archives pull NODE --output DIR`, or raise",
    "unresolved": "Have the mail read or cancelled (`runbus status` shows who holds it), or raise",
    "unresolved_per_recipient": "Send it again once they have read some, or raise",
    "rejects": "Have an operator clear the agent's refusals, as `runbus status` shows, or raise",
}


def _setting(limit: str) -> str:
    return f"`{limit}` under [limits] in config.toml and restart the controller."


def way_out(limit: str) -> str:
    return f"{_WAYS_OUT.get(limit, _ARCHIVE)} {_setting(limit)}"


def or_raise(limit: str) -> str:
    return f"Or raise {_setting(limit)}"


class Full(Refusal):
    """A refusal for want of room under one of the hub's limits."""

    def __init__(self, limit: str, cause: str) -> None:
        super().__init__("capacity", cause, way_out(limit))
        self.limit = limit


def in_last_tenth(used: int, allowed: int) -> bool:
    """Tell whether `used` reaches the reserve for operators and for runs under their even share."""
    return used > allowed - allowed // 10


def hub_full(limits: Limits, limit: str) -> Refusal:
    return Full(limit, f"The `{limit}` limit of {getattr(limits, limit):,} is reached.")


def share_used(limits: Limits, limit: str, run: str, held: int) -> Refusal:
    cause = (
        f"The run {run} holds {held:,} of the `{limit}` limit of {getattr(limits, limit):,},"
        " and the last tenth is kept for operators and for runs that hold less."
    )
    return Full(limit, cause)


def recipient_full(limits: Limits, who: str) -> Refusal:
    allowed = limits.unresolved_per_recipient
    cause = f"{who} has {allowed:,} unresolved deliveries, the limit for one recipient in one run."
    return Refusal("recipient-full", cause, way_out("unresolved_per_recipient"))


def file_too_large(limits: Limits, what: str, size: int) -> Refusal:
    cause = f"{what} has {size:,} bytes; the limit for one file is {limits.file_bytes:,}."
    return Refusal("too-large", cause, f"Compress or split it. {or_raise('file_bytes')}")


def files_never_fit(limits: Limits, size: int) -> Refusal:
    cause = f"The files have {size:,} bytes together, and the hub holds at most {limits.total_file_bytes:,}."
    return Refusal("too-large", cause, f"Send fewer. {or_raise('total_file_bytes')}")


def no_room_for_file(limits: Limits, size: int) -> Refusal:
    cause = f"A file of {in_units(size)} would take the hub's files over {in_units(limits.total_file_bytes)}."
    return Full("total_file_bytes", cause)


def no_disk_for_file(size: int) -> Refusal:
    cause = f"The controller's disk has no room for a file of {in_units(size)}."
    return Refusal("storage", cause, "Free some space on it, or archive a finished run.")


def disk_full() -> Refusal:
    cause = "The controller's disk is full, so it takes no new mail."
    return Refusal("storage", cause, "Free some space on it. Reading mail and stopping agents still work.")
