"""Schema alignment of a horizontal partition, without disclosing names to the server.

Input: each party's column names, types and categories. Output: the common schema, at every party.
Leakage: the server learns whether the schemas are equal, and which of the session's listed columns each party has.
Otherwise it also learns each column's type, which columns' categories differ, and which encrypted categories each
party has. The parties learn all categories, and how many parties use each of a category's competing spellings. Where
their categories differ, they also learn which only one party has, and which are frequent at the reference party.

1. Each party sends a MAC of its schema. If all are equal, the protocol ends.
2. Each party sends, for each column, its type and MACs of its name and categories, and its encrypted names.
3. The server selects the reference party and the common types, and lists the columns whose categories differ.
4. The parties take the private set union of those categories, and secure-sum who uses each competing spelling.
5. They rank the categories by thresholds on clipped sums. Each then lists its own problems.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from ppdm_net.arrays import split_into_shapes
from ppdm_net.crypto.key_exchange import compute_mac
from ppdm_net.data import alignment
from ppdm_net.data.category_problems import USAGE_THRESHOLD, CommonCategories, get_category_usage
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType
from ppdm_net.data.column_lists import check_listed_columns, find_listed_columns
from ppdm_net.data.column_problems import CommonSchema
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.table import Table
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.relay import RelayComplete, relay_until
from ppdm_net.mpc.secure_aggregation import compare_clipped_sums, compute_secure_sum
from ppdm_net.mpc.set_union import compute_set_union
from ppdm_net.serialization import Message

COLUMN_MAC_SIZE = 12


class ColumnDigest(NamedTuple):
    name_mac: bytes
    column_type: ColumnType
    categories_mac: bytes


class SchemaDigest(Message, frozen=True):
    mac: bytes
    listed_columns: bytes


class SchemaComparison(Message, frozen=True):
    is_equal: bool


class SchemaProposal(Message, frozen=True):
    columns: list[ColumnDigest]
    encrypted_names: bytes
    has_target: bool
    has_transactions: bool


class AgreedSchema(Message, frozen=True):
    reference_party: str
    encrypted_names: bytes
    column_types: list[ColumnType]
    has_transactions: bool
    mismatched_columns: list[int]


def _digest_column(key: bytes, column: Column) -> ColumnDigest:
    name_key = normalize_header(column.name)
    categories = column.categories if isinstance(column, CategoricalColumn) else []
    return ColumnDigest(
        compute_mac(key, name_key.encode(), COLUMN_MAC_SIZE),
        column.column_type,
        compute_mac(key, msgspec.json.encode([name_key, categories]), COLUMN_MAC_SIZE),
    )


async def align_schema_party(party: PartyContext, table: Table) -> Table:
    """Return the aligned table, or the same table with errors among its `problems`."""
    session = party.session
    key = party.group_secret.derive_key("schema")
    digests = [_digest_column(key, column) for column in table.all_columns]
    names = [column.name for column in table.all_columns]
    has_transactions = bool(table.transactions)
    schema_mac = compute_mac(key, msgspec.msgpack.encode([names, digests, has_transactions]))
    await party.server.send(SchemaDigest(schema_mac, find_listed_columns(session, table)))
    if (await party.server.receive(SchemaComparison)).is_equal:
        types = {column.name: alignment.merge_column_types([column.column_type]) for column in table.all_columns}
        schema = alignment.create_common_schema(types, party.name, has_transactions, session.target)
        return alignment.apply_schema(table, schema, {}, session.privacy.min_count)

    encrypted_names = party.encrypt_for_group(msgspec.json.encode(names))
    await party.server.send(SchemaProposal(digests, encrypted_names, bool(table.target), has_transactions))
    agreed = await party.server.receive(AgreedSchema)
    agreed_names = msgspec.json.decode(party.decrypt_from_group(agreed.encrypted_names), type=list[str])
    types = dict(zip(agreed_names, agreed.column_types, strict=True))
    schema = alignment.create_common_schema(types, agreed.reference_party, agreed.has_transactions, session.target)
    matched_columns = list(alignment.match_columns(table, schema).values())
    columns = [
        column for index in agreed.mismatched_columns if isinstance(column := matched_columns[index], CategoricalColumn)
    ]
    categories = await _rank_categories(party, columns, table.row_count, schema) if columns else {}
    await party.server.send(RelayComplete())
    return alignment.apply_schema(table, schema, categories, session.privacy.min_count)


async def _merge_categories(party: PartyContext, columns: list[CategoricalColumn]) -> list[list[str]]:
    unions = await compute_set_union(party, [[value.encode() for value in column.categories] for column in columns])
    spellings = [sorted(value.decode() for value in union) for union in unions]
    # A party that lacks the column must still agree on the number of its categories.
    listed_keys = normalize_headers(party.session.case_sensitive)
    case_flags = [normalize_header(column.name) in listed_keys for column in columns]
    competing = list(map(alignment.find_competing_spellings, spellings, case_flags, strict=True))
    local_sets = [set(column.categories) for column in columns]
    is_used = [value in local_set for local_set, values in zip(local_sets, competing, strict=True) for value in values]
    remaining_counts = iter((await compute_secure_sum(party, np.array(is_used, np.uint32))).tolist())
    return [
        alignment.merge_categories(
            dict.fromkeys(column_spellings, 1) | {value: next(remaining_counts) for value in values}, case_sensitive
        )
        for column_spellings, values, case_sensitive in zip(spellings, competing, case_flags, strict=True)
    ]


async def _rank_categories(
    party: PartyContext, columns: list[CategoricalColumn], row_count: int, schema: CommonSchema
) -> dict[str, CommonCategories]:
    all_values = await _merge_categories(party, columns)
    is_reference = party.name == schema.reference_party
    usages = [
        get_category_usage(column, values, row_count, party.session.privacy.min_count, is_reference=is_reference)
        for column, values in zip(columns, all_values, strict=True)
    ]
    counts = np.concatenate([usage.ravel() for usage in usages])
    is_reached = await compare_clipped_sums(party, counts, USAGE_THRESHOLD, USAGE_THRESHOLD)
    results = split_into_shapes(is_reached, [usage.shape for usage in usages])
    return {
        column.name: CommonCategories.from_usage(values, result)
        for column, values, result in zip(columns, all_values, results, strict=True)
    }


async def align_schema_server(server: ServerContext) -> None:
    digests = await server.gather(SchemaDigest)
    check_listed_columns(server.session, [digest.listed_columns for digest in digests])
    is_equal = len({digest.mac for digest in digests}) == 1
    await server.broadcast(SchemaComparison(is_equal))
    if is_equal:
        return

    proposals = await server.gather(SchemaProposal)
    schemas = [{column.name_mac: column for column in proposal.columns} for proposal in proposals]
    reference_index = alignment.select_reference_party(schemas, [proposal.has_target for proposal in proposals])
    column_types = []
    mismatched_columns = []
    for column_index, name_mac in enumerate(schemas[reference_index]):
        versions = [schema[name_mac] for schema in schemas if name_mac in schema]
        column_types.append(alignment.merge_column_types(version.column_type for version in versions))
        is_equal = len(versions) == len(schemas) and len({version.categories_mac for version in versions}) == 1
        if column_types[-1] is ColumnType.CATEGORY and not is_equal:
            mismatched_columns.append(column_index)
    reference_name = server.parties[reference_index].peer_name
    reference = proposals[reference_index]
    await server.broadcast(
        AgreedSchema(
            reference_name, reference.encrypted_names, column_types, reference.has_transactions, mismatched_columns
        )
    )
    await relay_until(server, RelayComplete)
