"""Verifies a hop's host key: against its pin or, to set one, by fingerprint, known_hosts or a prompt."""

from contextlib import suppress
from pathlib import Path

import asyncssh
from asyncssh import SSHKey
from asyncssh.public_key import (
    get_certificate_algs,
    get_default_certificate_algs,
    get_default_public_key_algs,
    get_public_key_algs,
)

from ...actors.link import Prompter
from ...rules.records import Prompt
from ...rules.refusal import Refusal
from .hops import Hop
from .options import algorithms


def _known_hosts(hop: Hop, prefix: str) -> tuple[list[SSHKey], ...]:
    """Return a hop's trusted keys, authorities and revoked keys, from the lines that begin with `prefix`."""
    known = asyncssh.SSHKnownHosts()
    files = hop.config.paths("UserKnownHostsFile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"])
    files += hop.config.paths(
        "GlobalKnownHostsFile", ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"]
    )
    for file in files:
        # Like ssh, skip a missing file or a damaged line.
        with suppress(OSError):
            # asyncssh skips a key whose comment is not ASCII, even a revoked one.
            for line in Path(file).read_text("ascii", "backslashreplace").splitlines():
                if line.lstrip().startswith(prefix):
                    with suppress(ValueError):
                        known.load(line)
    alias = hop.config.get("HostKeyAlias")
    found = known.match(alias or hop.host, "", None if alias or hop.port == 22 else hop.port)
    return list(found[0]), list(found[1]), list(found[2])


def _key_algorithms(hop: Hop) -> list[bytes]:
    """Return the allowed host key types. By default Ed25519 is first, so the fingerprint matches ssh's."""
    chosen = algorithms(hop.config, "HostKeyAlgorithms", get_public_key_algs() + get_certificate_algs())
    usual = sorted(get_default_public_key_algs(), key=lambda name: name != b"ssh-ed25519")
    return [name.encode() for name in chosen if "-cert-" not in name] if chosen else usual


class Trust:
    """Decides on one hop's host key, over as many handshakes as it takes. The constructor reads files.

    A handshake cannot wait for a person, so it fails on an unknown key, and `reconsider` asks afterwards.
    """

    def __init__(self, hop: Hop, pin: str | None, ask: Prompter | None, fingerprint: str | None) -> None:
        if pin is None and ask is None:
            raise Refusal(
                "untrusted-host",
                f"{hop.name} has no pinned host key.",
                "Pin one with `runbus node repin NODE`.",
            )
        self._hop = hop
        self._ask = ask
        self._pin = asyncssh.import_public_key(pin) if pin else None
        self._fingerprint = None if pin else fingerprint
        self._known, authorities, self.revoked = _known_hosts(hop, "@revoked" if pin else "")
        self.authorities = [] if pin or fingerprint else authorities
        self._allowed = _key_algorithms(hop)
        self._refused: list[SSHKey] = []
        self._shown: SSHKey | None = None

    def algorithms(self) -> list[str]:
        """Return the host key types for the next handshake: those of known keys first, refused ones never."""
        wanted = {name for key in ([self._pin] if self._pin else self._known) for name in key.sig_algorithms}
        refused = {name for key in self._refused for name in key.sig_algorithms}
        plain = [name for name in self._allowed if name not in refused]
        certified = get_default_certificate_algs() if self.authorities else []
        return [name.decode() for name in certified + sorted(plain, key=lambda name: name not in wanted)]

    def accepts(self, key: SSHKey) -> bool:
        self._shown = key
        if self._pin:
            return key.public_data == self._pin.public_data
        if self._fingerprint:
            return key.get_fingerprint() == self._fingerprint
        return key in self._known

    async def reconsider(self, error: asyncssh.DisconnectError) -> None:
        """After a failed key exchange, return if another one can succeed, or raise."""
        name, key, self._shown = self._hop.name, self._shown, None
        if isinstance(error, asyncssh.KeyExchangeFailed):
            if not self._refused:
                raise error
            raise self._mismatch()
        if key is None and self.authorities and "revoked" not in error.reason:
            self.authorities = []  # The certificate is no good, but the plain key may be.
        elif key is None:
            raise Refusal(
                "key-changed" if self._pin else "untrusted-host",
                f"The host key of {name} cannot be used: {error.reason}.",
                "Ask its administrator for a new one. For a known node, then run `runbus node repin NODE`.",
            )
        elif self._pin:
            raise Refusal(
                "key-changed",
                f"The host key of {name} is now {key.get_fingerprint()}, "
                f"but {self._pin.get_fingerprint()} is pinned.",
                "Someone may be posing as it. If the change is expected, run `runbus node repin NODE`.",
            )
        elif self._fingerprint:
            self._refused.append(key)  # The fingerprint may be that of another of the host's keys.
            if not self.algorithms():
                raise self._mismatch()
        else:
            await self._confirm(key)
            self._pin, self.authorities = key, []

    def _mismatch(self) -> Refusal:
        shown = ", ".join(key.get_fingerprint() for key in self._refused)
        return Refusal(
            "untrusted-host",
            f"No host key of {self._hop.name} has the fingerprint {self._fingerprint}. It showed {shown}.",
            "Check the address and --fingerprint.",
        )

    async def _confirm(self, key: SSHKey) -> None:
        facts = f"{self._hop.name} shows the {key.get_algorithm()} host key {key.get_fingerprint()}."
        if self._known:
            others = ", ".join(known.get_fingerprint() for known in self._known)
            facts += f" WARNING: known_hosts holds a different key for it: {others}."
        answer = self._ask and await self._ask(Prompt("host-key", f"{facts} Trust it? (yes/no)"))
        if (answer or "").strip().lower() != "yes":
            way_out = "add this jump host to known_hosts" if self._hop.pin else "pass it with --fingerprint"
            raise Refusal(
                "untrusted-host",
                f"{facts} Nothing vouches for it.",
                f"Check it on that machine, then answer yes at a terminal or {way_out}.",
            )
