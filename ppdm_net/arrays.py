"""Array types, and the array operations that several packages share."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool]
type IntArray = NDArray[np.integer]
type FloatArray = NDArray[np.float64]
type CountArray = NDArray[np.integer | np.float64]  # Fractional for weighted rows and for estimates.
type RingArray = NDArray[np.unsignedinteger]  # Elements of the integers modulo 2**bits, where the dtype sets bits.
type Bitmap = NDArray[np.uint64]  # Bit i is bit i % 64 of element i // 64.
type BytesArray = NDArray[np.bytes_]

_BINCOUNT_BATCH_SIZE = 1 << 16  # Keeps the index copy that `np.bincount` makes in the CPU cache.
_MAX_PAIRED_CODES = 32


def get_min_dtype(max_value: int) -> np.dtype[np.unsignedinteger]:
    return np.min_scalar_type(max_value)


def reduce_modulo[T: np.integer](values: NDArray[T], modulus: int) -> NDArray[T]:
    """Return `values % modulus`. numpy vectorizes the division by a scalar, but not the remainder."""
    divisor = values.dtype.type(modulus)
    remainders: NDArray[T] = values - values // divisor * divisor
    return remainders


def pack_bits(flags: BoolArray) -> Bitmap:
    packed_bytes = np.packbits(flags, bitorder="little")
    bitmap = np.zeros((len(flags) + 63) // 64, "<u8")
    bitmap.view(np.uint8)[: len(packed_bytes)] = packed_bytes
    return bitmap


def unpack_bits(bitmap: Bitmap, bit_count: int | None = None) -> BoolArray:
    return np.unpackbits(bitmap.view(np.uint8), count=bit_count, bitorder="little").view(np.bool)


def compute_contingency_table(
    first_codes: IntArray, second_codes: IntArray, shape: tuple[int, int], weights: FloatArray | None = None
) -> CountArray:
    """Return the count, or the total weight, of each (first code, second code) pair."""
    cell_count = shape[0] * shape[1]
    dtype = get_min_dtype(cell_count)
    cells = first_codes.astype(dtype)
    cells *= dtype.type(shape[1])
    cells += second_codes.astype(dtype, copy=False)
    return (count_codes(cells, cell_count) if weights is None else np.bincount(cells, weights, cell_count)).reshape(
        shape
    )


def count_codes(codes: IntArray, code_count: int) -> IntArray:
    if codes.dtype == np.uint8 and code_count <= _MAX_PAIRED_CODES and len(codes) >= _BINCOUNT_BATCH_SIZE:
        paired_length = len(codes) // 2 * 2  # Counting two adjacent codes as one halves the work.
        pairs = np.ascontiguousarray(codes[:paired_length]).view(np.uint16)
        pair_counts = count_codes(pairs, 256 * code_count).reshape(code_count, 256)[:, :code_count]
        last_counts = np.bincount(codes[paired_length:], minlength=code_count)
        totals: IntArray = pair_counts.sum(axis=0) + pair_counts.sum(axis=1) + last_counts
        return totals
    batch_size = max(_BINCOUNT_BATCH_SIZE, code_count)
    counts = np.bincount(codes[:batch_size], minlength=code_count)
    for start in range(batch_size, len(codes), batch_size):
        counts += np.bincount(codes[start : start + batch_size], minlength=code_count)
    return counts


def split_into_shapes[T: np.generic](values: NDArray[T], shapes: Sequence[tuple[int, ...]]) -> list[NDArray[T]]:
    """Undo the concatenation of flattened arrays."""
    parts = np.split(values, np.cumsum([math.prod(shape) for shape in shapes], dtype=np.int64))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]


def split_by_cost(costs: IntArray, budget: int) -> Iterator[slice]:
    """Yield consecutive slices whose total cost is at most `budget`, or which hold one element."""
    cumulative_costs = np.cumsum(costs)
    start = 0
    while start < len(costs):
        cost_limit = int(cumulative_costs[start]) - int(costs[start]) + budget
        end = max(start + 1, int(np.searchsorted(cumulative_costs, cost_limit, "right")))
        yield slice(start, end)
        start = end


def find_segment_starts(sorted_keys: IntArray) -> IntArray:
    """Return the first index of each segment of equal keys."""
    is_start = np.ones(len(sorted_keys), np.bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def sum_segments[T: np.number](values: NDArray[T], segment_starts: IntArray) -> NDArray[T]:
    """Sum each segment of the last axis."""
    sums: NDArray[T] = np.add.reduceat(values, segment_starts, axis=-1)
    return sums


def get_segment_offsets(lengths: IntArray) -> IntArray:
    """Return each element's index within its segment, for consecutive segments of the given lengths."""
    offsets: IntArray = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return offsets


def get_segment_ids(segment_starts: IntArray, length: int) -> IntArray:
    """Return the index of the segment that contains each of `length` elements."""
    return np.repeat(np.arange(len(segment_starts)), np.diff(segment_starts, append=length))


def add_elementwise[T: np.number](first: Sequence[NDArray[T]], second: Sequence[NDArray[T]]) -> list[NDArray[T]]:
    return list(map(np.add, first, second, strict=True))


def group_indices(codes: IntArray, code_count: int) -> list[IntArray]:
    """Return the ascending indices at which each code occurs."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(count_codes(codes, code_count))[:-1])
