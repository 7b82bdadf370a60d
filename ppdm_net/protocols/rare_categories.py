"""The contribution rule for classes and categories of a horizontal partition, decided on keyed hashes.

Input: each party's count of each category. Output: at each party, which of its own categories it contributes.
Leakage: the server learns, for each column, each party's hashes with min(count, k). A party learns whether a
category that it has fewer than k times is jointly large, and whether the column looks like an identifier.

1. Each party sends a MAC of each class under the group secret, with min(count, k), in the order of the MACs.
2. The server adds the counts by MAC, and answers each party about its own MACs.
3. The parties exclude the rows of the other classes, and repeat both steps for the categories.
"""

from collections.abc import Sequence

from ppdm_net.crypto.key_exchange import compute_mac
from ppdm_net.data.table import Table
from ppdm_net.generators import run_generator_async
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.privacy.categories import ColumnDecision, decide_contributions
from ppdm_net.privacy.tables import SUPPRESSION_ROUND_COUNT, ClippedColumns, suppress_horizontal_table
from ppdm_net.serialization import Message

_MAC_SIZE = 10


class HashedCounts(Message, frozen=True):
    columns: dict[bytes, dict[bytes, int]]


class ColumnDecisions(Message, frozen=True):
    decisions: list[ColumnDecision]


async def suppress_rare_categories(party: PartyContext, table: Table) -> tuple[Table, list[str]]:
    """Return the table that the party contributes, and notes for its own operator."""
    if party.session.privacy.min_count == 1:
        return table, []

    async def request_decisions(columns: ClippedColumns) -> Sequence[ColumnDecision]:
        key = party.shared_randomness.next_key()
        hashed_columns = {}
        for header, counts in columns.items():
            column_key = compute_mac(key, b"key " + header.encode())
            hashed_counts = {
                compute_mac(column_key, value.encode(), _MAC_SIZE): count for value, count in counts.items()
            }
            hashed_columns[compute_mac(key, b"name " + header.encode(), _MAC_SIZE)] = hashed_counts
        await party.server.send(
            HashedCounts({name: dict(sorted(counts.items())) for name, counts in hashed_columns.items()})
        )
        decisions = []
        for counts_by_mac, decision in zip(
            hashed_columns.values(), (await party.server.receive(ColumnDecisions)).decisions, strict=True
        ):
            results = dict(zip(sorted(counts_by_mac), decision.is_contributed, strict=True))
            decisions.append(decision._replace(is_contributed=[results[mac] for mac in counts_by_mac]))
        return decisions

    return await run_generator_async(suppress_horizontal_table(party.session, table), request_decisions)


async def serve_category_decisions(server: ServerContext) -> None:
    min_count = server.session.privacy.min_count
    for _ in range(SUPPRESSION_ROUND_COUNT if min_count > 1 else 0):
        uploads = await server.gather(HashedCounts)
        for party, decisions in zip(
            server.parties, decide_contributions([upload.columns for upload in uploads], min_count), strict=True
        ):
            await party.send(ColumnDecisions(decisions))
