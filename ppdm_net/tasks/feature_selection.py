"""The first queries of C4.5 and Apriori: the class counts, and selection of attributes by information gain."""

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.errors import InputError
from ppdm_net.queries.splits.types import SplitRules, TopAttributesQuery
from ppdm_net.queries.types import (
    ROOT_SUBSET,
    ClassCountQuery,
    ContingencyTableQuery,
    QueryGenerator,
    RowSubsetDefinitions,
    issue_query,
)
from ppdm_net.tasks.base import EMPTY_TRAINING_SET_MESSAGE


def query_class_counts() -> QueryGenerator[IntArray]:
    class_counts = yield from issue_query(ClassCountQuery())
    if not class_counts.any():
        raise InputError(EMPTY_TRAINING_SET_MESSAGE)
    return class_counts


def select_features(schema: EncodedSchema, row_count: int, max_count: int | None) -> QueryGenerator[BoolArray]:
    """Return which attributes to use: at most `max_count` by information gain, where a tie goes to the earlier."""
    has_values = schema.get_cardinalities() > 0
    attribute_indices = np.flatnonzero(has_values).astype(np.int32)
    if not max_count or max_count >= len(attribute_indices):
        return has_values
    subset_indices = np.full_like(attribute_indices, ROOT_SUBSET)
    tables = ContingencyTableQuery(RowSubsetDefinitions.from_list(), subset_indices, attribute_indices)
    rules = SplitRules(row_count, schema.class_count, min_leaf=1)
    is_selected = np.zeros_like(has_values)
    is_selected[(yield from issue_query(TopAttributesQuery(tables, schema, rules, max_count)))] = True
    return is_selected
