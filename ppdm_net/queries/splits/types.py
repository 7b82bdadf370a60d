"""The queries of a tree's learner. They return splits and their class weights, and no contingency table."""

import math
from collections.abc import Awaitable
from typing import NamedTuple, override

import numpy as np

from ppdm_net.arrays import BoolArray, CountArray, FloatArray, IntArray
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.data.limits import MAX_CATEGORIES
from ppdm_net.queries.types import ContingencyTableQuery, Query
from ppdm_net.serialization import Message
lazy from ppdm_net.queries.oracle import QueryOracle

_MAX_MDL_PENALTY = 64  # Above log2 of any number of cuts.


class Split(NamedTuple):
    attribute_index: int
    branch_indices: list[int]  # Ascending: the categories' codes, or 0 and 1 for the sides of a threshold.
    threshold_code: int | None = None  # The last code of the first branch.
    largest_index: int | None = None  # Under suppression, the branch that also takes all other categories.

    def get_branch_positions(self, codes: IntArray) -> IntArray:
        """Return the position in `branch_indices` for each non-missing code."""
        if self.threshold_code is not None:
            return (codes > self.threshold_code).astype(np.int64)
        positions = np.searchsorted(self.branch_indices, codes)
        if self.largest_index is not None:
            positions[~np.isin(codes, self.branch_indices)] = self.branch_indices.index(self.largest_index)
        return positions


class SplitRules(Message, frozen=True):
    row_count: int
    class_count: int
    min_leaf: int
    min_count: int = 1
    uses_gain_ratio: bool = False

    @property
    def gain_bound(self) -> float:
        """Exceeds any gain times its node's weight."""
        return self.row_count * math.log2(max(self.class_count, 2)) + _MAX_MDL_PENALTY

    @property
    def split_information_bound(self) -> float:
        return self.row_count * math.log2(MAX_CATEGORIES + 1)


class SelectedSplit(NamedTuple):
    table_index: int
    branch_indices: list[int]  # Only those of at least `min_count` rows. Empty ones may be absent too.
    branch_weights: CountArray  # Branch by class, without missing values. A last row has all other branches.
    cut_codes: CountArray  # The occurring codes on each side of a numeric cut. Empty for categories.


class SplitSelection(NamedTuple):
    splits: list[SelectedSplit]
    is_splittable: BoolArray  # By table. False means that no subset of the node's rows has a valid split.


class SplitQuery[Result](Query[Result], frozen=True):
    tables: ContingencyTableQuery  # Those from which the result follows.


class BestSplitQuery(SplitQuery[SplitSelection], frozen=True):
    """For each row subset of `tables`, the best split among its attributes. The arrays have an entry for each table."""

    schema: EncodedSchema
    rules: SplitRules
    node_weights: FloatArray
    counts_towards_mean: BoolArray

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[SplitSelection]:
        return oracle.find_best_splits(self)


class TopAttributesQuery(SplitQuery[IntArray], frozen=True):
    """The `count` attributes of `tables` with the highest gain on all rows."""

    schema: EncodedSchema
    rules: SplitRules
    count: int

    @property
    def node_weights(self) -> FloatArray:
        return np.full(len(self.tables.attribute_indices), float(self.rules.row_count))

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.find_top_attributes(self)


class BranchWeightQuery(SplitQuery[FloatArray], frozen=True):
    """Branch by class: the weights without missing values in all branches of each split. Each has one of `tables`."""

    splits: list[Split]
    class_count: int

    def get_branch_offsets(self) -> IntArray:
        """Return each split's first row in the result, then the number of rows."""
        return np.cumsum([0, *(len(split.branch_indices) for split in self.splits)])

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[FloatArray]:
        return oracle.compute_branch_weights(self)
