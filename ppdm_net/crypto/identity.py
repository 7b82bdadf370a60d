"""A role's long-term Ed25519 identity, and its text encodings."""

import base64
import secrets

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ppdm_net.errors import InputError

SIGNATURE_SIZE = 64
_KEY_SIZE = 32
_PUBLIC_KEY_PREFIX = "ed25519:"
_PRIVATE_KEY_PREFIX = "ppdm-private-key-1:"  # The number is the format version.


def _decode_key(text: str, prefix: str) -> bytes:
    text = text.strip()
    key = base64.b64decode(text.removeprefix(prefix), validate=True)
    if not text.startswith(prefix) or len(key) != _KEY_SIZE:
        raise ValueError(f"expected {prefix} followed by {_KEY_SIZE} bytes in Base64")
    return key


class Identity:
    def __init__(self, private_key: str | None = None) -> None:
        """Load `private_key`, or generate a new key if it is None."""
        try:
            seed = (
                secrets.token_bytes(_KEY_SIZE) if private_key is None else _decode_key(private_key, _PRIVATE_KEY_PREFIX)
            )
        except ValueError:
            raise InputError("The key file does not contain a private key from `ppdm keygen`.") from None
        self._signer = Ed25519PrivateKey.from_private_bytes(seed)
        self.private_key = _PRIVATE_KEY_PREFIX + base64.b64encode(seed).decode()
        self.public_key = _PUBLIC_KEY_PREFIX + base64.b64encode(self._signer.public_key().public_bytes_raw()).decode()

    def sign(self, message: bytes) -> bytes:
        return self._signer.sign(message)


def is_public_key(text: str) -> bool:
    try:
        _decode_key(text, _PUBLIC_KEY_PREFIX)
    except ValueError:
        return False
    return True


def verify_signature(public_key: str, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(_decode_key(public_key, _PUBLIC_KEY_PREFIX)).verify(signature, message)
    except ValueError, InvalidSignature:
        return False
    return True
