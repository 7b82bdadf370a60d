"""Deterministic encryption, which lets the server compare values that it cannot read."""

import hashlib

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ppdm_net.arrays import BytesArray, IntArray
from ppdm_net.crypto.aead import add_padding, remove_padding

_AES_BLOCK_SIZE = 16
_PADDING_BLOCK_SIZE = 48
_HASHED_ID_MARKER = 255


class DeterministicCipher:
    """AES-SIV: equal plaintexts in one `context` give equal ciphertexts. Lengths are hidden to within 48 bytes."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESSIV(key)

    def encrypt(self, context: bytes, plaintext: bytes) -> bytes:
        return self._cipher.encrypt(add_padding(plaintext, _PADDING_BLOCK_SIZE), [context])

    def decrypt(self, context: bytes, ciphertext: bytes) -> bytes:
        return remove_padding(self._cipher.decrypt(ciphertext, [context]), _PADDING_BLOCK_SIZE)


def _encode_id_blocks(ids: pl.Series) -> NDArray[np.uint8]:
    """Return one AES block for each ID: its zero-padded bytes and its length, or its hash and a marker."""
    lengths = ids.str.len_bytes().to_numpy().astype(np.int64)
    concatenated = np.frombuffer(ids.str.join("").item().encode() + bytes(_AES_BLOCK_SIZE), np.uint8)
    blocks: NDArray[np.uint8] = sliding_window_view(concatenated, _AES_BLOCK_SIZE)[np.cumsum(lengths) - lengths]
    prefix_masks = 255 * np.tri(_AES_BLOCK_SIZE + 1, _AES_BLOCK_SIZE, -1, np.uint8)
    blocks &= prefix_masks.take(np.minimum(lengths, _AES_BLOCK_SIZE), axis=0)
    long_indices = np.flatnonzero(lengths >= _AES_BLOCK_SIZE)
    long_ids = ids.gather(long_indices).cast(pl.Binary).to_list()
    digests = b"".join([hashlib.blake2s(long_id).digest() for long_id in long_ids])
    blocks[long_indices] = np.frombuffer(digests, np.uint8).reshape(-1, 32)[:, :_AES_BLOCK_SIZE]
    blocks[:, -1] = np.where(lengths < _AES_BLOCK_SIZE, lengths, _HASHED_ID_MARKER)
    return blocks


def compute_sorted_pseudonyms(key: bytes, ids: pl.Series) -> tuple[BytesArray, IntArray]:
    """Return the IDs' pseudonyms in ascending order, and the index of the ID behind each."""
    encryptor = Cipher(algorithms.AES(key), modes.ECB()).encryptor()  # AES as a pseudorandom permutation.
    pseudonyms = np.frombuffer(encryptor.update(_encode_id_blocks(ids).reshape(-1).data), f"S{_AES_BLOCK_SIZE}")
    # Sorting by the first eight bytes is fast, and leaves the exact sort almost nothing to do.
    order = np.argsort(pseudonyms.view(">u8")[::2].astype(np.uint64))
    order = order[np.argsort(pseudonyms[order], kind="stable")]
    return pseudonyms[order], order
