"""The families of queries. A protocol can train a task if it answers every kind that the task declares."""

from enum import Flag, auto


class QueryKind(Flag):
    CLASS_COUNTS = auto()  # ClassCountQuery
    MOMENTS = auto()  # MomentsQuery
    CONTINGENCY_TABLES = auto()  # ContingencyTableQuery
    SPLITS = auto()  # BestSplitQuery, TopAttributesQuery, BranchWeightQuery, ThresholdQuery, TieBreakQuery
    ITEMSETS = auto()  # ItemSupportQuery, ItemsetSupportQuery, CoverageQuery
    SUMMARIES = auto()  # GroupCountQuery, GroupSafetyQuery, QuantileQuery, and MomentsQuery without categories
    REGRESSION = auto()  # NewtonStepQuery, VarianceQuery, IncompleteRowCountQuery, and MomentsQuery over all classes

    TREE_QUERIES = CLASS_COUNTS | SPLITS
    ALL_COUNTS = CLASS_COUNTS | CONTINGENCY_TABLES | SPLITS | ITEMSETS
