"""Solving a linear system that is a sum over the parties, so that no role reads its matrix.

Input: a positive semidefinite H_i and a vector g_i at each party. Output: at every party, the solution of H x = g for
the sums H and g, and a basis of the null space of H. On request, also some quadratic forms of the inverse of H.
Leakage: the server learns R H R^T and R g for a secret random R. That gives the rank of H, g^T H^-1 g, and each
eigenvalue of H up to a factor of `_MAX_CONDITION`**2, but no direction. The blinding is statistical, not perfect.

1. The parties draw a fresh matrix from the group secret, and raise its smallest singular values to get R.
2. They secure-sum R H_i R^T and R g_i to the server, which solves that system and broadcasts the solution y.
3. The parties compute x = R^T y.
4. For a quadratic form in t, the server secret-shares its inverse M. Each shareholder computes (R t)^T [M] (R t),
   and drops the low bits, which would be further equations in M. The parties secure-sum the results.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ppdm_net.arrays import FloatArray
from ppdm_net.crypto.prg import Keystream
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.dealer import MAX_SHAREHOLDERS
from ppdm_net.mpc.fixed_point import decode_fixed_point, encode_fixed_point, pack_integers, unpack_integer_sums
from ppdm_net.mpc.secure_aggregation import MaskedVector, add_masked_vectors, compute_secure_bigint_sum
from ppdm_net.queries.kernels.regression import invert_hessian
from ppdm_net.serialization import Message

_MAX_CONDITION = 32
_MANTISSA_BITS = 52
_SHARE_BYTES = 24  # Holds the product of three mantissas, summed over up to 2**32 entries.
_RESULT_BITS = 8 * _SHARE_BYTES - 2 * _MANTISSA_BITS


class BlindedSystem(MaskedVector, frozen=True):
    """The upper triangle of the matrix, then the vector."""

    size: int


class BlindedSolution(Message, frozen=True):
    solution: FloatArray
    null_directions: FloatArray
    quadratic_form: float


class InverseRequest(Message, frozen=True):
    pass


class InverseShare(Message, frozen=True):
    exponent: int  # The inverse is the sum of the shares times 2**exponent.
    share: bytes  # Only for the first party. The other shareholders read theirs from a keystream.


def _get_fractional_bits(size: int) -> int:
    """Diagonal entries of at most 1 bound the norms of H and g by `size`, and R has the norm 1."""
    return 62 - size.bit_length()


def _draw_blinding_matrix(keystream: Keystream, size: int) -> FloatArray:
    entries = keystream.read_array(size * size, np.uint32).view(np.int32).reshape(size, size)
    left_vectors, singular_values, right_vectors = np.linalg.svd(entries)
    factors = np.maximum(singular_values / singular_values[0], 1 / _MAX_CONDITION)
    matrix: FloatArray = left_vectors * factors @ right_vectors
    return matrix


def _to_big_integers(values: FloatArray) -> NDArray[np.object_]:
    return np.rint(np.ldexp(values, _MANTISSA_BITS)).astype(np.int64).astype(object)


def _decode_share(data: bytes) -> NDArray[np.object_]:
    elements = (data[start : start + _SHARE_BYTES] for start in range(0, len(data), _SHARE_BYTES))
    return np.array([int.from_bytes(element, "little") for element in elements], object)


class BlindedSolver:
    """A party's side."""

    _blinding_matrix: FloatArray

    def __init__(self, party: PartyContext) -> None:
        self._party = party

    async def solve_system(self, matrix: FloatArray, vector: FloatArray) -> BlindedSolution:
        party, size = self._party, len(vector)
        blinding = self._blinding_matrix = _draw_blinding_matrix(party.shared_randomness.next_keystream(), size)
        entries = np.append((blinding @ matrix @ blinding.T)[np.triu_indices(size)], blinding @ vector)
        masks = party.pairwise_masks.read_array(len(entries), np.uint64)
        await party.server.send(BlindedSystem(encode_fixed_point(entries, _get_fractional_bits(size)) + masks, size))
        result = await party.server.receive(BlindedSolution)
        return BlindedSolution(blinding.T @ result.solution, blinding.T @ result.null_directions, result.quadratic_form)

    async def open_inverse_forms(self, vectors: FloatArray) -> FloatArray:
        """Return t^T H^-1 t for each row t of `vectors`, with the H of the last system."""
        party, size = self._party, vectors.shape[1]
        await party.server.send(InverseRequest())
        response = await party.server.receive(InverseShare)
        blinded_vectors = vectors @ self._blinding_matrix.T
        norms = np.linalg.norm(blinded_vectors, axis=1)
        summands = [0] * len(vectors)
        if party.index < MAX_SHAREHOLDERS:
            data = response.share or party.dealer_randomness.next_keystream().read_bytes(size * size * _SHARE_BYTES)
            factors = _to_big_integers(blinded_vectors / norms[:, None])
            products = (factors @ _decode_share(data).reshape(size, size) * factors).sum(axis=1)
            summands = [(product >> 2 * _MANTISSA_BITS) % (1 << _RESULT_BITS) for product in products]
        packed_sums = await compute_secure_bigint_sum(party, pack_integers(summands, _RESULT_BITS))
        sums = unpack_integer_sums(packed_sums, _RESULT_BITS, len(party.party_names))
        forms = np.array([float(total % (1 << _RESULT_BITS)) for total in sums])
        return np.ldexp(forms, response.exponent) * np.square(norms)


class BlindedSystemServer:
    _inverse: FloatArray

    def __init__(self, server: ServerContext) -> None:
        self._server = server

    async def serve_system(self, uploads: Sequence[BlindedSystem]) -> None:
        size = uploads[0].size
        entries = decode_fixed_point(add_masked_vectors(uploads), _get_fractional_bits(size))
        matrix = np.zeros((size, size))
        matrix[np.triu_indices(size)] = matrix.T[np.triu_indices(size)] = entries[:-size]
        self._server.record_local_value(lambda: ObservedMatrix(matrix))
        self._inverse, null_directions = invert_hessian(matrix)
        solution = self._inverse @ entries[-size:]
        await self._server.broadcast(BlindedSolution(solution, null_directions, float(solution @ entries[-size:])))

    async def share_inverse(self) -> None:
        _, exponent = math.frexp(np.abs(self._inverse).max())
        share = _to_big_integers(np.ldexp(self._inverse, -exponent)).ravel()
        first_party, *other_parties = self._server.parties
        for party in other_parties[: MAX_SHAREHOLDERS - 1]:
            keystream = self._server.get_dealer_randomness(party.peer_name).next_keystream()
            share = share - _decode_share(keystream.read_bytes(len(share) * _SHARE_BYTES))
        data = b"".join((element % 256**_SHARE_BYTES).to_bytes(_SHARE_BYTES, "little") for element in share)
        for party in self._server.parties:
            await party.send(InverseShare(exponent - _MANTISSA_BITS, data if party is first_party else b""))


class ObservedMatrix(Message, frozen=True):
    """What the server saw, for its own transcript. It is never sent."""

    matrix: FloatArray
