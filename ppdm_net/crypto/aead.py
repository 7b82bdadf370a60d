"""Authenticated encryption with AES-256-GCM."""

import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.padding import PKCS7

TAG_SIZE = 16
_NONCE_SIZE = 12
_PADDING_BLOCK_SIZE = 128


def add_padding(data: bytes, block_size: int) -> bytes:
    padder = PKCS7(8 * block_size).padder()
    return padder.update(data) + padder.finalize()


def remove_padding(data: bytes, block_size: int) -> bytes:
    unpadder = PKCS7(8 * block_size).unpadder()
    return unpadder.update(data) + unpadder.finalize()


def aead_encrypt(key: bytes, nonce: bytes, plaintext: bytes) -> bytes:
    """The caller must never use a `nonce` twice with one `key`. A short nonce is padded with zeros."""
    return AESGCM(key).encrypt(nonce.ljust(_NONCE_SIZE, b"\0"), plaintext, None)


def aead_decrypt(key: bytes, nonce: bytes, ciphertext: bytes | memoryview) -> bytes:
    try:
        return AESGCM(key).decrypt(nonce.ljust(_NONCE_SIZE, b"\0"), ciphertext, None)
    except InvalidTag:
        raise ValueError("ciphertext is not authentic under this key and nonce") from None


def encrypt_with_random_nonce(key: bytes, plaintext: bytes) -> bytes:
    """For a key that several parties use. The result starts with the nonce."""
    nonce = secrets.token_bytes(_NONCE_SIZE)
    return nonce + aead_encrypt(key, nonce, plaintext)


def decrypt_with_random_nonce(key: bytes, ciphertext: bytes) -> bytes:
    return aead_decrypt(key, ciphertext[:_NONCE_SIZE], ciphertext[_NONCE_SIZE:])


def encrypt_padded(key: bytes, plaintext: bytes) -> bytes:
    """As `encrypt_with_random_nonce`, with padding that hides the exact length."""
    return encrypt_with_random_nonce(key, add_padding(plaintext, _PADDING_BLOCK_SIZE))


def decrypt_padded(key: bytes, ciphertext: bytes) -> bytes:
    return remove_padding(decrypt_with_random_nonce(key, ciphertext), _PADDING_BLOCK_SIZE)
