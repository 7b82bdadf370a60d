"""Selecting the joint itemsets that are cheaper to count by `masked_products` than by permuted columns.

A block has the itemsets whose items have the same owners. One party's distinct parts of them are a factor. A masked
column has log2(rows) bits a row, but serves all itemsets with that part; a permuted one has 1 bit, and serves one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import IntArray, pack_bits
from ppdm_net.protocols.permuted_count.messages import QUERY_OVERHEAD, ProductPlan

_BLOCK_OVERHEAD_BYTES = 50_000  # The cost of a block's rounds.
_MAX_CELLS_PER_ITEMSET = 8  # The roles compute every cell of a block's matrix, requested or not.
_MAX_TABLE_SIZE_PER_KEY = 8  # For sparser keys, sorting replaces a lookup table.


class ProductBlock(NamedTuple):
    plan: ProductPlan
    party_indices: list[int]  # By factor.
    factor_itemsets: list[IntArray]
    itemset_indices: IntArray  # In the query, for each requested cell.


def _renumber_keys(keys: IntArray, key_count: int) -> tuple[IntArray, IntArray]:
    """Return the distinct keys, and each key's index among them."""
    if key_count > _MAX_TABLE_SIZE_PER_KEY * len(keys):
        return np.unique(keys, return_inverse=True)
    is_present = np.zeros(key_count, np.bool)
    is_present[keys] = True
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1).take(keys)


def _find_distinct_rows(columns: IntArray) -> tuple[IntArray, IntArray]:
    """Like `np.unique(columns.T, axis=0, return_inverse=True)` for non-negative values, without sorting records."""
    distinct_rows: IntArray = np.zeros((1, 0), np.int32)
    row_indices: IntArray = np.zeros(columns.shape[1], np.int64)
    for column in columns:
        radix = int(column.max()) + 1
        keys, row_indices = _renumber_keys(row_indices * radix + column, len(distinct_rows) * radix)
        distinct_rows = np.column_stack([distinct_rows[keys // radix], (keys % radix).astype(np.int32)])
    return distinct_rows, row_indices


def _create_block(itemsets: IntArray, owners: IntArray, itemset_indices: IntArray) -> ProductBlock | None:
    """`owners` has the party of each column of `itemsets`. Return None if the matrix would be too sparse."""
    columns = itemsets.take(itemset_indices, axis=0).T
    factors = {owner: _find_distinct_rows(columns[owners == owner]) for owner in np.unique(owners).tolist()}
    party_indices = sorted(factors, key=lambda owner: len(factors[owner][0]))  # The largest is in no partial product.
    factor_itemsets, part_indices = zip(*(factors[owner] for owner in party_indices), strict=True)
    product_indices = part_indices[0]
    stages = []
    for indices in part_indices[1:-1]:
        pairs, product_indices = _find_distinct_rows(np.array([product_indices, indices]))
        stages.append(pairs)
    column_count = len(factor_itemsets[-1])
    cell_count = (int(product_indices.max()) + 1) * column_count
    if cell_count > _MAX_CELLS_PER_ITEMSET * len(itemset_indices):
        return None
    # Of equal itemsets, the block has only one.
    indices_by_cell = np.full(cell_count, -1, np.int32)
    indices_by_cell[product_indices * column_count + part_indices[-1]] = itemset_indices
    is_requested = indices_by_cell >= 0
    plan = ProductPlan([len(parts) for parts in factor_itemsets], stages, pack_bits(is_requested))
    return ProductBlock(plan, party_indices, list(factor_itemsets), indices_by_cell[is_requested])


def find_product_blocks(
    itemsets: IntArray, owners: IntArray, eligible_indices: IntArray, row_count: int
) -> Iterator[ProductBlock]:
    """`owners` has the party of each item. Only the joint itemsets at `eligible_indices` may be in a block."""
    if not len(eligible_indices):
        return
    owner_patterns, pattern_indices = _find_distinct_rows(owners.take(eligible_indices, axis=0).T)
    grouped_indices = eligible_indices[np.argsort(pattern_indices, kind="stable")]
    groups = np.split(grouped_indices, np.cumsum(np.bincount(pattern_indices))[:-1])
    for pattern, indices in zip(owner_patterns, groups, strict=True):
        permuted_bytes = len(indices) * len(set(pattern.tolist())) * (row_count + QUERY_OVERHEAD) // 8
        max_bytes = permuted_bytes - _BLOCK_OVERHEAD_BYTES
        block = _create_block(itemsets, pattern, indices) if max_bytes > 0 else None
        if block and block.plan.count_bytes(row_count) < max_bytes:
            yield block
