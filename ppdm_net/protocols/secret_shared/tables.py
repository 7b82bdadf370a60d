"""The two forms of a shared contingency table: a cell for every code, or a sorted list of entries.

With `bins = 0` a column may have as many codes as rows, and dense tables would take rows * nodes cells.
"""

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray, RingArray, get_segment_offsets
from ppdm_net.data.encoding import Attribute, EncodedSchema
from ppdm_net.mpc.comparison import compare_with_zero
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.sorting import sort_shares
from ppdm_net.protocols.secret_shared.messages import ScoringRequest
from ppdm_net.queries.splits.table_scoring import NominalTables, OrderedTables, TableChunk

_MAX_DENSE_EXACT_CARDINALITY = 256


def find_sorted_attributes(schema: EncodedSchema) -> BoolArray:
    """Return which attributes' tables are sorted lists. Only `min_count` 1 gives exact attributes."""
    return np.array(
        [
            attribute.is_exact
            and (attribute.cardinality > _MAX_DENSE_EXACT_CARDINALITY or attribute.next_splittable_codes is not None)
            for attribute in schema.attributes
        ],
        np.bool,
    )


def get_next_splittable_codes(attribute: Attribute, codes: IntArray) -> IntArray:
    """Return for each code the first that a cut may separate from it."""
    if attribute.next_splittable_codes is None:
        return codes.astype(np.int64) + 1
    return attribute.next_splittable_codes.take(codes, mode="clip")


def create_dense_chunks(
    arithmetic: SharedArithmetic,
    schema: EncodedSchema,
    request: ScoringRequest,
    table_indices: IntArray,
    weights: RingArray,
) -> list[TableChunk]:
    """`weights` is class by cell, with every code of each of the tables `table_indices` in order."""
    attribute_indices = request.tables.attribute_indices
    cardinalities = schema.get_cardinalities()[attribute_indices[table_indices]]
    cell_tables = table_indices.repeat(cardinalities)
    codes = get_segment_offsets(cardinalities)
    is_nominal = ~schema.get_ordered_flags()[attribute_indices[cell_tables]]
    min_codes, max_codes = request.code_ranges[cell_tables].T
    ordered_cells = np.flatnonzero(~is_nominal & (min_codes <= codes) & (codes <= max_codes))
    shared_codes = arithmetic.share_constant(codes[ordered_cells].astype(np.uint64))
    return [
        NominalTables(cell_tables[is_nominal], codes[is_nominal], weights.compress(is_nominal, axis=1)),
        OrderedTables(cell_tables[ordered_cells], shared_codes, weights.take(ordered_cells, axis=1), None),
    ]


async def create_sorted_chunk(arithmetic: SharedArithmetic, schema: EncodedSchema, entries: RingArray) -> TableChunk:
    """`entries` has shares of four kinds of rows: table index, code, next splittable code, and each class's weight."""
    max_code = int(schema.get_cardinalities().max()) + 1
    table_indices, fields = await sort_shares(arithmetic, entries[0], entries[1], entries[1:], max_code)
    codes, next_codes, weights = fields[0], fields[1], fields[2:]
    is_boundary = await compare_with_zero(arithmetic, np.roll(codes, -1) - next_codes, max_code.bit_length() + 1)
    return OrderedTables(table_indices, codes, weights, is_boundary)
