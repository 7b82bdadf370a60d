"""Answers to the split queries, from contingency tables that the caller may see."""

import itertools

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray, find_segment_starts, sum_segments
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.queries.splits.arithmetic import PlainArithmetic
from ppdm_net.queries.splits.selection import SplitSelector
from ppdm_net.queries.splits.table_scoring import NominalTables, OrderedTables, TableChunk
from ppdm_net.queries.splits.types import BestSplitQuery, BranchWeightQuery, TopAttributesQuery
from ppdm_net.queries.types import TOLERANCE, SparseContingencyTables


def _find_boundaries(schema: EncodedSchema, attribute_indices: IntArray, tables: SparseContingencyTables) -> FloatArray:
    """Return whether each cell's value is far enough from the next for a cut."""
    is_boundary = np.ones(len(tables.codes))
    for attribute_index, attribute in enumerate(schema.attributes):
        if attribute.next_splittable_codes is not None:
            cells = np.flatnonzero(attribute_indices[tables.table_indices[:-1]] == attribute_index)
            is_boundary[cells] = tables.codes[cells + 1] >= attribute.next_splittable_codes[tables.codes[cells]]
    return is_boundary


def create_plain_selector(
    query: BestSplitQuery | TopAttributesQuery, sparse_chunks: list[SparseContingencyTables]
) -> SplitSelector:
    attribute_indices = query.tables.attribute_indices
    is_ordered = query.schema.get_ordered_flags()[attribute_indices]
    chunks: list[TableChunk] = []
    for chunk in sparse_chunks:
        is_ordered_cell = is_ordered[chunk.table_indices]
        nominal, ordered = chunk.select_cells(~is_ordered_cell), chunk.select_cells(is_ordered_cell)
        is_boundary = _find_boundaries(query.schema, attribute_indices, ordered)
        chunks.append(NominalTables(nominal.table_indices, nominal.codes, nominal.weights))
        chunks.append(OrderedTables(ordered.table_indices, ordered.codes, ordered.weights, is_boundary))
    return SplitSelector(PlainArithmetic(), query.rules, chunks, query.node_weights)


def find_splittable_tables(query: BestSplitQuery, chunks: list[SparseContingencyTables]) -> BoolArray:
    """A split needs `min_leaf` rows besides those of the most frequent code."""
    is_splittable = np.zeros(len(query.node_weights), np.bool)
    for chunk in chunks:
        starts = find_segment_starts(chunk.table_indices)
        totals = chunk.weights.sum(axis=0)
        remainders = sum_segments(totals, starts) - np.maximum.reduceat(totals, starts)
        is_splittable[chunk.table_indices[starts]] = remainders > query.rules.min_leaf - TOLERANCE
    return is_splittable


def sum_branch_weights(query: BranchWeightQuery, chunks: list[SparseContingencyTables]) -> FloatArray:
    first_branches = query.get_branch_offsets()
    branch_weights = np.zeros((first_branches[-1], query.class_count))
    for chunk in chunks:
        boundaries = [*find_segment_starts(chunk.table_indices).tolist(), len(chunk.table_indices)]
        for start, end in itertools.pairwise(boundaries):
            table_index = chunk.table_indices[start]
            positions = query.splits[table_index].get_branch_positions(chunk.codes[start:end])
            np.add.at(branch_weights, first_branches[table_index] + positions, chunk.weights[:, start:end].T)
    return branch_weights
