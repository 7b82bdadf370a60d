"""X25519 key agreement, HKDF key derivation, and a keyed hash."""

import hashlib
import secrets
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

KEY_SIZE = 32


@dataclass(frozen=True, repr=False)
class SharedSecret:
    material: bytes
    salt: bytes

    def derive_key(self, label: str) -> bytes:
        """Return an independent key for each `label`, by HKDF-SHA256."""
        return HKDF(SHA256(), KEY_SIZE, self.salt, f"ppdm-net {label}".encode()).derive(self.material)

    def derive_secret(self, label: str) -> SharedSecret:
        return SharedSecret(self.derive_key(label), self.salt)


class EphemeralKeyPair:
    """An X25519 key pair for one session."""

    def __init__(self) -> None:
        self._private_key = X25519PrivateKey.from_private_bytes(secrets.token_bytes(KEY_SIZE))
        self.public_key = self._private_key.public_key().public_bytes_raw()

    def compute_shared_secret(self, peer_public_key: bytes, salt: bytes) -> SharedSecret:
        return SharedSecret(self._private_key.exchange(X25519PublicKey.from_public_bytes(peer_public_key)), salt)


def compute_mac(key: bytes, data: bytes, size: int = 16) -> bytes:
    """Return keyed BLAKE2b with a digest of `size` bytes."""
    return hashlib.blake2b(data, key=key, digest_size=size).digest()
