"""Translates a host's SSH configuration into asyncssh's connection options."""

import socket
from typing import Any

from asyncssh.encryption import get_encryption_algs
from asyncssh.kex import get_kex_algs
from asyncssh.mac import get_mac_algs
from asyncssh.public_key import get_certificate_algs, get_public_key_algs

from ...rules.refusal import Refusal
from .config import FIX, Config

KEEPALIVE_SECONDS = 15
KEEPALIVES = 3

# Whatever the user's configuration says, nothing is forwarded to a node, and it runs only our command.
_FIXED: dict[str, Any] = {
    "agent_forwarding": False,
    "x11_forwarding": False,
    "request_pty": False,
    "gss_kex": False,
    "gss_delegate_creds": False,
    "compression_algs": ["none"],
    "x509_trusted_certs": None,
    # This package handles configuration, keys and time limits itself, for every hop.
    "config": None,
    "client_keys": None,
    "connect_timeout": None,
    "login_timeout": 0,
}
_SWITCHES = {
    "tcp_keepalive": "TCPKeepAlive",
    "public_key_auth": "PubkeyAuthentication",
    "kbdint_auth": "KbdInteractiveAuthentication",
    "password_auth": "PasswordAuthentication",
}
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


def options(config: Config) -> dict[str, Any]:
    """Return the keyword arguments for `asyncssh.connect`. An empty tuple means asyncssh's default."""
    signatures = get_certificate_algs() + get_public_key_algs()
    rekey_bytes, rekey_seconds = map(int, config.get("RekeyLimit", "0 0").split())
    return {
        **_FIXED,
        **{name: config.get(keyword) not in ("no", "false") for name, keyword in _SWITCHES.items()},
        "username": config.user,
        "family": _FAMILIES.get(config.get("AddressFamily"), socket.AF_UNSPEC),
        "local_addr": (config.get("BindAddress"), 0) if config.get("BindAddress") else (),
        "host_key_alias": config.get("HostKeyAlias") or None,
        "preferred_auth": config.get("PreferredAuthentications") or (),
        "kex_algs": algorithms(config, "KexAlgorithms", get_kex_algs()) or (),
        "encryption_algs": algorithms(config, "Ciphers", get_encryption_algs())
        or "^aes128-gcm@openssh.com,aes256-gcm@openssh.com",
        # The usual ciphers need no MAC, so having none in common is no obstacle.
        "mac_algs": _known(config, "MACs", get_mac_algs()) if config.get("MACs") else (),
        "pubkey_signature_algs": algorithms(config, "PubkeyAcceptedAlgorithms", signatures) or (),
        "ca_signature_algs": algorithms(config, "CASignatureAlgorithms", get_public_key_algs()) or (),
        "rekey_bytes": rekey_bytes or (),
        "rekey_seconds": rekey_seconds or (),
        "keepalive_interval": int(config.get("ServerAliveInterval", "0")) or KEEPALIVE_SECONDS,
        "keepalive_count_max": int(config.get("ServerAliveCountMax", "0")) or KEEPALIVES,  # ssh allows 0
        "env": config.all("SetEnv"),
        "send_env": config.all("SendEnv"),
    }


def algorithms(config: Config, keyword: str, supported: list[bytes]) -> list[str]:
    """Return the configured algorithms that asyncssh supports, or an empty list if none are configured."""
    names = _known(config, keyword, supported)
    if config.get(keyword) and not names:
        cause = f"{config.cite(keyword)} allows only {config.get(keyword)}, which runbus does not have."
        raise Refusal("invalid", cause, FIX)
    return names


def _known(config: Config, keyword: str, supported: list[bytes]) -> list[str]:
    return [name for name in config.get(keyword).split(",") if name.encode() in supported]


def unsupported(config: Config, *keywords: str) -> str:
    """Return a sentence naming those `keywords` that are set. Each can be why ssh works and runbus fails."""
    cited = [config.cite(keyword) for keyword in keywords if config.get(keyword)]
    return f" Unlike ssh, runbus does not use {' or '.join(cited)}." if cited else ""
