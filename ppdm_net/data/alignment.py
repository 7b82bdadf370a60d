"""Schema alignment for a horizontal partition. Private and pooled runs apply the same rules."""

import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppdm_net.config.problems import has_errors
from ppdm_net.config.schema import Session
from ppdm_net.data.batches import ChainedBatches
from ppdm_net.data.category_problems import USAGE_THRESHOLD, CommonCategories, get_category_usage
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType, NumericColumn, create_empty_column
from ppdm_net.data.column_problems import CommonSchema, SchemaComparer
from ppdm_net.data.limits import MAX_CATEGORIES, MAX_CLASSES
from ppdm_net.data.normalization import normalize_header, normalize_value
from ppdm_net.data.table import Table, Transactions
from ppdm_net.errors import DataError

# A tie goes to the first, since a stray word or a serial number can only move a column towards the last.
_TYPE_PRIORITY = (ColumnType.DATE, ColumnType.NUMBER, ColumnType.CATEGORY)


def _get_mode[T: Hashable](values: Iterable[T]) -> T:
    """Return the most frequent value. A tie goes to the first."""
    return Counter(values).most_common(1)[0][0]


def select_reference_party(column_keys_by_party: Sequence[Collection[Hashable]], has_target: Sequence[bool]) -> int:
    """Return the index of the first party with the most common set of columns. Its names and order are adopted."""
    key_sets = [frozenset(keys) for keys in column_keys_by_party]
    return key_sets.index(_get_mode(list(itertools.compress(key_sets, has_target)) or key_sets))


def merge_column_types(column_types: Iterable[ColumnType]) -> ColumnType:
    counts = Counter(column_types)
    return max(_TYPE_PRIORITY, key=counts.__getitem__) if counts.keys() - {ColumnType.EMPTY} else ColumnType.CATEGORY


def create_common_schema(
    column_types: dict[str, ColumnType], reference_party: str, has_transactions: bool, target: str | None
) -> CommonSchema:
    """`target` is the session's, in any spelling."""
    target_names = (name for name in column_types if target and normalize_header(name) == normalize_header(target))
    return CommonSchema(column_types, reference_party, has_transactions, next(target_names, None))


def merge_categories(party_counts: Mapping[str, int], case_sensitive: bool) -> list[str]:
    """Return the sorted categories, each in the spelling that most parties use. A tie goes to the first in order."""
    spellings_by_key: dict[str, str] = {}
    for spelling in sorted(party_counts, key=lambda spelling: (-party_counts[spelling], spelling)):
        spellings_by_key.setdefault(normalize_value(spelling, case_sensitive), spelling)
    return sorted(spellings_by_key.values())


def find_competing_spellings(spellings: Sequence[str], case_sensitive: bool) -> list[str]:
    """Return the spellings of the categories that have more than one."""
    keys = [normalize_value(spelling, case_sensitive) for spelling in spellings]
    key_counts = Counter(keys)
    return [spelling for spelling, key in zip(spellings, keys, strict=True) if key_counts[key] > 1]


def check_category_limits(table: Table) -> None:
    for column in table.all_columns:
        noun, limit = ("classes", MAX_CLASSES) if column is table.target else ("categories", MAX_CATEGORIES)
        if isinstance(column, CategoricalColumn) and len(column.categories) > limit:
            problem = f"has {len(column.categories):,} {noun} over all parties; the limit is {limit:,}."
            raise DataError(f'The column "{column.name}" {problem}', f"A column {problem}")


def get_class_warnings(party_name: str, local_class_count: int, class_count: int) -> list[str]:
    """Parties with different names for the classes look like parties with different classes."""
    if not 2 <= local_class_count <= class_count / 2:
        return []
    return [
        f"{party_name} has only {local_class_count} of the {class_count} classes. "
        "Check that all sites use the same names for them."
    ]


def match_columns(table: Table, schema: CommonSchema) -> dict[str, Column]:
    """Return the party's columns with the common names, order and types. One that does not fit has no values."""
    is_comparable = bool(table.transactions) == schema.has_transactions
    local_columns = {normalize_header(column.name): column for column in table.all_columns if is_comparable}
    columns: dict[str, Column] = {}
    for name, column_type in schema.column_types.items():
        column = local_columns.get(normalize_header(name))
        if not column or column.column_type is not column_type:
            case_sensitive = isinstance(column, CategoricalColumn) and column.case_sensitive
            column = create_empty_column(name, table.row_count, case_sensitive)
            if column_type is not ColumnType.CATEGORY:
                column = NumericColumn(name, np.broadcast_to(np.nan, table.row_count))
        columns[name] = replace(column, name=name, column_type=column_type)
    return columns


def apply_schema(
    table: Table, schema: CommonSchema, categories: Mapping[str, CommonCategories], min_count: int
) -> Table:
    """Return the table under the common schema, or unchanged if its `problems` then include an error."""
    table = table.add_problems(SchemaComparer(table, schema, categories, min_count).find_problems())
    if has_errors(table.problems):
        return table
    table = table.map_rows(lambda batch: batch.replace_all_columns(list(match_columns(batch, schema).values())))
    if categories:
        table = table.set_categories({name: common.values for name, common in categories.items()})
    check_category_limits(table)
    return table


def align_tables(tables: Mapping[str, Table], session: Session) -> dict[str, Table]:
    """Do in one process what `protocols.schema_alignment` does among the parties."""
    min_count = session.privacy.min_count
    columns_by_party = [
        {normalize_header(column.name): column for column in table.all_columns} for table in tables.values()
    ]
    reference_index = select_reference_party(columns_by_party, [bool(table.target) for table in tables.values()])
    reference_party, reference_table = list(tables.items())[reference_index]
    column_types = {
        column.name: merge_column_types(columns[key].column_type for columns in columns_by_party if key in columns)
        for key, column in columns_by_party[reference_index].items()
    }
    schema = create_common_schema(column_types, reference_party, bool(reference_table.transactions), session.target)
    matched_columns = {party: match_columns(table, schema) for party, table in tables.items()}
    categories = {}
    for name in column_types:
        versions = {
            party: column
            for party, columns in matched_columns.items()
            if isinstance(column := columns[name], CategoricalColumn)
        }
        if len({tuple(column.categories) for column in versions.values()}) > 1:
            party_counts = Counter([*column.categories for column in versions.values()])
            values = merge_categories(party_counts, versions[reference_party].case_sensitive)
            usages = [
                get_category_usage(
                    column, values, tables[party].row_count, min_count, is_reference=party == reference_party
                )
                for party, column in versions.items()
            ]
            categories[name] = CommonCategories.from_usage(values, np.sum(usages, axis=0) >= USAGE_THRESHOLD)
    return {party: apply_schema(table, schema, categories, min_count) for party, table in tables.items()}


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of aligned tables, in order."""
    offsets = np.cumsum([0, *(table.row_count for table in tables)])
    pooled_table = Table("The pooled table", int(offsets[-1]), [], tables[0].target)
    pooled_table = replace(pooled_table, incomplete_row_count=sum(table.incomplete_row_count for table in tables))
    if any(table.batches for table in tables):
        batches = ChainedBatches([table.get_batches() for table in tables])
        return pooled_table.replace_all_columns(tables[0].all_columns).attach_batches(batches, pooled_table.row_count)
    columns = list(map(_concatenate_columns, zip(*(table.all_columns for table in tables), strict=True)))
    if tables[0].transactions:
        row_indices = [
            table.transactions.row_indices + offset
            for table, offset in zip(tables, offsets, strict=False)
            if table.transactions
        ]
        transactions = Transactions(np.concatenate(row_indices), tables[0].transactions.items)
        pooled_table = replace(pooled_table, transactions=transactions)
    return pooled_table.replace_all_columns(columns)


def _concatenate_columns(chunks: Sequence[Column]) -> Column:
    first_chunk = chunks[0]
    if isinstance(first_chunk, NumericColumn):
        return replace(
            first_chunk, values=np.concatenate([chunk.values for chunk in chunks if isinstance(chunk, NumericColumn)])
        )
    return replace(
        first_chunk, codes=np.concatenate([chunk.codes for chunk in chunks if isinstance(chunk, CategoricalColumn)])
    )
