"""Expanding masked codes to shares of one-hot vectors of (class, value).

Input: each row's codes x + R at the server, and R at the shareholders, each modulo its column's size.
Output: shares of a row by class by slot table, with a slot for each code of each column. Leakage: the shape.

1. The server shares the one-hot vectors of its masked codes.
2. The shareholders rotate their shares by R, along the classes and along each column's slots.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ppdm_net.arrays import IntArray, RingArray
from ppdm_net.mpc.context import ServerContext
from ppdm_net.mpc.dealer import DealerResults, split_into_shares
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.serialization import Message

_BATCH_BYTES = 1 << 24
_ROTATION_BATCH_BYTES = 1 << 20  # Stays in the CPU cache.


class OneHotRequest(Message, frozen=True):
    """Asks for the next batch, so that the server does not queue the whole table."""


class OneHotLayout(NamedTuple):
    row_count: int
    class_count: int
    sizes: IntArray  # Of each column.
    dtype: type[np.unsignedinteger]

    @property
    def row_shape(self) -> tuple[int, int]:
        return self.class_count, int(self.sizes.sum())

    @property
    def byte_count(self) -> int:
        return self.row_count * math.prod(self.row_shape) * np.dtype(self.dtype).itemsize

    def get_first_slots(self) -> IntArray:
        first_slots: IntArray = np.cumsum(self.sizes) - self.sizes
        return first_slots

    def split_rows(self, row_count: int, byte_count: int) -> Iterator[slice]:
        """Yield batches of about `byte_count` bytes of the table."""
        batch_size = max(1, byte_count * self.row_count // self.byte_count)
        return (slice(start, min(start + batch_size, row_count)) for start in range(0, row_count, batch_size))


async def deal_one_hot_table(
    server: ServerContext, layout: OneHotLayout, labels: RingArray, columns: Sequence[RingArray]
) -> None:
    for batch in layout.split_rows(layout.row_count, _BATCH_BYTES):
        table = np.zeros((batch.stop - batch.start, *layout.row_shape), layout.dtype)
        slots = np.array([column[batch] for column in columns], np.int64) + layout.get_first_slots()[:, None]
        table[np.arange(len(table)), labels[batch], slots] = 1
        share = split_into_shares(server, Ring.INTEGERS, table)
        await server.parties[0].receive(OneHotRequest)
        await server.parties[0].send(DealerResults([share]))


def _rotate_rows(shares: RingArray, layout: OneHotLayout, label_masks: RingArray, masks: list[RingArray]) -> RingArray:
    rows = np.arange(len(shares))
    classes = (np.arange(layout.class_count) + label_masks[:, None].astype(np.int64)) % layout.class_count
    rotated: RingArray = shares[rows[:, None], classes]
    for first_slot, size, mask in zip(layout.get_first_slots().tolist(), layout.sizes.tolist(), masks, strict=True):
        block = rotated[:, :, first_slot : first_slot + size]
        block[...] = sliding_window_view(np.concatenate([block, block], axis=2), size, axis=2)[rows, :, mask]
    return rotated


async def receive_one_hot_table(
    arithmetic: SharedArithmetic, layout: OneHotLayout, label_masks: RingArray, masks: Sequence[RingArray]
) -> RingArray:
    table = np.empty((layout.row_count, *layout.row_shape), layout.dtype)
    for batch in layout.split_rows(layout.row_count, _BATCH_BYTES):
        if arithmetic.party.index == 0:
            await arithmetic.party.server.send(OneHotRequest())
        shares = await arithmetic.request_shares(None, Ring.INTEGERS, table[batch].shape, layout.dtype)
        for part in layout.split_rows(len(shares), _ROTATION_BATCH_BYTES * (1 + len(masks) // 16)):
            part_masks = [mask[batch][part] for mask in masks]
            table[batch][part] = _rotate_rows(shares[part], layout, label_masks[batch][part], part_masks)
    return table
