"""Recognizing the layout `long`, and its ID and item columns, from a sample of each column."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ppdm_net.config.problems import ProblemError, create_problem_error
from ppdm_net.config.schema import Layout
from ppdm_net.data.baskets.lists import ITEM_NAME
from ppdm_net.data.baskets.transactions import ITEM_COLUMN
from ppdm_net.data.category_problems import quote_values
from ppdm_net.data.inference.identifiers import has_counter_name, has_identifier_name
from ppdm_net.data.normalization import normalize_header
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.sources.registry import Source, get_source_name, read_raw_table
from ppdm_net.data.table_builder import get_id_columns
from ppdm_net.errors import DataError

SAMPLE_SIZE = 2000
_MIN_TRANSACTION_COUNT = 4
_MAX_MEAN_BASKET_SIZE = 100
_DISTINCT_SHARE = 0.9  # Values repeat if a smaller share of them is distinct.

type SampleColumns = dict[str, list[str]]


def has_repeats(values: Sequence[object]) -> bool:
    return len(set(values)) < _DISTINCT_SHARE * len(values)


def _is_long_pair(keys: list[str], items: list[str]) -> bool:
    """Return whether `keys` repeat, and rarely with the same item."""
    key_count = len(set(keys))
    is_plausible = key_count >= max(_MIN_TRANSACTION_COUNT, len(keys) / _MAX_MEAN_BASKET_SIZE)
    return is_plausible and has_repeats(keys) and not has_repeats(list(zip(keys, items, strict=True)))


def _has_first_row_ids(keys: list[str]) -> bool:
    """Return whether distinct keys are each followed by blanks, as in a report that prints an ID once."""
    ids = list(filter(None, keys))
    return _MIN_TRANSACTION_COUNT <= len(ids) < 0.75 * len(keys) and bool(keys[0]) and len(set(ids)) == len(ids)


def _is_grouped(keys: list[str]) -> bool:
    return len(list(itertools.groupby(keys))) <= 1.05 * len(set(keys))


def _is_text(cells: list[str]) -> bool:
    return 2 * sum(any(map(str.isalpha, cell)) for cell in cells) > len(cells)


class LongLayoutInferrer:
    def __init__(self, source: Source, columns: SampleColumns, options: ReadOptions) -> None:
        self._source = source
        self._columns = columns
        self._options = options
        self._other_names = [name for name in columns if not options.is_id_column(name)]
        self._item_like_names = list(filter(ITEM_NAME.fullmatch, self._other_names))
        self._is_required = options.layout is Layout.LONG or bool(options.item)
        self._is_large_file = 2 * len(next(iter(columns.values()), ())) > SAMPLE_SIZE

    def _create_options(self, id_names: tuple[str, ...], item_name: str) -> ReadOptions:
        return replace(self._options, layout=Layout.LONG, id_names=id_names, item=self._options.item or item_name)

    def _create_ambiguity_error(self, id_name: str, item_name: str) -> ProblemError:
        id_keys = {} if self._options.id_names else {"id": id_name}
        return create_problem_error(
            f'{get_source_name(self._source)} may have a row for each item of a transaction, since "{id_name}" '
            'repeats. If so, set `layout = "long"`, `id` and `item`. If each row is a record, set `layout = "table"`.',
            {"layout": Layout.LONG.value, **id_keys, "item": item_name},
        )

    def _has_repeats_in_file(self, id_names: tuple[str, ...]) -> bool:
        """In a large file in random order, the sample may have no ID twice."""
        options = replace(
            self._options, layout=Layout.LONG, id_names=id_names, columns=frozenset(), allows_batches=False
        )
        id_columns = get_id_columns(read_raw_table(self._source, options), options).values()
        ids = pl.DataFrame([cells.alias(str(index)) for index, cells in enumerate(id_columns)]).drop_nulls()
        return ids.n_unique() < _DISTINCT_SHARE * len(ids)

    def _infer_item(self, ids: list[tuple[str, ...]]) -> ReadOptions | None:
        options, other_names = self._options, self._other_names
        is_only_column = len(other_names) == 1
        if not (self._is_required or (other_names and has_repeats(ids))):
            is_useless_as_table = is_only_column and not options.requires_unique_ids  # One column gives no rule.
            if not (self._is_large_file and (is_useless_as_table or self._has_repeats_in_file(options.id_names))):
                return None
        item_names = other_names if is_only_column else self._item_like_names
        if options.item or len(item_names) == 1:
            return self._create_options(options.id_names, options.item or item_names[0])
        if options.requires_unique_ids and not self._is_required:  # The reader names the repeated ID.
            return None
        raise self._create_ambiguity_error(options.id_names[0], (item_names or other_names or [ITEM_COLUMN])[0])

    def _assign_two_columns(self) -> ReadOptions:
        if len(self._other_names) != 2 or self._options.id_names:
            raise DataError(
                f'{get_source_name(self._source)}: the layout "long" needs a column that names the transaction, and '
                f"its name under `id`. The file has {quote_values(self._other_names)}."
            )
        item_key = normalize_header(self._options.item or "")
        id_name, item_name = sorted(
            self._other_names, key=lambda name: (normalize_header(name) == item_key, self._item_like_names == [name])
        )
        return self._create_options((id_name,), item_name)

    def _resembles_long_pair(self, id_name: str, item_name: str) -> bool:
        """Names or blank IDs suggest the layout, although the cells fail `_is_long_pair`."""
        keys = self._columns[id_name]
        if len(self._columns) == 2 and _has_first_row_ids(keys):
            return True
        is_key = id_name not in self._item_like_names and (has_identifier_name(id_name) or has_counter_name(id_name))
        return is_key and item_name in self._item_like_names and has_repeats(keys)

    def _search_column_pairs(self) -> ReadOptions | None:
        """Names, or a file of two columns, are evidence enough to consider rows in any order."""
        is_pair = len(self._columns) == 2
        allows_any_order = is_pair or bool(self._item_like_names)
        candidates = self._item_like_names or [
            name for name, cells in self._columns.items() if is_pair or _is_text(cells)
        ]
        item_names = [name for name in candidates if has_repeats(self._columns[name])]
        for id_name, keys in self._columns.items():
            is_grouped = _is_grouped(keys)
            may_repeat_later = (
                allows_any_order and self._is_large_file and not has_repeats(keys) and "." not in "".join(keys)
            )
            for item_name in item_names if is_grouped or allows_any_order else ():
                is_long = item_name != id_name and _is_long_pair(keys, self._columns[item_name])
                if is_long or (may_repeat_later and self._has_repeats_in_file((id_name,))):
                    if is_pair and (is_grouped or self._item_like_names == [item_name]) and not self._options.id_names:
                        return self._create_options((id_name,), item_name)
                    raise self._create_ambiguity_error(id_name, item_name)
                if self._resembles_long_pair(id_name, item_name):
                    raise self._create_ambiguity_error(id_name, item_name)
        return None

    def infer_options(self) -> ReadOptions | None:
        """Return the options of the layout `long`, or None for a table or a matrix."""
        if id_columns := [cells for name, cells in self._columns.items() if self._options.is_id_column(name)]:
            return self._infer_item(list(zip(*id_columns, strict=True)))
        return self._assign_two_columns() if self._is_required else self._search_column_pairs()
