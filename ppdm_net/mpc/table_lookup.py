"""Server-aided lookup in another party's table.

Input: a table at one party, and indices into it at another. Output: additive shares of the entries, at those two.
Leakage: the server learns how often each index occurs, under fresh symbols and in a secret order of rows.

1. The two derive a permutation of the table, a mask for each entry, and a permutation of the rows.
2. One uploads the permuted table plus its masks. The other uploads the permuted indices in the permuted order.
3. The server looks them up, and shares the entries. The owner of the indices subtracts their masks.
"""

from collections.abc import Sequence

import numpy as np

from ppdm_net.arrays import IntArray, RingArray, get_min_dtype
from ppdm_net.crypto.prg import Keystream, generate_permutation
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.rings import Ring
from ppdm_net.net.channel import Channel
from ppdm_net.serialization import Message


class LookupRound(Message, frozen=True):
    index_owners: list[int]  # For each table that the sender provides, the party that looks entries up in it.


class MaskedTable(Message, frozen=True):
    entries: RingArray  # Field by index.


class LookupIndices(Message, frozen=True):
    indices: IntArray


class LookupShares(Message, frozen=True):
    values: RingArray


def _derive_blinding(
    keystream: Keystream, table_shape: tuple[int, ...], row_count: int
) -> tuple[IntArray, RingArray, IntArray]:
    symbols = generate_permutation(keystream, table_shape[1])
    return symbols, Ring.INTEGERS.sample_elements(keystream, table_shape), generate_permutation(keystream, row_count)


async def provide_table(party: PartyContext, keystream: Keystream, table: RingArray, row_count: int) -> RingArray:
    symbols, masks, row_order = _derive_blinding(keystream, table.shape, row_count)
    await party.server.send(MaskedTable((table + masks)[:, np.argsort(symbols)]))
    share = np.empty((len(table), row_count), np.uint64)
    share[:, row_order] = (await party.server.receive(LookupShares)).values
    return share


async def look_up_entries(
    party: PartyContext, keystream: Keystream, indices: IntArray, table_shape: tuple[int, ...]
) -> RingArray:
    symbols, masks, row_order = _derive_blinding(keystream, table_shape, len(indices))
    await party.server.send(LookupIndices(symbols.astype(get_min_dtype(len(symbols))).take(indices.take(row_order))))
    share = np.empty((len(masks), len(indices)), np.uint64)
    share[:, row_order] = Ring.INTEGERS.sample_elements(party.dealer_randomness.next_keystream(), share.shape)
    return Ring.INTEGERS.subtract_elements(share, masks.take(indices, axis=1))


async def serve_lookups(server: ServerContext, requests: Sequence[LookupRound]) -> None:
    for table_owner, request in zip(server.parties, requests, strict=True):
        for owner_index in request.index_owners:
            await _serve_lookup(server, table_owner, server.parties[owner_index])


async def _serve_lookup(server: ServerContext, table_owner: Channel, index_owner: Channel) -> None:
    table = await table_owner.receive(MaskedTable)
    entries = table.entries.take((await index_owner.receive(LookupIndices)).indices, axis=1)
    keystream = server.get_dealer_randomness(index_owner.peer_name).next_keystream()
    await table_owner.send(LookupShares(entries - Ring.INTEGERS.sample_elements(keystream, entries.shape)))
