"""Class-conditional moments for a party without the target, by a shared permutation and one-time pads.

Input: the owner's columns, and a label holder's labels. Output: each column's moments, at the server.
Leakage: the output. For a category, the server also sees (code, label) pairs in a random order, which is equivalent.

1. For each column, the owner and the label holder derive a permutation of the rows and three pads for each row.
2. The owner sends permuted codes, or for a number the fixed-point values 1, x and x**2, each plus its pad.
3. The label holder sends the permuted labels, and for a number each class's sum of the pads.
4. The server sums the owner's values by class, and subtracts the pad sums.
"""

import numpy as np

from ppdm_net.arrays import IntArray, RingArray
from ppdm_net.crypto.prg import Keystream, generate_permutation
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.fixed_point import encode_fixed_point
from ppdm_net.net.channel import Channel
from ppdm_net.queries.kernels.moments import (
    FRACTIONAL_BITS,
    PowerSums,
    convert_power_sums,
    count_categories,
    get_cardinalities,
)
from ppdm_net.queries.types import CategoryCounts, ColumnMoments, NumericMoments
from ppdm_net.serialization import CompressedArray, Message

_POWER_COUNT = 3
_MANTISSA_BITS = 52


class ColumnMetadata(Message, frozen=True):
    matched_row_count: int  # Of the whole session, which bounds that of a split.
    cardinalities: list[int | None]


class ColumnRequest(Message, frozen=True):
    first_stream_index: int
    fractional_bits: int


class LabelRequest(Message, frozen=True):
    first_stream_index: int
    is_numeric: list[bool]


class MaskedPowers(Message, frozen=True):
    values: RingArray  # Power by row.


class PermutedLabels(Message, frozen=True):
    labels: CompressedArray
    pad_sums: RingArray | None  # Power by class.


def _read_pads(keystream: Keystream, row_count: int) -> RingArray:
    return keystream.read_array(_POWER_COUNT * row_count, np.uint64).reshape(_POWER_COUNT, row_count)


def _sum_by_class(values: RingArray, labels: IntArray, class_count: int) -> RingArray:
    sums = np.zeros((_POWER_COUNT, class_count), np.uint64)
    for power_sums, power_values in zip(sums, values, strict=True):
        np.add.at(power_sums, labels, power_values)
    return sums


async def send_columns(party: PartyContext, table: Table, matched_row_count: int) -> None:
    await party.server.send(ColumnMetadata(matched_row_count, get_cardinalities(table.columns)))
    request = await party.server.receive(ColumnRequest)
    for stream_index, column in enumerate(table.columns, request.first_stream_index):
        keystream = party.indexed_randomness.next_keystream(stream_index)
        permuted = column.select_rows(generate_permutation(keystream, table.row_count))
        if isinstance(permuted, CategoricalColumn):
            await party.server.send(CompressedArray.from_array(permuted.codes))
            continue
        values = np.nan_to_num(permuted.values)
        powers = _read_pads(keystream, table.row_count)
        powers[0] += permuted.is_not_null()
        powers[1:] += encode_fixed_point(np.array([values, values**2]), request.fractional_bits)
        await party.server.send(MaskedPowers(powers))


async def send_labels(party: PartyContext, target: CategoricalColumn, request: LabelRequest) -> None:
    row_count = len(target.codes)
    for stream_index, is_numeric in enumerate(request.is_numeric, request.first_stream_index):
        keystream = party.indexed_randomness.next_keystream(stream_index)
        labels = target.codes[generate_permutation(keystream, row_count)]
        pad_sums = (
            _sum_by_class(_read_pads(keystream, row_count), labels, len(target.categories)) if is_numeric else None
        )
        await party.server.send(PermutedLabels(CompressedArray.from_array(labels), pad_sums))


async def compute_column_moments(
    server: ServerContext, owner: Channel, label_holder: Channel, class_count: int, noise: float
) -> list[ColumnMoments]:
    metadata = await owner.receive(ColumnMetadata)
    first_stream_index = server.reserve_stream_indices(len(metadata.cardinalities))
    # The squares of standardized values sum to the row count. The margins allow for the noise and for chance.
    max_square_sum = int((metadata.matched_row_count + 64) * (1 + 2 * noise) ** 2)
    fractional_bits = 61 - max_square_sum.bit_length()
    await owner.send(ColumnRequest(first_stream_index, fractional_bits))
    await label_holder.send(
        LabelRequest(first_stream_index, [cardinality is None for cardinality in metadata.cardinalities])
    )
    columns: list[ColumnMoments] = []
    for cardinality in metadata.cardinalities:
        label_message = await label_holder.receive(PermutedLabels)
        labels = label_message.labels.to_array()
        if cardinality is None:
            assert label_message.pad_sums is not None
            masked_sums = _sum_by_class((await owner.receive(MaskedPowers)).values, labels, class_count)
            columns.append(_decode_moments(masked_sums - label_message.pad_sums, fractional_bits))
        else:
            codes = (await owner.receive(CompressedArray)).to_array()
            columns.append(CategoryCounts(count_categories(codes, cardinality, labels, class_count)))
    return columns


def _decode_moments(power_sums: RingArray, fractional_bits: int) -> NumericMoments:
    """A variance within the rounding error of the fixed-point squares is that of a constant, and becomes 0."""
    moments = convert_power_sums(
        [
            PowerSums(
                count,
                value_sum << (FRACTIONAL_BITS - fractional_bits),
                square_sum << (2 * FRACTIONAL_BITS - fractional_bits),
            )
            for count, value_sum, square_sum in power_sums.view(np.int64).T.tolist()
        ]
    )
    rounding_errors = np.ldexp(2 * (1 + np.abs(moments.means)) ** 2, -min(fractional_bits, _MANTISSA_BITS - 1))
    return NumericMoments(
        moments.counts, moments.means, np.where(moments.variances > rounding_errors, moments.variances, 0.0)
    )
