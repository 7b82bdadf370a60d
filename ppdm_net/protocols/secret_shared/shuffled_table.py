"""A shareholder's shares of the shuffled rows of a vertical partition: their sums, and conditions on their codes."""

from functools import cached_property, reduce

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray, RingArray
from ppdm_net.mpc.comparison import compare_with_zero
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.protocols.secret_shared.vertical_setup import SetupRequest, ShuffledShares
from ppdm_net.queries.kernels.row_subsets import RowSubset

_BATCH_BYTES = 1 << 19  # Stays in the CPU cache.
_MAX_NARROW_SUM = (1 << 15) - 1  # The most rows whose 16-bit shares can be added before they are widened.


def _pack_words(bits: RingArray) -> RingArray:
    """Pack each row of `bits` into 64-bit words."""
    packed = np.packbits(bits, axis=1)
    return np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view(np.uint64)


class ShuffledTable:
    """The low bits of additive shares are XOR shares, so conditions need no multiplication."""

    def __init__(self, arithmetic: SharedArithmetic, setup: SetupRequest, shares: ShuffledShares) -> None:
        self.arithmetic = arithmetic
        self.setup = setup
        self.layout = setup.get_layout()
        self.first_slots = self.layout.get_first_slots()
        self.cardinalities = setup.schema.get_cardinalities()
        self._one_hot_table, self._sorted_codes = shares
        self._slot_words: dict[int, RingArray] = {}  # By attribute: each row's XOR share of its one-hot code.

    def _get_block(self, attribute_index: int) -> RingArray:
        """Return row by class by slot."""
        first_slot = self.first_slots[attribute_index]
        return self._one_hot_table[:, :, first_slot : first_slot + self.layout.sizes[attribute_index]]

    @cached_property
    def label_shares(self) -> RingArray:
        """Row by class one-hot vectors."""
        shares: RingArray = np.einsum("rcs->rc", self._get_block(int(self.layout.sizes.argmin())))
        return shares

    def encode_weights(self, rows: RowSubset) -> RingArray:
        weights = np.ones(len(rows.row_indices)) if rows.weights is None else rows.weights
        return self.setup.count_encoding.encode_counts(weights)

    async def sum_subsets(self, subsets: list[RowSubset]) -> RingArray:
        """Return subset by class by slot weights, in the set-up's count encoding."""
        if self.setup.count_encoding.byte_width <= self._one_hot_table.itemsize:
            return np.array(list(map(self._sum_rows, subsets)), np.uint64)
        parts = [np.split(rows, range(_MAX_NARROW_SUM, len(rows), _MAX_NARROW_SUM)) for rows, _ in subsets]
        sums = await self.arithmetic.widen_shares(
            np.array([self._sum_rows(RowSubset(rows, None)) for part in parts for rows in part])
        )
        totals: RingArray = np.add.reduceat(sums, np.cumsum([0, *map(len, parts[:-1])]))
        return totals

    def _sum_rows(self, rows: RowSubset) -> RingArray:
        total = np.zeros(self.layout.row_shape, self.layout.dtype)
        weights = self.encode_weights(rows) if self.setup.count_encoding.fractional_bits else None
        for batch in self.layout.split_rows(len(rows.row_indices), _BATCH_BYTES):
            shares = self._one_hot_table.take(rows.row_indices[batch], axis=0)
            total += (
                shares.sum(axis=0, dtype=total.dtype) if weights is None else np.einsum("r,rcs", weights[batch], shares)
            )
        return total

    def get_sorting_entries(self, table_index: int, rows: RowSubset, attribute_index: int) -> RingArray:
        """Return the input of `create_sorted_chunk`. A row whose value is missing has the last code, and no weight."""
        weights = self._get_block(attribute_index)[rows.row_indices, :, 0].T * self.encode_weights(rows)
        table_indices = self.arithmetic.share_constant(np.full(len(rows.row_indices), table_index, np.uint64))
        return np.vstack([table_indices, self._sorted_codes[attribute_index][:, rows.row_indices], weights])

    async def _compare_codes(self, row_indices: IntArray, attribute_index: int, code_masks: BoolArray) -> RingArray:
        is_step = np.diff(code_masks, prepend=False)
        steps = np.flatnonzero(is_step.any(axis=0))
        thresholds = self.arithmetic.share_constant(steps.astype(np.uint64)[:, None])
        differences = self._sorted_codes[attribute_index][0, row_indices] - thresholds
        is_reached = await compare_with_zero(self.arithmetic, differences, code_masks.shape[1].bit_length() + 1)
        bits: RingArray = is_step[:, steps].view(np.uint8) @ is_reached.astype(np.uint8)
        return bits

    async def share_conditions(self, row_indices: IntArray, attribute_index: int, code_masks: BoolArray) -> RingArray:
        """Return mask by packed row: XOR shares of whether the row's code is in the mask. The last code is missing."""
        if attribute_index in self._sorted_codes:
            return np.packbits(await self._compare_codes(row_indices, attribute_index, code_masks) & 1, axis=1)
        if attribute_index not in self._slot_words:
            slot_shares = reduce(np.bitwise_xor, self._get_block(attribute_index).swapaxes(0, 1))
            self._slot_words[attribute_index] = _pack_words(slot_shares.astype(np.uint8) & np.uint8(1))
        words = self._slot_words[attribute_index].take(row_indices, axis=0)
        parities = [
            np.bitwise_count(np.bitwise_xor.reduce(words & mask, axis=1)) & np.uint8(1)
            for mask in _pack_words(code_masks.view(np.uint8))
        ]
        return np.packbits(parities, axis=1)
