"""The hub's one key pair, which signs for all of its agents."""

from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ...rules.refusal import Refusal
from ...store.retention import bundles

_PEM = serialization.Encoding.PEM


class SigningKey:
    """The key at `path`, created if it is missing. It is RSA, which every ActivityPub server verifies."""

    def __init__(self, path: Path) -> None:
        with bundles.explained(path):
            if not path.exists():
                made = rsa.generate_private_key(65537, 2048)
                form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
                bundles.write(path, [made.private_bytes(_PEM, *form)])
            pem = path.read_bytes()
        try:
            key = serialization.load_pem_private_key(pem, None)
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, rsa.RSAPrivateKey):
            raise Refusal("damaged", f"{path} holds no RSA key.", "Delete it, and the hub makes a new one.")
        self.private = key
        self.public_pem = (
            key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
        )
