"""The classes, categories, types and distributions of a table under differential privacy. Only the header is public."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppdm_net.arrays import get_segment_offsets
from ppdm_net.config.schema import Session
from ppdm_net.crypto.prg import KeystreamSequence
from ppdm_net.data.alignment import check_category_limits, merge_categories
from ppdm_net.data.baskets.transactions import create_transactions
from ppdm_net.data.column import CategoricalColumn, Column, NumericColumn, create_empty_column
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.table import Table, Transactions
from ppdm_net.errors import DataError, InputError
from ppdm_net.privacy.accountant import Accountant
from ppdm_net.privacy.distributions import Distribution, query_magnitudes, refine_distributions
from ppdm_net.privacy.mechanisms import get_threshold_factor
from ppdm_net.privacy.private_oracle import NoiseChannel, PrivateOracle
from ppdm_net.queries.bounded import BasketLengthQuery, FrequentCategoryQuery, LocalData, RowCountQuery

_ROW_COUNT_SHARE = 0.01
_LENGTH_SHARE = 0.02
_DISTRIBUTION_SHARE = 0.15
_MAX_CLASS_SHARE = 0.45
_MIN_COLUMN_SHARE = 0.08
_MAX_COLUMN_SHARE = 0.35
# A threshold gets enough of the budget to pass a class, or a category, with this fraction of a party's rows.
_CLASS_FRACTION = 0.1
_CATEGORY_FRACTION = 0.03
_LENGTH_BOUNDS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128, 256, np.inf])
_TRUNCATED_FRACTION = 0.01  # Of the transactions.


@dataclass(frozen=True)
class PrivateSchema:
    """All of it is a result of noisy queries."""

    table: Table  # Without rows, and without the columns of which nothing passed the noise.
    distributions: list[Distribution]  # For each numeric column.
    row_count: float
    max_basket_length: int
    omitted_names: list[str]

    def convert_table(self, table: Table) -> Table:
        """Return a party's rows under this schema. A cell that does not fit is missing."""
        schema = self.table
        if table.transactions and schema.transactions:
            items = table.transactions.items.set_categories(schema.transactions.items.categories)
            return replace(table, transactions=create_transactions(table.transactions.row_indices, items))
        templates = schema.columns

        def convert_batch(batch: Table) -> Table:
            columns = [_convert_column(batch.get_column(column.name), column, batch.row_count) for column in templates]
            return replace(batch, columns=columns)

        return table.map_rows(convert_batch)


def _convert_column(column: Column, template: Column, row_count: int) -> Column:
    if isinstance(template, NumericColumn):
        return (
            column
            if column.column_type is template.column_type
            else replace(template, values=np.full(row_count, np.nan))
        )
    source = column if isinstance(column, CategoricalColumn) else create_empty_column("", row_count)
    return replace(template, codes=source.set_categories(template.categories).codes)


def _truncate_baskets(table: Table, max_length: int) -> Table:
    """Keep a random subset of each long transaction."""
    assert table.transactions is not None
    row_indices = table.transactions.row_indices
    lengths = np.bincount(row_indices)
    pairs = np.flatnonzero(lengths[row_indices] > max_length)
    pairs = pairs[KeystreamSequence().next_permutation(len(pairs))]
    pairs = pairs[np.argsort(row_indices[pairs], kind="stable")]
    is_retained = np.ones(len(row_indices), np.bool)
    is_retained[pairs] = get_segment_offsets(lengths[lengths > max_length]) < max_length
    retained = np.flatnonzero(is_retained)
    return replace(
        table, transactions=Transactions(row_indices[retained], table.transactions.items.select_rows(retained))
    )


class SchemaLearner:
    """`tables` have the same column names in the same order. After `learn_schema` they have the same schema."""

    _row_count: float

    def __init__(
        self, session: Session, tables: list[Table], party_count: int, accountant: Accountant, channel: NoiseChannel
    ) -> None:
        self.tables = tables
        self._session = session
        self._party_count = party_count
        self._accountant = accountant
        self._channel = channel
        self._threshold_delta = accountant.remaining_delta / 2

    def _create_oracle(self, budget: Accountant) -> PrivateOracle:
        return PrivateOracle([LocalData(table) for table in self.tables], budget, self._channel)

    def _allocate_share(self, purpose: str, share: float) -> tuple[PrivateOracle, float]:
        rho = share * self._accountant.remaining_rho
        return self._create_oracle(self._accountant.allocate_budget(purpose, rho)), rho

    def _allocate_threshold(
        self, purpose: str, key_count: int, fraction: float, shares: tuple[float, float]
    ) -> Accountant:
        threshold = fraction * self._row_count / self._party_count
        rho = key_count / 2 * (get_threshold_factor(key_count, self._threshold_delta) / threshold) ** 2
        min_rho, max_rho = (share * self._accountant.remaining_rho for share in shares)
        return self._accountant.allocate_budget(purpose, min(max(rho, min_rho), max_rho), self._threshold_delta)

    async def _learn_categories(
        self, budget: Accountant, indices: Sequence[int], key_count: int
    ) -> list[CategoricalColumn]:
        query = FrequentCategoryQuery(
            budget.total_rho, self._threshold_delta, indices, key_count, self._session.privacy.min_count
        )
        columns = []
        for index, spellings in zip(indices, await self._create_oracle(budget).execute_query(query), strict=True):
            name = self.tables[0].all_columns[index].name
            case_sensitive = normalize_header(name) in normalize_headers(self._session.case_sensitive)
            categories = merge_categories(dict.fromkeys(spellings, 1), case_sensitive)
            columns.append(CategoricalColumn(name, np.zeros(0, np.uint8), categories, case_sensitive))
        return columns

    async def _learn_classes(self) -> CategoricalColumn:
        """Rows of the other classes are excluded."""
        budget = self._allocate_threshold("classes", 1, _CLASS_FRACTION, (_ROW_COUNT_SHARE, _MAX_CLASS_SHARE))
        (target,) = await self._learn_categories(budget, [len(self.tables[0].columns)], 1)
        if len(target.categories) < 2:
            raise InputError(
                "Fewer than two classes are frequent enough at one party to be named at this `privacy.epsilon`. "
                "Raise it, use more rows, or check `target` and `where`."
            )

        def convert_labels(batch: Table) -> Table:
            return replace(batch, target=replace(target, codes=batch.labels.set_categories(target.categories).codes))

        self.tables = [
            table.map_rows(convert_labels).filter_rows(lambda batch: batch.labels.is_not_null())
            for table in self.tables
        ]
        return target

    async def _learn_items(self) -> tuple[Transactions, int]:
        oracle, rho = self._allocate_share("basket lengths", _LENGTH_SHARE)
        counts, deviation = await oracle.execute_query(BasketLengthQuery(rho, _LENGTH_BOUNDS))
        is_heavy = counts > max(min(_TRUNCATED_FRACTION * self._row_count, 30 * deviation), 4 * deviation)
        max_length = int(_LENGTH_BOUNDS[1:][is_heavy].max(initial=_LENGTH_BOUNDS[4]).clip(max=2 * _LENGTH_BOUNDS[-2]))
        self.tables = [_truncate_baskets(table, max_length) for table in self.tables]
        budget = self._allocate_threshold(
            "categories", max_length, _CATEGORY_FRACTION, (_MIN_COLUMN_SHARE, _MAX_COLUMN_SHARE)
        )
        (items,) = await self._learn_categories(budget, [0], max_length)
        return Transactions(np.zeros(0, np.int64), items), max_length

    async def _learn_columns(self) -> tuple[list[Column], list[Distribution]]:
        """A cell is a category or else a number, so both queries may spend the same budget, and types stay private."""
        count = len(self.tables[0].columns)
        budget = self._allocate_threshold(
            "categories and magnitudes", count, _CATEGORY_FRACTION, (_MIN_COLUMN_SHARE, _MAX_COLUMN_SHARE)
        )
        candidates = await self._learn_categories(budget, range(count), count)
        magnitudes = await self._create_oracle(budget.duplicate_budget()).run_learner(
            query_magnitudes(count, budget.total_rho)
        )
        columns: list[Column] = []
        distributions = {}
        for index, (column, (distribution, clear_types)) in enumerate(zip(candidates, magnitudes, strict=True)):
            if bool(column.categories) + len(clear_types) > 1:
                raise DataError(
                    f'Column "{column.name}" has different types at the sites: text, numbers or dates. Correct it, '
                    "`recode` it, or list it under `categorical`.",
                    "A column has different types at different sites.",
                )
            if column.categories:
                columns.append(column)
            elif distribution:
                columns.append(NumericColumn(column.name, np.zeros(0), distribution.column_type))
                distributions[index] = distribution
        if distributions:
            oracle, rho = self._allocate_share("bin edges and bounds", _DISTRIBUTION_SHARE)
            await oracle.run_learner(refine_distributions(distributions, self._row_count, rho))
        return columns, list(distributions.values())

    async def learn_schema(self) -> PrivateSchema:
        oracle, rho = self._allocate_share("row count", _ROW_COUNT_SHARE)
        counts, deviation = await oracle.execute_query(RowCountQuery(rho))
        self._row_count = max(counts.item(), deviation, 1.0)
        first_table = self.tables[0]
        target = await self._learn_classes() if first_table.target else None
        transactions, max_length = await self._learn_items() if first_table.transactions else (None, 0)
        columns, distributions = await self._learn_columns() if first_table.columns else ([], [])
        table = Table("The private schema", 0, columns, target, transactions)
        check_category_limits(table)
        omitted_names = [
            column.name for column in first_table.columns if normalize_header(column.name) not in table.columns_by_key
        ]
        schema = PrivateSchema(table, distributions, self._row_count, max_length, omitted_names)
        self.tables = list(map(schema.convert_table, self.tables))
        return schema
