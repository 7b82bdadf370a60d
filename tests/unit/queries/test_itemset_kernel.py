import itertools

import numpy as np
import pytest

from ppdm_net.data.encoding import Attribute, EncodedSchema, EncodedTable
from ppdm_net.queries.kernels import itemsets as kernel
from ppdm_net.queries.types import PADDING_ITEM


@pytest.mark.parametrize("row_count", [0, 1, 5000])
@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_supports_in_sparse_transactions_equal_a_brute_force_count(row_count, length, monkeypatch):
    """Rare items get a projection, and frequent ones do not. One item never occurs."""
    monkeypatch.setattr(kernel, "_PROJECTION_OVERHEAD_WORDS", 0)
    item_count = 16
    is_present = np.random.default_rng(0).random((row_count, item_count)) < np.linspace(0, 0.7, item_count) ** 2
    schema = EncodedSchema([Attribute(1)] * item_count, 0)
    index = kernel.ItemBitmapIndex(EncodedTable(schema, row_count, [], None, is_present.nonzero()))
    first_item = 0 if length == 2 else PADDING_ITEM
    itemsets = np.array(list(itertools.combinations(range(first_item, item_count), length)))
    expected = np.column_stack([is_present, np.ones(row_count, np.bool)])[:, itemsets].all(axis=2).sum(axis=0)
    for start in (len(itemsets) // 2, 0):  # The second query indexes more items.
        assert np.array_equal(index.count_itemsets(itemsets[start:]), expected[start:])
