"""How much a hub holds. Nothing expires by age: at a limit, new work is refused."""

from dataclasses import dataclass

from .refusal import Refusal

WARN_FROM = 0.8


@dataclass(frozen=True)
class Limits:
    runs: int = 128
    messages: int = 16_384
    deliveries: int = 32_768
    unresolved: int = 4_096
    unresolved_per_recipient: int = 1_024
    rejects: int = 1_024
    node_archives: int = 8_192


_ARCHIVE = "Archive a finished run with `runbus run finish RUN --archive DIR`, or raise"
_WAYS_OUT = {
    "node_archives": "Free them with `runbus node archives pull`, or raise",
    "unresolved": "Have recipients read their mail, cancel some with `runbus delivery cancel`, or raise",
    "unresolved_per_recipient": "Wait until they read, cancel some with `runbus delivery cancel`, or raise",
    "rejects": "Stop the agent with `runbus agent stop --reject-waiting`, or raise",
}


def way_out(limit: str) -> str:
    setting = f"`{limit}` under [limits] in config.toml"
    return f"{_WAYS_OUT.get(limit, _ARCHIVE)} {setting} and restart the controller."


def hub_full(limits: Limits, limit: str) -> Refusal:
    return Refusal(
        "capacity", f"The `{limit}` limit of {getattr(limits, limit):,} is reached.", way_out(limit)
    )


def recipient_full(limits: Limits, name: str) -> Refusal:
    cause = (
        f"{name} has {limits.unresolved_per_recipient:,} unresolved deliveries, the limit for one recipient."
    )
    return Refusal("recipient-full", cause, way_out("unresolved_per_recipient"))
