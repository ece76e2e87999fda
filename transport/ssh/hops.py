"""Works out the chain of hosts to log in to, from a route and the SSH configuration. These calls block."""

import os
import re
from dataclasses import dataclass

from ...actors.link import Route
from ...rules.refusal import Refusal, quote
from .config import Config, resolve
from .target import Target, parse_target

MAX_HOPS = 10


@dataclass(frozen=True)
class Hop:
    """A host to log in to. `name` is the user's name for it, and `pin` its key in `Route.pins`."""

    name: str
    pin: str
    host: str
    port: int
    proxy_command: str
    config: Config


def plan(route: Route, target: Target) -> list[Hop]:
    """Return the jump hosts in order, then the node."""
    for flag, path in (("--identity", route.identity), ("--ssh-config", route.ssh_config)):
        if path and not os.access(os.path.expanduser(path), os.R_OK):
            raise Refusal("invalid", f"The {flag} file {quote(path)} cannot be read.", "Check the path.")
    file = route.ssh_config and os.path.expanduser(route.ssh_config)

    hops: list[Hop] = []
    pending = [target]
    while pending:
        if len(hops) == MAX_HOPS:
            raise Refusal(
                "invalid",
                f"The way to {target.name} has over {MAX_HOPS} hops, so ProxyJump probably loops.",
                "Set `ProxyJump none` for the jump host itself.",
            )
        last = pending.pop()
        config = resolve(file, last, tunnelled=bool(pending))
        command = "" if pending else config.expand(config.get("ProxyCommand"))
        hops.insert(0, Hop(last.name, last.name if hops else "", config.host, config.port, command, config))
        if not pending and (jumps := config.expand(config.get("ProxyJump"))):
            # ssh prints an IPv4 address in brackets too.
            pending = [parse_target(jump.strip()) for jump in re.sub(r"\[([\d.]+)]", r"\1", jumps).split(",")]
    return hops
