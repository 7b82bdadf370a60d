"""Row subsets of a vertical partition whose shuffled rows the shareholders know, so that a table is a local sum.

With `min_count` above 1 they are the nodes of the unpruned tree: nested sets of at least `min_count` rows.
"""

from collections import defaultdict

import numpy as np

from ppdm_net.arrays import IntArray, RingArray, get_segment_offsets
from ppdm_net.mpc.rings import Ring
from ppdm_net.protocols.secret_shared.messages import ResultShares, ScoringRequest
from ppdm_net.protocols.secret_shared.party import SharedTables
from ppdm_net.protocols.secret_shared.shuffled_table import ShuffledTable
from ppdm_net.protocols.secret_shared.tables import create_dense_chunks, create_sorted_chunk
from ppdm_net.queries.kernels.row_subsets import RowSubset
from ppdm_net.queries.splits.types import BranchWeightQuery, Split
from ppdm_net.queries.types import ROOT_SUBSET, RowSubsetDefinition, RowSubsetDefinitions

type Siblings = dict[int, RowSubsetDefinition]  # By subset index. They have one parent and one attribute.


def group_siblings(definitions: RowSubsetDefinitions, first_index: int) -> list[list[Siblings]]:
    """Return the new subsets by generation, so that each one's parent is older or in an earlier generation."""
    generation_indices: dict[int, int] = {}
    generations: defaultdict[int, defaultdict[tuple[int, int], Siblings]] = defaultdict(lambda: defaultdict(dict))
    for index, definition in enumerate(definitions.to_list(), first_index):
        generation_indices[index] = generation_indices.get(definition.parent_index, 0) + 1
        generations[generation_indices[index]][definition.parent_index, definition.attribute_index][index] = definition
    return [list(generation.values()) for generation in generations.values()]


class OpenedSubsets:
    def __init__(self, table: ShuffledTable) -> None:
        self.table = table
        self.subsets = {ROOT_SUBSET: RowSubset(np.arange(table.layout.row_count, dtype=np.int32), None)}

    async def _open_lookup(self, rows: RowSubset, attribute_index: int, values: IntArray) -> IntArray:
        """Return `values` at each row's code."""
        bit_values = 1 << np.arange(int(values.max()).bit_length())
        shares = await self.table.share_conditions(rows.row_indices, attribute_index, values & bit_values[:, None] > 0)
        planes = await self.table.arithmetic.open_to_shareholders(Ring.BITS, shares)
        row_values: IntArray = bit_values @ np.unpackbits(planes.view(np.uint8), axis=1, count=len(rows.row_indices))
        return row_values

    async def _open_siblings(self, siblings: Siblings) -> None:
        """Open for each row of their parent which of the subsets it is in, if any."""
        parent_index, attribute_index, *_ = next(iter(siblings.values()))
        cardinality = int(self.table.cardinalities[attribute_index])
        numbers = np.zeros(cardinality + 1, np.int64)
        divided_number = len(siblings) + 1  # For a missing value that has a fraction of its weight in each subset.
        for number, definition in enumerate(siblings.values(), 1):
            numbers[definition.get_code_mask(cardinality)] = number
            if definition.missing_weight:
                numbers[-1] = number if definition.missing_weight == 1 else divided_number
        parent = self.subsets[parent_index]
        row_numbers = await self._open_lookup(parent, attribute_index, numbers)
        is_divided = row_numbers == divided_number
        for number, (index, definition) in enumerate(siblings.items(), 1):
            self.subsets[index] = parent.select_rows(row_numbers == number, is_divided, definition.missing_weight)

    async def add_definitions(self, definitions: RowSubsetDefinitions) -> None:
        for generation in group_siblings(definitions, len(self.subsets)):
            await self.table.arithmetic.run_concurrently(*map(self._open_siblings, generation))

    async def share_tables(self, request: ScoringRequest) -> SharedTables:
        table, query = self.table, request.tables
        subset_indices, table_nodes = np.unique(query.subset_indices, return_inverse=True)
        subsets = [self.subsets[index] for index in subset_indices.tolist()]
        sums = await table.sum_subsets(subsets)
        is_sorted = table.setup.is_sorted[query.attribute_indices]
        dense_indices = np.flatnonzero(~is_sorted)
        attribute_indices = query.attribute_indices[dense_indices]
        sizes = table.cardinalities[attribute_indices]
        slots = table.first_slots[attribute_indices].repeat(sizes) + get_segment_offsets(sizes)
        weights = sums[table_nodes[dense_indices].repeat(sizes), :, slots].T
        chunks = create_dense_chunks(table.arithmetic, table.setup.schema, request, dense_indices, weights)
        if is_sorted.any():
            entries = [
                table.get_sorting_entries(index, subsets[table_nodes[index]], query.attribute_indices[index])
                for index in np.flatnonzero(is_sorted).tolist()
            ]
            chunks.append(await create_sorted_chunk(table.arithmetic, table.setup.schema, np.hstack(entries)))
        node_weights = sums[:, :, : table.layout.sizes[0]].sum(axis=(1, 2)).astype(np.uint64)
        return SharedTables(chunks, node_weights[table_nodes])

    async def _sum_branches(self, subset_index: int, split: Split) -> RingArray:
        table, rows = self.table, self.subsets[subset_index]
        positions = split.get_branch_positions(np.arange(table.cardinalities[split.attribute_index]))
        numbers = await self._open_lookup(rows, split.attribute_index, np.append(positions + 1, 0))
        weights = np.zeros((len(split.branch_indices) + 1, table.layout.class_count), np.uint64)
        np.add.at(weights, numbers, table.label_shares[rows.row_indices] * table.encode_weights(rows)[:, None])
        return table.arithmetic.rerandomize_share(Ring.INTEGERS, weights[1:])

    async def share_branch_weights(self, query: BranchWeightQuery) -> ResultShares:
        """It opens each row's branch. The result has each split's branch by class weights."""
        coroutines = map(self._sum_branches, query.tables.subset_indices.tolist(), query.splits, strict=True)
        return ResultShares(await self.table.arithmetic.run_concurrently(*coroutines))
