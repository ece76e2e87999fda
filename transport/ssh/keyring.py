"""The user's key files. Unlocked keys stay in this process's memory, so reconnecting needs no passphrase."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import asyncssh
from asyncssh import SSHCertificate, SSHKey, SSHKeyPair


@dataclass
class UserKey:
    """A key file. With no `private` key it is `locked`, or holds only the public half of an agent's key."""

    path: str
    data: bytes
    public: bytes | None = None
    private: SSHKey | None = None
    locked: bool = False

    def unlock(self, passphrase: str | None) -> bool:
        """Slow by design."""
        try:
            self.private = asyncssh.import_private_key(self.data, passphrase)
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
            self.locked = self.locked or "Passphrase" in str(error)
            return False
        self.public, self.locked = self.private.public_data, False
        return True


class Keyring:
    def __init__(self) -> None:
        self._identities: dict[str, UserKey] = {}

    def read(self, paths: Iterable[str]) -> list[UserKey]:
        """Like ssh, passes over files that cannot be read. Blocks."""
        found: list[UserKey] = []
        for path in dict.fromkeys(paths):
            with suppress(OSError):
                data = Path(path).read_bytes()
                identity = self._identities.get(path)
                if not identity or identity.data != data:
                    identity = self._identities[path] = _identify(path, data)
                found.append(identity)
        return found


def _identify(path: str, data: bytes) -> UserKey:
    identity = UserKey(path, data)
    if not identity.unlock(None):
        for file in (f"{path}.pub", path):
            with suppress(OSError, asyncssh.KeyImportError):
                identity.public = asyncssh.read_public_key(file).public_data
    return identity


def read_certificates(paths: Iterable[str]) -> list[SSHCertificate]:
    found: list[SSHCertificate] = []
    for path in paths:
        with suppress(OSError, asyncssh.KeyImportError):
            found.append(asyncssh.read_certificate(path))
    return found


def offers(key: SSHKey | SSHKeyPair, certificates: list[SSHCertificate]) -> list[SSHKeyPair]:
    """The key with each of its certificates, then bare."""
    bare = asyncssh.load_keypairs([key])[0]
    pairs: list[SSHKeyPair] = []
    for certificate in certificates:
        if certificate.key.public_data == bare.public_data:
            pairs.append(copy.copy(bare))
            pairs[-1].set_certificate(certificate)
    return [*pairs, bare]
