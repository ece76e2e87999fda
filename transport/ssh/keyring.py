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
        """Try to load the private key, and return whether that worked. Key derivation makes this slow."""
        try:
            self.private = asyncssh.import_private_key(self.data, passphrase)
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
            self.locked = self.locked or "Passphrase" in str(error)
            return False
        self.public, self.locked = self.private.public_data, False
        return True


class Keyring:
    def __init__(self) -> None:
        self._keys: dict[str, UserKey] = {}

    def read(self, paths: Iterable[str]) -> list[UserKey]:
        """Load these key files, skipping those that cannot be read, as ssh does. This blocks."""
        found: list[UserKey] = []
        for path in dict.fromkeys(paths):
            with suppress(OSError):
                data = Path(path).read_bytes()
                key = self._keys.get(path)
                if not key or key.data != data:
                    key = self._keys[path] = _load_key(path, data)
                found.append(key)
        return found


def _load_key(path: str, data: bytes) -> UserKey:
    key = UserKey(path, data)
    if not key.unlock(None):
        for file in (f"{path}.pub", path):
            with suppress(OSError, asyncssh.KeyImportError):
                key.public = asyncssh.read_public_key(file).public_data
    return key


def read_certificates(paths: Iterable[str]) -> list[SSHCertificate]:
    found: list[SSHCertificate] = []
    for path in paths:
        with suppress(OSError, asyncssh.KeyImportError):
            found.append(asyncssh.read_certificate(path))
    return found


def offers(key: SSHKey | SSHKeyPair, certificates: list[SSHCertificate]) -> list[SSHKeyPair]:
    """Return the key pairs to offer a server: the key with each of its certificates, then the bare key."""
    bare = asyncssh.load_keypairs([key])[0]
    pairs: list[SSHKeyPair] = []
    for certificate in certificates:
        if certificate.key.public_data == bare.public_data:
            pairs.append(copy.copy(bare))
            pairs[-1].set_certificate(certificate)
    return [*pairs, bare]
