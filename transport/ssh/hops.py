"""From a route and the user's SSH configuration to the chain of hosts to log in to. Blocks on files."""

import getpass
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from asyncssh.config import ConfigParseError, SSHClientConfig

from ...actors.link import Route
from ...rules.refusal import Refusal, quote
from .target import Target, is_port, parse_target

MAX_HOPS = 10


class _Config(SSHClientConfig):
    """Where the library reads a configuration otherwise than ssh does."""

    def parse(self, path: Path) -> None:
        try:
            text = path.read_text("utf-8")
        except UnicodeDecodeError:
            raise ConfigParseError(f"{path} is not UTF-8") from None
        # The library would skip the first line, and give the settings of that Host to every host.
        if text.startswith("\ufeff"):
            raise ConfigParseError(f"{path} line 1: It begins with a byte-order mark, which ssh refuses too")
        super().parse(path)

    def _include(self, option: str, args: list[str]) -> None:
        """The home of a user who does not exist holds no file."""
        args[:] = [pattern for pattern in args if not os.path.expanduser(pattern).startswith("~")]
        super()._include(option, args)

    def _match(self, option: str, args: list[str]) -> None:
        try:
            super()._match(option, args)
        except IndexError:
            self._error("Match has an empty condition")

    def _set_port(self, option: str, args: list[str]) -> None:
        """The resolver would wrap a larger number round to some other port."""
        if not is_port(args[0]):
            self._error(f"The port {quote(args[0])} is not a number from 1 to 65535")
        self._set_int(option, args)

    _percent_expand = SSHClientConfig._percent_expand | {"ProxyJump"}
    # What is overridden anyway is not read, so nothing in it can be an error. ProxyCommand is for a shell.
    _handlers = {
        name: handler
        for name, handler in SSHClientConfig._handlers.items()
        if name not in ("remotecommand", "requesttty", "forwardagent")
    } | {
        "include": ("Include", _include),
        "match": ("Match", _match),
        "port": ("Port", _set_port),
        "proxycommand": ("ProxyCommand", SSHClientConfig._set_string),
    }

    def _expand_val(self, value: str, check_shell_unsafe: bool = False, expand_env: bool = True) -> str:
        """In a command, `${NAME}` is the shell's to expand."""
        return super()._expand_val(value, check_shell_unsafe, expand_env and not check_shell_unsafe)


@dataclass(frozen=True)
class Hop:
    """`name` is what the user called it, `pin` its key in `Route.pins`, and `host` what that leads to."""

    name: str
    pin: str
    host: str
    port: int
    proxy_command: str | None
    config: SSHClientConfig

    def setting(self, option: str, default: Any = None) -> Any:
        return self.config.get(option, default)

    def paths(self, option: str, default: list[str]) -> list[str]:
        return [os.path.expanduser(path) for path in self.setting(option, default)]


def plan(route: Route, target: Target) -> list[Hop]:
    """The jump hosts in order, then the node."""
    for flag, path in (("--identity", route.identity), ("--ssh-config", route.ssh_config)):
        if path and not os.access(os.path.expanduser(path), os.R_OK):
            raise Refusal("invalid", f"The {flag} file {quote(path)} cannot be read.", "Check the path.")
    files = [route.ssh_config] if route.ssh_config else ["~/.ssh/config", "/etc/ssh/ssh_config"]
    files = [path for path in map(os.path.expanduser, files) if os.path.exists(path)]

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
        config = _configure(files, last)
        # The first of the two to be set wins, and only the first hop of a list follows its own.
        way = next((name for name in config.get_options(False) if name in ("ProxyJump", "ProxyCommand")), "")
        proxy = None if pending else cast(str | None, config.get(way))
        if proxy and way == "ProxyJump":
            pending = [parse_target(jump.strip()) for jump in proxy.split(",")]
        host, port = str(config.get("Hostname", last.host)), cast(int, config.get("Port", 22))
        command = proxy if way == "ProxyCommand" else None
        hops.insert(0, Hop(last.name, last.name if hops else "", host, port, command, config))
    return hops


def _configure(files: list[str], target: Target) -> SSHClientConfig:
    def read(first: SSHClientConfig | None, host: str, canonical: bool) -> SSHClientConfig:
        again = first is not None
        who = (getpass.getuser(), target.user or (), host, target.port or (), (), ())
        return cast(SSHClientConfig, _Config.load(first, files, again, canonical, again, *who))

    try:
        config = read(None, target.host, False)
        canonical = bool(config.get("CanonicalizeHostname"))
        if not canonical and not config.has_match_final():
            return config
        host = str(config.get("Hostname", target.host))
        return read(config, _qualify(host, config) if canonical else host, canonical)
    except (OSError, ValueError) as error:
        raise Refusal(
            "invalid",
            f"The SSH configuration cannot be used: {error}.",
            "Fix it, or name one with --ssh-config.",
        ) from None


def _qualify(host: str, config: SSHClientConfig) -> str:
    proxied = config.get("ProxyJump") or config.get("ProxyCommand")
    wanted = config.get("CanonicalizeHostname") == "always" or not proxied
    if wanted and host.count(".") <= cast(int, config.get("CanonicalizeMaxDots", 1)):
        for domain in cast(list[str], config.get("CanonicalDomains", [])):
            with suppress(socket.gaierror):
                socket.getaddrinfo(f"{host}.{domain}", None)
                return f"{host}.{domain}"
    return host
