"""The row subsets of raised subtrees in a vertical session with `min_count` above 1.

They cut across the tree's nodes, so opening them could single out a row. Each is an XOR-shared bitmap over the rows of
its nearest opened ancestor. The server gets each row's branch and class in a fresh secret order, which discloses only
their counts. A missing value counts towards the largest branch, which it follows.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, RingArray, count_codes, get_min_dtype
from ppdm_net.mpc.dealer import decompose_bits
from ppdm_net.mpc.rings import Ring
from ppdm_net.protocols.secret_shared.messages import ResultShares
from ppdm_net.protocols.secret_shared.opened_subsets import OpenedSubsets, Siblings, group_siblings
from ppdm_net.queries.splits.types import BranchWeightQuery, Split
from ppdm_net.queries.types import RowSubsetDefinitions


class _HiddenSubset(NamedTuple):
    ancestor_index: int
    depth: int  # Below the ancestor. Subsets of one ancestor and depth in one query are disjoint.
    membership: RingArray | None  # None for the ancestor itself.


class _CellLayout:
    """The codes of some tables' (branch, class) cells. Each table has an aligned block, so codes combine by XOR.

    The first block has the rows outside all tables. The tables must be in descending order of their branch counts.
    """

    def __init__(self, query: BranchWeightQuery, table_indices: list[int]) -> None:
        self.class_bit_count = (query.class_count - 1).bit_length()
        block_sizes = [1 << (len(query.splits[index].branch_indices) - 1).bit_length() for index in table_indices]
        *self.first_branches, self.branch_count = np.cumsum([block_sizes[0], *block_sizes]).tolist()
        self.dtype = get_min_dtype((self.branch_count << self.class_bit_count) - 1).type


class HiddenSubsets:
    def __init__(self, opened_subsets: OpenedSubsets) -> None:
        self._table = opened_subsets.table
        self._arithmetic = opened_subsets.table.arithmetic
        self._opened = opened_subsets.subsets
        self._hidden: dict[int, _HiddenSubset] = {}

    def _get_subset(self, subset_index: int) -> _HiddenSubset:
        return self._hidden.get(subset_index) or _HiddenSubset(subset_index, 0, None)

    async def _intersect_conditions(self, subset: _HiddenSubset, attribute_index: int, masks: BoolArray) -> RingArray:
        rows = self._opened[subset.ancestor_index].row_indices
        conditions = await self._table.share_conditions(rows, attribute_index, masks)
        if subset.membership is None:
            return conditions
        return await self._arithmetic.multiply_elements(Ring.BITS, subset.membership, conditions)

    async def _add_siblings(self, siblings: Siblings) -> None:
        parent_index, attribute_index, *_ = next(iter(siblings.values()))
        cardinality = int(self._table.cardinalities[attribute_index])
        masks = np.array([definition.get_code_mask(cardinality) for definition in siblings.values()])
        masks[:, -1] = [definition.missing_weight for definition in siblings.values()]
        parent = self._get_subset(parent_index)
        memberships = await self._intersect_conditions(parent, attribute_index, masks)
        for index, membership in zip(siblings, memberships, strict=True):
            self._hidden[index] = _HiddenSubset(parent.ancestor_index, parent.depth + 1, membership)

    async def add_definitions(self, definitions: RowSubsetDefinitions) -> None:
        for generation in group_siblings(definitions, len(self._opened) + len(self._hidden)):
            await self._arithmetic.run_concurrently(*map(self._add_siblings, generation))

    async def _share_branch_positions(self, subset: _HiddenSubset, split: Split) -> RingArray:
        """Return bit by packed row: the position of the row's branch, or 0 outside the subset."""
        codes = np.arange(self._table.cardinalities[split.attribute_index])
        assert split.largest_index is not None
        positions = np.append(split.get_branch_positions(codes), split.branch_indices.index(split.largest_index))
        masks = decompose_bits(positions.astype(np.uint64), int(positions.max()).bit_length()).view(np.bool)
        return await self._intersect_conditions(subset, split.attribute_index, masks)

    @cached_property
    def _label_codes(self) -> RingArray:
        """XOR shares of each row's class."""
        class_indices = np.arange(self._table.layout.class_count, dtype=np.uint16)
        codes: RingArray = np.bitwise_xor.reduce(self._table.label_shares.astype(np.uint16) % 2 * class_indices, axis=1)
        return codes

    async def _share_cells(self, query: BranchWeightQuery, table_indices: list[int]) -> RingArray:
        """Return the bytes of each row's code in the `_CellLayout` of `table_indices`."""
        subsets = list(map(self._get_subset, query.tables.subset_indices[table_indices].tolist()))
        all_positions = await self._arithmetic.run_concurrently(
            *map(self._share_branch_positions, subsets, [query.splits[index] for index in table_indices], strict=True)
        )
        rows = self._opened[subsets[0].ancestor_index].row_indices
        layout = _CellLayout(query, table_indices)
        planes = np.zeros(((layout.branch_count - 1).bit_length(), (len(rows) + 7) // 8), np.uint8)
        all_rows = self._arithmetic.share_constant(np.full(planes.shape[1], 255, np.uint8))
        for subset, positions, first_branch in zip(subsets, all_positions, layout.first_branches, strict=True):
            planes[: len(positions)] ^= positions
            planes[first_branch >> np.arange(len(planes)) & 1 == 1] ^= (
                all_rows if subset.membership is None else subset.membership
            )
        cells = self._label_codes.take(rows).astype(layout.dtype)
        for bit_index, plane in enumerate(planes, layout.class_bit_count):
            cells ^= np.unpackbits(plane, count=len(rows)) * layout.dtype(1 << bit_index)
        permuted_cells = cells.take(self._arithmetic.randomness.next_permutation(len(cells)))
        return self._arithmetic.rerandomize_share(Ring.BITS, permuted_cells.view(np.uint8))

    async def share_branch_weights(self, query: BranchWeightQuery) -> ResultShares:
        """Return the input of `count_branch_cells`."""
        groups: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for table_index in np.argsort(-np.diff(query.get_branch_offsets()), kind="stable").tolist():
            subset = self._get_subset(query.tables.subset_indices[table_index])
            groups[subset.ancestor_index, subset.depth].append(table_index)
        arrays = await self._arithmetic.run_concurrently(
            *(self._share_cells(query, group) for group in groups.values())
        )
        return ResultShares(arrays, table_groups=list(groups.values()))


def count_branch_cells(query: BranchWeightQuery, result: ResultShares) -> FloatArray:
    """Return the query's result at the server."""
    offsets = query.get_branch_offsets()
    counts = np.zeros((offsets[-1], query.class_count))
    for cell_bytes, table_indices in zip(result.arrays, result.table_groups, strict=True):
        layout = _CellLayout(query, table_indices)
        cell_counts = count_codes(cell_bytes.view(layout.dtype), layout.branch_count << layout.class_bit_count)
        branch_counts = cell_counts.reshape(layout.branch_count, -1)[:, : query.class_count]
        for table_index, first_branch in zip(table_indices, layout.first_branches, strict=True):
            start, end = offsets[table_index : table_index + 2]
            counts[start:end] = branch_counts[first_branch : first_branch + end - start]
    return counts
