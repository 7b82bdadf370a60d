"""A pseudorandom generator from AES-256 in counter mode, and the masks and permutations that it produces."""

import secrets
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from ppdm_net.arrays import IntArray, reduce_modulo
from ppdm_net.crypto.key_exchange import KEY_SIZE


class Keystream:
    """Roles with the same key and `stream_index` that make the same reads get the same values."""

    def __init__(self, key: bytes, stream_index: int = 0) -> None:
        initial_counter = stream_index.to_bytes(8) + bytes(8)
        self._encryptor = Cipher(algorithms.AES(key), modes.CTR(initial_counter)).encryptor()

    def read_bytes(self, byte_count: int) -> bytes:
        return self._encryptor.update(bytes(byte_count))

    def read_integer(self, byte_count: int) -> int:
        return int.from_bytes(self.read_bytes(byte_count), "little")

    def read_array[T: np.unsignedinteger](self, count: int, dtype: type[T]) -> NDArray[T]:
        values = np.empty(count, np.dtype(dtype).newbyteorder("<"))
        if count:
            self._encryptor.update_into(bytes(values.nbytes), values.view(np.uint8).data)
        return values

    def read_residues(self, count: int, modulus: int) -> NDArray[np.uint8]:
        """Return values below `modulus`, which is at most 256. Their distance from uniform is below 2**-24."""
        return reduce_modulo(self.read_array(count, np.uint32), modulus).astype(np.uint8)


class PairwiseMasks:
    """One party's masks, which sum to zero over all parties.

    Each pair of parties shares a keystream. The party with the lower index adds it, and the other subtracts it.
    """

    def __init__(self, lower_peer_keys: list[bytes], higher_peer_keys: list[bytes]) -> None:
        self._added = [Keystream(key) for key in higher_peer_keys]
        self._subtracted = [Keystream(key) for key in lower_peer_keys]

    def read_array[T: np.unsignedinteger](self, count: int, dtype: type[T]) -> NDArray[T]:
        mask = np.zeros(count, dtype)
        for keystream in self._added:
            mask += keystream.read_array(count, dtype)
        for keystream in self._subtracted:
            mask -= keystream.read_array(count, dtype)
        return mask

    def get_keystreams(self) -> tuple[list[Keystream], list[Keystream]]:
        """Return those that this party adds and those that it subtracts, for masks in another ring."""
        return self._added, self._subtracted

    def read_integer(self, byte_count: int) -> int:
        added = sum(keystream.read_integer(byte_count) for keystream in self._added)
        return added - sum(keystream.read_integer(byte_count) for keystream in self._subtracted)


class KeystreamSequence:
    """Indexed keystreams under one key. Indices only increase, so no mask or permutation is used twice."""

    def __init__(self, key: bytes | None = None) -> None:
        self._key = key or secrets.token_bytes(KEY_SIZE)
        self._next_index = 0

    def next_keystream(self, stream_index: int | None = None) -> Keystream:
        """Return the next keystream. With `stream_index`, skip those of the queries that this party has no part in."""
        if stream_index is None:
            stream_index = self._next_index
        if stream_index < self._next_index:
            raise RuntimeError(
                f"stream_index must be at least {self._next_index}, got {stream_index}: keystreams cannot be reused"
            )
        self._next_index = stream_index + 1
        return Keystream(self._key, stream_index)

    def next_key(self) -> bytes:
        return self.next_keystream().read_bytes(KEY_SIZE)

    def next_permutation(self, length: int) -> IntArray:
        return generate_permutation(self.next_keystream(), length)

    def invert_permutation[T: np.generic](self, stream_index: int, permuted: NDArray[T]) -> NDArray[T]:
        """Undo the permutation that was read first from the earlier keystream `stream_index`."""
        restored = np.empty_like(permuted)
        restored[generate_permutation(Keystream(self._key, stream_index), len(permuted))] = permuted
        return restored


@lru_cache(maxsize=1)
def _get_index_range(length: int) -> NDArray[np.uint64]:
    return np.arange(length, dtype=np.uint64)


def generate_permutation(keystream: Keystream, length: int) -> IntArray:
    """Return the argsort of random keys. Each key carries its index in its low bits, since `sort` is faster."""
    index_mask = np.uint64((1 << length.bit_length()) - 1)
    sort_keys = keystream.read_array(length, np.uint64)
    sort_keys &= ~index_mask
    sort_keys |= _get_index_range(length)
    sort_keys.sort()
    sort_keys &= index_mask
    return sort_keys.view(np.int64)
