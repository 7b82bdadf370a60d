"""The papers' own cryptography, for the `published` protocols. It protects nothing from the server."""

import secrets

import numpy as np
from Crypto.Cipher import AES
from Crypto.Hash import MD5, SHA256
from Crypto.PublicKey import RSA
from Crypto.Signature import pkcs1_15
from Crypto.Util.Padding import pad, unpad

from ppdm_net.arrays import BytesArray

CELL_KEY_COUNT = 10**8


class RsaSigner:
    """Paper 2 "encrypts with the private key", and the public key reads the result. That is a signature."""

    def __init__(self) -> None:
        self._private_key = RSA.generate(2048)
        self.public_key: bytes = self._private_key.public_key().export_key("DER")

    def sign(self, message: bytes) -> bytes:
        return pkcs1_15.new(self._private_key).sign(SHA256.new(message))


def verify_rsa_signature(public_key: bytes, message: bytes, signature: bytes) -> None:
    pkcs1_15.new(RSA.import_key(public_key)).verify(SHA256.new(message), signature)


def generate_cell_key() -> str:
    return f"{secrets.randbelow(CELL_KEY_COUNT):08d}"


class CellCipher:
    """Paper 3: AES-ECB on each cell, under the MD5 hash of an 8-digit key."""

    def __init__(self, digits: str) -> None:
        self._cipher = AES.new(MD5.new(digits.encode()).digest(), AES.MODE_ECB)

    def encrypt(self, cells: list[str]) -> BytesArray:
        """Return ciphertexts that are all as long as the longest."""
        padded_cells = [pad(cell.encode(), AES.block_size) for cell in cells]
        plaintexts = np.array(padded_cells, f"S{max(map(len, padded_cells))}")
        return np.frombuffer(self._cipher.encrypt(plaintexts.tobytes()), plaintexts.dtype)

    def decrypt(self, ciphertexts: BytesArray) -> list[str]:
        plaintexts = np.frombuffer(self._cipher.decrypt(ciphertexts.tobytes()), ciphertexts.dtype)
        return [unpad(plaintext, AES.block_size).decode() for plaintext in plaintexts.tolist()]
