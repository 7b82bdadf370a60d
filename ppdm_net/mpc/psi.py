"""Server-aided private set intersection (PSI) with a pseudorandom permutation.

Input: each party's IDs. Output: at each party, which of its IDs all parties have, in an order common to all.
Leakage: the server learns the number of IDs in every intersection of parties, and whether a party's IDs have
leading zeros. A warning or an error about the overlap tells the parties each other's row counts.

1. Each party encrypts its IDs with AES under a fresh key from the group secret, and sends them sorted.
2. The server intersects the lists.
3. Before a training, the first label holder removes the rows of rare classes from the intersection. To the other
   parties these look like IDs that somebody lacks. The server learns how many there are.
4. The server sends each party a bitmap over its own list.
"""

from collections.abc import Callable

import numpy as np

from ppdm_net.arrays import Bitmap, BoolArray, BytesArray, IntArray, pack_bits, unpack_bits
from ppdm_net.crypto.deterministic import compute_sorted_pseudonyms
from ppdm_net.data.join import IdSummary, check_overlap, summarize_ids
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.privacy.contribution import check_matched_count
from ppdm_net.serialization import Message

_MAX_IDS = 50_000_000


class Pseudonyms(Message, frozen=True):
    values: BytesArray
    summary: IdSummary
    can_filter_rows: bool


class CandidateRows(Message, frozen=True):
    """From the server, the intersection. From the party that filters it, the rows that remain."""

    is_selected: Bitmap


class Intersection(Message, frozen=True):
    is_common: Bitmap
    warnings: list[str]


async def run_psi_party(
    party: PartyContext, table: Table, filter_rows: Callable[[IntArray], BoolArray] | None = None
) -> tuple[IntArray, list[str]]:
    """Return the indices of the common rows, and warnings about the overlap. `filter_rows` takes row indices."""
    if table.row_count > _MAX_IDS:
        raise InputError(f"Matching takes at most {_MAX_IDS:,} IDs from a party.")
    pseudonyms, row_indices = compute_sorted_pseudonyms(party.shared_randomness.next_key(), table.id_keys)
    await party.server.send(Pseudonyms(pseudonyms, summarize_ids(table), filter_rows is not None))
    response: Message = await party.server.receive(Intersection, CandidateRows)
    if isinstance(response, CandidateRows):
        assert filter_rows is not None
        is_retained = filter_rows(row_indices[unpack_bits(response.is_selected, table.row_count)])
        await party.server.send(CandidateRows(pack_bits(is_retained)))
        response = await party.server.receive(Intersection)
    assert isinstance(response, Intersection)
    return row_indices[unpack_bits(response.is_common, table.row_count)], response.warnings


def _mark_common_values(values: BytesArray, common: BytesArray) -> Bitmap:
    is_common = np.full(len(values), len(common) == len(values))
    if len(common) < len(values):
        is_common[values.searchsorted(common)] = True
    return pack_bits(is_common)


async def run_psi_server(server: ServerContext, min_count: int = 1) -> None:
    uploads = await server.gather(Pseudonyms)
    common, *other_lists = (upload.values for upload in uploads)
    for values in other_lists:
        insertion_points = np.minimum(values.searchsorted(common), len(values) - 1)
        common = common[values[insertion_points] == common]
    summaries = {party.peer_name: upload.summary for party, upload in zip(server.parties, uploads, strict=True)}
    warnings = check_overlap(summaries, len(common))
    check_matched_count(len(common), min_count)
    for party, upload in zip(server.parties, uploads, strict=True):
        if upload.can_filter_rows:
            await party.send(CandidateRows(_mark_common_values(upload.values, common)))
            common = common[unpack_bits((await party.receive(CandidateRows)).is_selected, len(common))]
            check_matched_count(len(common), min_count)
            break
    for party, upload in zip(server.parties, uploads, strict=True):
        await party.send(Intersection(_mark_common_values(upload.values, common), warnings))
