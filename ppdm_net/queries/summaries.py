"""The queries of a descriptive table. They open only the cells that the learner selects."""

from collections.abc import Awaitable, Sequence
from typing import Self, override

import numpy as np

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.queries.types import Query
from ppdm_net.serialization import Message
lazy from ppdm_net.queries.oracle import QueryOracle


class LevelGroups(Message, frozen=True):
    """Sets of levels. A column's levels are its categories, or one for all numbers, followed by one for missing.

    Levels are numbered through all columns, and each group's are adjacent in `level_indices`.
    """

    level_indices: IntArray
    group_starts: IntArray
    is_by_class: bool

    @classmethod
    def from_lists(cls, groups: Sequence[Sequence[int]], *, is_by_class: bool) -> Self:
        starts = np.cumsum([0, *map(len, groups)])[:-1]
        return cls(np.array([*group for group in groups], np.int64), starts, is_by_class)


class GroupCountQuery(Query[IntArray], frozen=True):
    """Class by group: the number of rows. Unless the groups are by class, the result has one row."""

    groups: LevelGroups

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[IntArray]:
        return oracle.count_groups(self)


class GroupSafetyQuery(Query[BoolArray], frozen=True):
    """For each count of `GroupCountQuery`, whether it leaves every party with no other's record or with at least k."""

    groups: LevelGroups

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[BoolArray]:
        return oracle.find_safe_groups(self)


class QuantileQuery(Query[FloatArray], frozen=True):
    """Numeric column by group by fraction. The first group is all rows, and with a target each class follows."""

    fractions: FloatArray
    min_count: int

    @override
    def dispatch_to(self, oracle: QueryOracle) -> Awaitable[FloatArray]:
        return oracle.compute_quantiles(self)
