"""The server's side of additive secret sharing, in which it is the dealer.

It has one operation: add the masked uploads, apply a fixed function, and share the result again. Every sum is a
secret plus a fresh mask that only the parties know, or else a multiset in a secret order. The primitives that use
those say what they disclose.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import IntArray, RingArray
from ppdm_net.mpc.context import ServerContext
from ppdm_net.mpc.fixed_point import decode_fixed_point, encode_fixed_point
from ppdm_net.mpc.rings import Ring
from ppdm_net.privacy.noise_spec import NoiseSpec
from ppdm_net.queries.count_functions import CountFunction
from ppdm_net.serialization import Message
lazy from ppdm_net.privacy.mechanisms import draw_noise

MAX_SHAREHOLDERS = 3  # The first parties. Any others only provide inputs and receive outputs.


class Operation(StrEnum):
    RESHARE = "reshare"
    OPEN = "open"
    MULTIPLY = "multiply"
    MULTIPLY_MATRICES = "multiply matrices"
    SPLIT_WORD = "split word"
    DECOMPOSE_BITS = "decompose bits"
    TEST_ZERO = "test zero"
    ENCODE_ONE_HOT = "encode one-hot"
    SELECT_MINIMA = "select minima"
    APPLY_FUNCTION = "apply function"


class MaskedOperands(Message, frozen=True):
    operation: Operation
    ring: Ring
    operands: list[RingArray]
    bit_count: int = 0
    receiver_indices: list[int] | None = None  # These parties get the result itself. None shares it.
    segment_starts: IntArray | None = None
    function: CountFunction | None = None
    result_bit_count: int = 0  # Of a function, the fractional bits. Of a decomposition, how many top bits it keeps.
    noise: NoiseSpec | None = None  # The server adds a draw of it to the result.


class DealerRequests(Message, frozen=True):
    """All requests of one round."""

    requests: list[MaskedOperands]


class DealerResults(Message, frozen=True):
    arrays: list[RingArray]


def multiply_elements(ring: Ring, first: RingArray, second: RingArray) -> RingArray:
    product: RingArray = first & second if ring is Ring.BITS else first * second
    return product


def multiply_matrices(ring: Ring, first: RingArray, second: RingArray) -> RingArray:
    """Over bits, only the lowest bit of each element of `first` counts, and it multiplies a whole row of `second`."""
    if ring is Ring.BITS:
        return np.array([np.bitwise_xor.reduce(second[row], axis=0) for row in (first & 1).astype(np.bool)])
    product: RingArray = first @ second
    return product


def decompose_bits(values: RingArray, bit_count: int) -> RingArray:
    """Return bit by value, from the lowest bit."""
    value_bytes = np.ascontiguousarray(values.astype("<u8").view(np.uint8).reshape(-1, 8).T)
    return np.unpackbits(value_bytes, axis=0, count=bit_count, bitorder="little")


def _split_word(request: MaskedOperands, values: RingArray) -> RingArray:
    """Return the bits from `bit_count` up, and the highest bit."""
    return np.array([values >> np.uint64(request.bit_count), values >> np.uint64(63)])


def _encode_one_hot(request: MaskedOperands, indices: RingArray) -> RingArray:
    size = 1 << request.bit_count
    return np.equal.outer(np.arange(size), indices.astype(np.int64) % size).astype(np.uint64)


def _test_zero(request: MaskedOperands, vectors: RingArray, top_bits: RingArray) -> RingArray:
    """Return whether each column of `vectors` has a zero, XOR the bit."""
    results: RingArray = (vectors.min(axis=0) == 0) ^ top_bits
    return results.astype(np.uint8 if request.receiver_indices else np.uint64)


def _select_minima(request: MaskedOperands, keys: RingArray, payloads: RingArray) -> RingArray:
    """Return one-hot vectors of each segment's least key, followed by the payloads there."""
    assert request.segment_starts is not None
    indexed_keys = keys.astype(np.int64) * len(keys) + np.arange(len(keys))
    indices = np.minimum.reduceat(indexed_keys, request.segment_starts) % len(keys)
    is_selected = np.bincount(indices, minlength=len(keys)).astype(np.uint64)
    return np.concatenate([is_selected, payloads[:, indices].ravel()])


def _apply_function(request: MaskedOperands, arguments: RingArray) -> RingArray:
    assert request.function is not None
    values = request.function.evaluate_counts(decode_fixed_point(arguments, request.bit_count))
    return encode_fixed_point(values, request.result_bit_count)


class _Function(NamedTuple):
    apply: Callable[..., RingArray]
    result_ring: Ring | None = None  # None is the ring of the operands.


_FUNCTIONS: Mapping[Operation, _Function] = frozendict(
    {
        Operation.RESHARE: _Function(lambda request, values: values),
        Operation.OPEN: _Function(lambda request, values: values),
        Operation.SELECT_MINIMA: _Function(_select_minima),
        Operation.APPLY_FUNCTION: _Function(_apply_function),
        Operation.MULTIPLY: _Function(lambda request, first, second: multiply_elements(request.ring, first, second)),
        Operation.MULTIPLY_MATRICES: _Function(
            lambda request, first, second: multiply_matrices(request.ring, first, second)
        ),
        Operation.SPLIT_WORD: _Function(_split_word),
        Operation.DECOMPOSE_BITS: _Function(
            lambda request, values: decompose_bits(values, request.bit_count)[-request.result_bit_count :], Ring.FIELD
        ),
        Operation.TEST_ZERO: _Function(_test_zero, Ring.INTEGERS),
        Operation.ENCODE_ONE_HOT: _Function(_encode_one_hot, Ring.INTEGERS),
    }
)


def split_into_shares(server: ServerContext, ring: Ring, values: RingArray) -> RingArray:
    """Return the first party's share. Each other share comes from a keystream that its holder has too."""
    for party in server.parties[1:MAX_SHAREHOLDERS]:
        keystream = server.get_dealer_randomness(party.peer_name).next_keystream()
        values = ring.subtract_elements(values, ring.sample_elements(keystream, values.shape, values.dtype.type))
    return values


def _draw_noise(request: MaskedOperands) -> RingArray | None:
    operand = request.operands[0]
    return draw_noise(request.noise, operand.size).astype(np.uint64).reshape(operand.shape) if request.noise else None


class Dealer:
    def __init__(self, server: ServerContext) -> None:
        self._server = server
        self._top_bits: deque[RingArray] = deque()  # From each comparison's first round, for its second.

    async def serve_round(self, first_upload: DealerRequests) -> None:
        """`first_upload` is the first party's. `RESHARE`, which alone involves all parties, has a round to itself."""
        parties = self._server.parties
        senders = parties if first_upload.requests[0].operation is Operation.RESHARE else parties[:MAX_SHAREHOLDERS]
        draws = [_draw_noise(request) for request in first_upload.requests]
        uploads = [first_upload, *[await party.receive(DealerRequests) for party in senders[1:]]]
        results: defaultdict[int, list[RingArray]] = defaultdict(list)
        for draw, *requests in zip(draws, *(upload.requests for upload in uploads), strict=True):
            result = self._serve_request(requests, draw)
            for receiver_index in requests[0].receiver_indices or [0]:
                results[receiver_index].append(result)
        for receiver_index, arrays in results.items():
            await parties[receiver_index].send(DealerResults(arrays))

    def _serve_request(self, uploads: Sequence[MaskedOperands], noise: RingArray | None) -> RingArray:
        request = uploads[0]
        operands = [
            request.ring.add_all(summands) for summands in zip(*(upload.operands for upload in uploads), strict=True)
        ]
        self._server.record_local_value(lambda: copy.replace(request, operands=operands))
        function = _FUNCTIONS[request.operation]
        top_bits = [self._top_bits.popleft()] if request.operation is Operation.TEST_ZERO else []
        result = function.apply(request, *operands, *top_bits)
        if noise is not None:
            result = result + noise
        if request.operation is Operation.DECOMPOSE_BITS:
            self._top_bits.append(result[-1])
            result = result[:-1]
        if request.receiver_indices:
            return result
        return split_into_shares(self._server, function.result_ring or request.ring, result)
