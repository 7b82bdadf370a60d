"""The messages of `blind-count`. A query is local if one party has all its columns, and joint otherwise."""

import math
from typing import Self

import numpy as np

from ppdm_net.arrays import Bitmap, BoolArray, IntArray, RingArray, get_min_dtype, pack_bits, unpack_bits
from ppdm_net.queries.types import ContingencyTableQuery, RowSubsetDefinitions, SparseContingencyTables
from ppdm_net.serialization import CompressedArray, Message

QUERY_OVERHEAD = 2000  # The fixed cost of a permuted column, in rows.


def get_set_bits(bitmap: Bitmap) -> IntArray:
    return unpack_bits(bitmap).nonzero()[0]


class PermutedColumn(Message, frozen=True):
    """A sparse column: which rows are included, and their codes.

    For a tree, a code is (weight index * cardinality + value) * class count + class, as far as the party has each.
    """

    included_rows: CompressedArray
    codes: CompressedArray | None  # None if all are 0.
    weight_factors: list[float]  # The party's factors of the rows' weights. Empty if all are 1.

    @classmethod
    def from_cells(cls, cells: IntArray, has_codes: bool, weight_factors: list[float] | None = None) -> Self:
        """A cell is 0 for an excluded row, and otherwise its code plus 1."""
        is_included = cells.astype(np.bool)
        codes = CompressedArray.from_array(cells.take(is_included.nonzero()[0]) - 1) if has_codes else None
        return cls(CompressedArray.from_array(pack_bits(is_included)), codes, weight_factors or [])

    def get_bitmap(self) -> Bitmap:
        return self.included_rows.to_array().view(np.uint64)

    def get_codes(self, bitmap: Bitmap, row_indices: IntArray) -> IntArray:
        """Return the codes of some included rows. A row's index among the codes is its rank among the set bits."""
        if self.codes is None:
            return np.zeros(len(row_indices), np.int64)
        word_end_ranks = np.cumsum(np.bitwise_count(bitmap), dtype=np.int64)
        word_indices = row_indices >> 6
        remaining_bits = np.bitwise_count(bitmap.take(word_indices) >> (row_indices & 63).view(np.uint64))
        codes: IntArray = (
            self.codes.to_array().take(word_end_ranks.take(word_indices) - remaining_bits).astype(np.int64)
        )
        return codes


class TableRequest(Message, frozen=True):
    """The arrays have an entry for each joint contingency table that involves the party."""

    new_subsets: RowSubsetDefinitions
    local_query: ContingencyTableQuery
    stream_indices: IntArray
    subset_indices: IntArray
    attribute_indices: IntArray  # `REMOTE_ATTRIBUTE` if the party adds only its conditions or the class.
    includes_class: BoolArray


class ItemsetRequest(Message, frozen=True):
    local_itemsets: IntArray
    stream_indices: IntArray
    joint_itemsets: IntArray  # The party's own items of each.


def get_support_dtype(row_count: int) -> np.dtype[np.unsignedinteger]:
    """Return the type in which `masked_products` computes. No support wraps around in it."""
    return get_min_dtype(max(row_count, np.iinfo(np.uint16).max))


class ProductPlan(Message, frozen=True):
    """A block of itemsets, as cells of a matrix: a product of all factors but the last, by a part of the last."""

    factor_sizes: list[int]
    # For each factor but the first and the last, the new products as pairs of indices: an earlier product, and a part.
    stages: list[IntArray]
    requested_cells: Bitmap

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.stages[-1]) if self.stages else self.factor_sizes[0], self.factor_sizes[-1]

    @property
    def vector_count(self) -> int:
        """The vectors that are sent. Each party of a product uploads one, and the last also downloads one."""
        product_vectors = sum((index + 2) * len(pairs) for index, pairs in enumerate(self.stages, 1))
        return sum(self.factor_sizes) + product_vectors

    def count_bytes(self, row_count: int) -> int:
        correction_count = len(self.factor_sizes) * int(np.bitwise_count(self.requested_cells).sum())
        return (self.vector_count * row_count + correction_count) * row_count.bit_length() // 8

    def select_requested_cells(self, matrix: RingArray) -> RingArray:
        return matrix.ravel()[unpack_bits(self.requested_cells, matrix.size)]


class ProductRequest(Message, frozen=True):
    plan: ProductPlan
    stream_index: int
    factor_index: int
    itemsets: IntArray  # The party's parts.


class MaskedMatrix(Message, frozen=True):
    """Integers modulo the first power of two above the row count. Their higher bits are not sent."""

    shape: tuple[int, ...]
    byte_planes: list[RingArray]  # The whole low bytes.
    bit_planes: list[RingArray]  # The bits above those, packed.

    @classmethod
    def from_values(cls, values: RingArray, row_count: int) -> Self:
        byte_count, bit_count = divmod(row_count.bit_length(), 8)
        planes = [(values.ravel() >> shift).astype(np.uint8) for shift in range(0, row_count.bit_length(), 8)]
        bit_planes = [np.packbits(planes[-1] & np.uint8(1 << index)) for index in range(bit_count)]
        return cls(values.shape, list(planes[:byte_count]), list(bit_planes))

    def to_values(self, row_count: int) -> RingArray:
        high_bits = np.zeros(math.prod(self.shape), np.uint8)
        for plane in reversed(self.bit_planes):
            high_bits += high_bits
            high_bits |= np.unpackbits(plane.view(np.uint8), count=len(high_bits))
        values = high_bits.astype(get_support_dtype(row_count))
        for plane in reversed(self.byte_planes):
            values <<= 8
            values |= plane
        return values.reshape(self.shape)


class CoverageRequest(Message, frozen=True):
    first_stream_index: int
    antecedents: IntArray
    includes_class: bool
    uncovered_share: Bitmap | None  # A new XOR share of the uncovered rows, under the permutation of the next field.
    share_stream_index: int


class QueryResponse(Message, frozen=True):
    columns: tuple[PermutedColumn, ...] = ()
    local_tables: tuple[SparseContingencyTables, ...] = ()
    local_counts: IntArray | None = None
    uncovered_shares: tuple[Bitmap, ...] = ()
