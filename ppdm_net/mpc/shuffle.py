"""An oblivious shuffle of rows, in one pass for each shareholder.

Input: columns x + R at the server, and R at the first party. Output: p(x) + R' at the server, and R' at every
shareholder. Leakage: the shape. The server knows p, and the shareholders could compute it only all together.

1. In pass i, the server and party i derive a permutation p_i and a pad a_i from their common keystream.
2. The server replaces its columns y by p_i(y) + a_i. The party does so with R, and encrypts it for the next party.
3. The last party encrypts R' for the other shareholders.
"""

from collections.abc import Sequence

import numpy as np

from ppdm_net.arrays import IntArray, RingArray, get_min_dtype, reduce_modulo
from ppdm_net.crypto.prg import Keystream, generate_permutation
from ppdm_net.mpc.context import GroupCiphertexts, PartyContext, ServerContext
from ppdm_net.mpc.dealer import MAX_SHAREHOLDERS, DealerResults, split_into_shares
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.serialization import Message, decode_message, encode_message

WORD_MODULUS = 1 << 64


class Columns(Message, frozen=True):
    arrays: list[RingArray]


class ShuffleRequest(Message, frozen=True):
    masked_shares: RingArray  # Column by row.


def add_random_pad(keystream: Keystream, column: IntArray, modulus: int) -> RingArray:
    """The pad's distance from uniform is below `modulus` / 2**64."""
    pad = keystream.read_array(len(column), np.uint64)
    if modulus == WORD_MODULUS:
        return Ring.INTEGERS.add_elements(pad, column.astype(np.uint64))
    total: RingArray = reduce_modulo(pad, modulus) + column.astype(np.uint64)
    np.minimum(total, total - np.uint64(modulus), out=total)
    return total.astype(get_min_dtype(modulus - 1))


def _apply_pass(keystream: Keystream, columns: Sequence[RingArray], moduli: Sequence[int]) -> list[RingArray]:
    permutation = generate_permutation(keystream, len(columns[0]))
    return [
        add_random_pad(keystream, column.take(permutation), modulus)
        for column, modulus in zip(columns, moduli, strict=True)
    ]


async def shuffle_masks(party: PartyContext, masks: Sequence[RingArray], moduli: Sequence[int]) -> list[RingArray]:
    """Return R' at a shareholder. Only the first party's `masks` count."""

    async def receive_masks() -> list[RingArray]:
        message = await party.server.receive(GroupCiphertexts)
        return decode_message(party.decrypt_from_group(message.ciphertexts[0]), Columns).arrays

    if party.index:
        masks = await receive_masks()
    masks = _apply_pass(party.dealer_randomness.next_keystream(), masks, moduli)
    await party.server.send(GroupCiphertexts([party.encrypt_for_group(encode_message(Columns(masks)))]))
    is_last = party.name == party.party_names[:MAX_SHAREHOLDERS][-1]
    return masks if is_last else await receive_masks()


async def shuffle_masked_columns(
    server: ServerContext, columns: list[RingArray], moduli: Sequence[int]
) -> list[RingArray]:
    shareholders = server.parties[:MAX_SHAREHOLDERS]
    for index, party in enumerate(shareholders):
        columns = _apply_pass(server.get_dealer_randomness(party.peer_name).next_keystream(), columns, moduli)
        message = await party.receive(GroupCiphertexts)
        for receiver in shareholders[index + 1 : index + 2] or shareholders[:-1]:
            await receiver.send(message)
    server.record_local_value(lambda: Columns(columns))
    return columns


async def deal_masked_columns(server: ServerContext, columns: RingArray) -> None:
    await server.parties[0].send(DealerResults([split_into_shares(server, Ring.INTEGERS, columns)]))


async def receive_column_shares(arithmetic: SharedArithmetic, masks: RingArray) -> RingArray:
    """Return shares of the columns of `deal_masked_columns`, without their `masks`."""
    shares = await arithmetic.request_shares(None, Ring.INTEGERS, masks.shape)
    return Ring.INTEGERS.subtract_elements(shares, arithmetic.share_constant(masks))


async def shuffle_shares(arithmetic: SharedArithmetic, shares: RingArray) -> RingArray:
    """Shuffle column by row integer shares. Only shareholders call it."""
    upload, masks = arithmetic.mask_share(Ring.INTEGERS, shares)
    await arithmetic.party.server.send(ShuffleRequest(upload))
    new_masks = await shuffle_masks(arithmetic.party, list(masks), [WORD_MODULUS] * len(masks))
    return await receive_column_shares(arithmetic, np.array(new_masks))


async def serve_shuffle(server: ServerContext, requests: Sequence[ShuffleRequest]) -> None:
    columns = list(Ring.INTEGERS.add_all(request.masked_shares for request in requests))
    await deal_masked_columns(
        server, np.array(await shuffle_masked_columns(server, columns, [WORD_MODULUS] * len(columns)))
    )
