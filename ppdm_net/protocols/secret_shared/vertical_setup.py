"""The set-up of one tree over a vertical partition: shares of all columns, in a row order that no party knows.

1. Each party uploads its columns under pads from the group secret, each modulo its number of codes.
2. The server and the shareholders shuffle the rows.
3. They expand the codes to one-hot shares of (class, value). A sorted attribute only has slots for known and missing;
   its codes are shared as integers.
"""

from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray, RingArray
from ppdm_net.crypto.prg import Keystream
from ppdm_net.data.encoding import EncodedSchema, EncodedTable
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.one_hot import OneHotLayout, deal_one_hot_table, receive_one_hot_table
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.shuffle import (
    WORD_MODULUS,
    Columns,
    add_random_pad,
    deal_masked_columns,
    receive_column_shares,
    shuffle_masked_columns,
    shuffle_masks,
)
from ppdm_net.protocols.secret_shared.tables import get_next_splittable_codes
from ppdm_net.serialization import Message


class SetupRequest(Message, frozen=True):
    schema: EncodedSchema  # Of all parties, with only the cardinalities and which attributes are ordered.
    is_sorted: BoolArray
    attribute_owners: IntArray
    label_owner: int
    row_count: int
    count_encoding: CountEncoding

    def get_layout(self) -> OneHotLayout:
        sizes = np.where(self.is_sorted, 1, self.schema.get_cardinalities()) + 1
        dtype = np.uint64 if self.count_encoding.fractional_bits else np.uint16
        return OneHotLayout(self.row_count, self.schema.class_count, sizes, dtype)

    def get_moduli(self) -> list[int]:
        """The columns are the labels, each attribute's slots, and two for each sorted attribute's codes."""
        word_count = 2 * int(self.is_sorted.sum())
        return [self.schema.class_count, *self.get_layout().sizes.tolist(), *[WORD_MODULUS] * word_count]

    def get_column_owners(self) -> list[int]:
        word_owners = self.attribute_owners[self.is_sorted].repeat(2)
        return [self.label_owner, *self.attribute_owners.tolist(), *word_owners.tolist()]


class ShuffledShares(NamedTuple):
    one_hot_table: RingArray  # Row by class by slot.
    sorted_codes: dict[int, RingArray]  # By attribute: each row's code, and its next splittable code.


def _get_local_columns(party: PartyContext, request: SetupRequest, table: EncodedTable) -> list[IntArray]:
    slots, words = [], []
    for attribute, codes, is_sorted in zip(
        table.schema.attributes, table.codes, request.is_sorted[request.attribute_owners == party.index], strict=True
    ):
        slots.append((codes == attribute.cardinality).view(np.uint8) if is_sorted else codes)
        words += [codes, get_next_splittable_codes(attribute, codes)] if is_sorted else []
    return [*([table.labels] if party.index == request.label_owner else []), *slots, *words]


async def share_shuffled_columns(
    arithmetic: SharedArithmetic, request: SetupRequest, table: EncodedTable
) -> ShuffledShares | None:
    """Return None at a party that holds no shares."""
    party = arithmetic.party
    key = party.shared_randomness.next_key()
    moduli = request.get_moduli()
    own_indices = [index for index, owner in enumerate(request.get_column_owners()) if owner == party.index]
    columns = zip(own_indices, _get_local_columns(party, request, table), strict=True)
    await party.server.send(
        Columns([add_random_pad(Keystream(key, index), column, moduli[index]) for index, column in columns])
    )
    if not arithmetic.is_shareholder:
        return None
    zeros = np.zeros(request.row_count, np.uint8)
    pads = [
        add_random_pad(Keystream(key, index), zeros, moduli[index]) for index in range(len(moduli)) if not party.index
    ]
    label_masks, *masks = await shuffle_masks(party, pads, moduli)
    attribute_count = len(request.is_sorted)
    sorted_codes = {}
    if request.is_sorted.any():
        words = await receive_column_shares(arithmetic, np.array(masks[attribute_count:]))
        sorted_indices = np.flatnonzero(request.is_sorted).tolist()
        sorted_codes = dict(zip(sorted_indices, words.reshape(len(sorted_indices), 2, -1), strict=True))
    one_hot_table = await receive_one_hot_table(arithmetic, request.get_layout(), label_masks, masks[:attribute_count])
    return ShuffledShares(one_hot_table, sorted_codes)


async def serve_setup(server: ServerContext, request: SetupRequest) -> None:
    await server.broadcast(request)
    remaining_uploads = [iter(upload.arrays) for upload in await server.gather(Columns)]
    uploads = [next(remaining_uploads[owner]) for owner in request.get_column_owners()]
    labels, *columns = await shuffle_masked_columns(server, uploads, request.get_moduli())
    attribute_count = len(request.is_sorted)
    if request.is_sorted.any():
        await deal_masked_columns(server, np.array(columns[attribute_count:]))
    await deal_one_hot_table(server, request.get_layout(), labels, columns[:attribute_count])
