"""Building a table from (transaction, item) pairs."""

from dataclasses import replace

import numpy as np

from ppdm_net.arrays import IntArray
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.dictionary import DictionaryColumn
from ppdm_net.data.inference.categories import parse_categories, recode_strings
from ppdm_net.data.limits import MAX_COLUMNS
from ppdm_net.data.normalization import normalize_header
from ppdm_net.data.raw_table import RawTable
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.table import Transactions
from ppdm_net.errors import DataError

ITEM_COLUMN = "item"  # The name by which a session's column lists refer to the items.
PRESENT_CATEGORY = "yes"
_MAX_ITEM_CELLS = 2**31


def parse_items(name: str, cells: DictionaryColumn, raw_table: RawTable, options: ReadOptions) -> CategoricalColumn:
    """`ignore_case`, `recode` and `missing` may call the items `name` or `ITEM_COLUMN`."""
    if not (normalize_header(name) in options.ignore_case or options.get_recoding(name) or options.get_na_values(name)):
        name = ITEM_COLUMN
    return replace(parse_categories(name, recode_strings(name, cells, options), raw_table, options), name=ITEM_COLUMN)


def create_transactions(row_indices: IntArray, items: CategoricalColumn) -> Transactions:
    """Sort the pairs, without missing and repeated items."""
    shift = len(items.categories).bit_length()
    keys = row_indices.astype(np.int64) << shift
    keys |= items.codes
    is_present = items.is_not_null()
    keys = keys if is_present.all() else keys[is_present]
    keys.sort()
    is_first = np.ones(len(keys), np.bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    keys = keys if is_first.all() else keys[is_first]
    codes = keys.astype(items.codes.dtype) & items.codes.dtype.type((1 << shift) - 1)
    return Transactions(np.right_shift(keys, shift, out=keys), replace(items, codes=codes))


def create_item_columns(transactions: Transactions, row_count: int, source: str) -> list[Column]:
    """Return a column for each item, in which an absent item is missing. Rows can then be matched and classified."""
    names = transactions.items.categories
    if len(names) > MAX_COLUMNS or len(names) * row_count > _MAX_ITEM_CELLS:
        raise DataError(
            f"{source} has {len(names):,} items in {row_count:,} transactions. In a vertical session or with a "
            f"`target`, the limits are {MAX_COLUMNS:,} items and {_MAX_ITEM_CELLS:,} items × transactions."
        )
    codes = np.ones((len(names), row_count), np.uint8)
    codes[transactions.items.codes, transactions.row_indices] = 0
    return [
        CategoricalColumn(name, item_codes, [PRESENT_CATEGORY]) for name, item_codes in zip(names, codes, strict=True)
    ]
