"""The best split of each contingency table, by the rules in docs/learners.md.

Every score is multiplied by its node's weight, so that none needs a division. No step depends on a secret value.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from ppdm_net.arrays import IntArray, find_segment_starts, get_segment_offsets, sum_segments
from ppdm_net.queries.count_functions import ClippedMultiple, ExceedsThreshold, Logarithm, XLogX
from ppdm_net.queries.splits.arithmetic import SplitArithmetic, Values
from ppdm_net.queries.splits.types import SelectedSplit, SplitRules
from ppdm_net.queries.types import TOLERANCE

MAX_REQUIRED_SIDE_WEIGHT = 25  # J48's cap on the weight that each side of a numeric cut needs.


class TableScores(NamedTuple):
    gains: Values
    split_information: Values
    validity_margins: Values  # Positive if the table has a valid split.
    cut_offsets: Values  # The last cell on the left side, counted from the table's first.


@dataclass(frozen=True)
class TableChunk(ABC):
    """The cells of some tables, sorted by table and then by code."""

    table_indices: IntArray
    codes: Values
    weights: Values  # Class by cell.

    @cached_property
    def starts(self) -> IntArray:
        return find_segment_starts(self.table_indices)

    def get_cells(self, table_index: int) -> slice:
        return slice(*self.table_indices.searchsorted([table_index, table_index + 1]).tolist())

    @abstractmethod
    def create_scorer(self, arithmetic: SplitArithmetic, rules: SplitRules) -> ChunkScorer: ...


@dataclass(frozen=True)
class NominalTables(TableChunk):
    """Their codes are public."""

    @override
    def create_scorer(self, arithmetic: SplitArithmetic, rules: SplitRules) -> ChunkScorer:
        return _NominalScorer(arithmetic, rules, self)


@dataclass(frozen=True)
class OrderedTables(TableChunk):
    # Whether a cut may follow the cell. None stands for dense tables, where one may follow every non-empty cell.
    is_boundary: Values | None

    @override
    def create_scorer(self, arithmetic: SplitArithmetic, rules: SplitRules) -> ChunkScorer:
        return _OrderedScorer(arithmetic, rules, self)


class ChunkScorer(ABC):
    def __init__(self, arithmetic: SplitArithmetic, rules: SplitRules, tables: TableChunk) -> None:
        self.arithmetic = arithmetic
        self.rules = rules
        self.tables = tables
        self.class_totals = sum_segments(tables.weights, tables.starts)  # Class by table, without missing values.
        self.known_weights: Values = self.class_totals.sum(axis=0)

    @abstractmethod
    async def compute_scores(self, node_weights: Values) -> TableScores:
        """`node_weights` has an entry for each table of the chunk."""

    @abstractmethod
    async def extract_splits(self, table_indices: list[int], cut_offsets: list[int]) -> list[SelectedSplit]:
        """Call it after `compute_scores`, with at least one table."""

    async def _compute_entropies(self, node_weights: Values, branch_weights: Values, totals: Values) -> list[Values]:
        """Return four weighted entropies, from class by branch weights and their `totals`.

        They are those of each table's known rows and of each branch, then the terms of the split information that
        come from each node with its missing values, and from each branch.
        """
        classes, known, nodes, missing, cells, branches = await self.arithmetic.evaluate_function(
            XLogX(),
            self.class_totals,
            self.known_weights,
            node_weights,
            node_weights - self.known_weights,
            branch_weights,
            totals,
        )
        return [known - classes.sum(axis=0), branches - cells.sum(axis=0), nodes - missing, branches]

    def _create_ones(self, count: int) -> Values:
        return self.arithmetic.create_integers(np.ones(count, np.int8))


class _NominalScorer(ChunkScorer):
    _is_kept: Values | None = None  # Whether a category is large enough for a branch of its own.

    @override
    async def compute_scores(self, node_weights: Values) -> TableScores:
        arithmetic, starts = self.arithmetic, self.tables.starts
        totals = self.tables.weights.sum(axis=0)
        thresholds = [self.rules.min_leaf, *([self.rules.min_count] if self.rules.min_count > 1 else [])]
        (entropies, branch_entropies, node_terms, branch_terms), (is_large,), *kept = await arithmetic.run_concurrently(
            self._compute_entropies(node_weights, self.tables.weights, totals),
            *(arithmetic.evaluate_function(ExceedsThreshold(count - TOLERANCE), totals) for count in thresholds),
        )
        self._is_kept = kept[0][0] if kept else None
        return TableScores(
            gains=entropies - sum_segments(branch_entropies, starts),
            split_information=node_terms - sum_segments(branch_terms, starts),
            validity_margins=arithmetic.scale_integers(
                sum_segments(is_large, starts) - self._create_ones(len(starts)), 1
            ),
            cut_offsets=np.zeros_like(entropies),
        )

    @override
    async def extract_splits(self, table_indices: list[int], cut_offsets: list[int]) -> list[SelectedSplit]:
        cell_ranges = list(map(self.tables.get_cells, table_indices))
        cell_counts = [cells.stop - cells.start for cells in cell_ranges]
        is_kept = np.ones(sum(cell_counts), np.bool)
        if self._is_kept is not None:
            flags = np.concatenate([self._is_kept[cells] for cells in cell_ranges])
            is_kept = (await self.arithmetic.open_integers(flags)).astype(np.bool)
        splits = []
        for table_index, cells, mask in zip(
            table_indices, cell_ranges, np.split(is_kept, np.cumsum(cell_counts)[:-1]), strict=True
        ):
            weights = self.tables.weights[:, cells].T
            branch_weights = np.vstack([weights[mask], weights[~mask].sum(axis=0)])
            branch_codes = self.tables.codes[cells][mask].tolist()
            splits.append(SelectedSplit(table_index, branch_codes, branch_weights, np.zeros(0, weights.dtype)))
        return splits


class _OrderedScorer(ChunkScorer):
    """A cut is identified by the last cell on its left side."""

    tables: OrderedTables
    _is_boundary: Values

    @override
    async def compute_scores(self, node_weights: Values) -> TableScores:
        arithmetic, weights, starts = self.arithmetic, self.tables.weights, self.tables.starts
        cell_counts = np.diff(starts, append=weights.shape[1])
        side_weights = np.empty((len(weights), 2, weights.shape[1]), weights.dtype)  # Class by side by cut.
        left = np.cumsum(weights, axis=1, out=side_weights[:, 0])
        left -= (left[:, starts] - weights[:, starts]).repeat(cell_counts, axis=1)
        np.subtract(self.class_totals.repeat(cell_counts, axis=1), left, out=side_weights[:, 1])
        side_totals = side_weights.sum(axis=0)
        entropy_terms, (is_large,), (self._is_boundary,), (tolerances,) = await arithmetic.run_concurrently(
            self._compute_entropies(node_weights, side_weights, side_totals),
            self._find_large_sides(side_totals, cell_counts),
            self._find_boundaries(),
            arithmetic.evaluate_function(ClippedMultiple(TOLERANCE), node_weights),
        )
        entropies, side_entropies, node_terms, side_terms = entropy_terms
        ones = self._create_ones(weights.shape[1])
        # It is -1 only where both sides are too small, and then the table has no valid cut.
        has_large_sides = is_large.sum(axis=0) - ones
        penalties = arithmetic.scale_integers(2 * ones - has_large_sides - self._is_boundary, self.rules.gain_bound)
        scores = -side_entropies.sum(axis=0) - penalties
        offsets = arithmetic.create_integers(get_segment_offsets(cell_counts))
        candidates = np.stack([scores, side_terms.sum(axis=0), offsets])
        (best_scores, branch_terms, cut_offsets), mdl_penalties = await arithmetic.run_concurrently(
            arithmetic.select_maxima(candidates, starts, tolerances, 4 * self.rules.gain_bound),
            self._compute_mdl_penalties(has_large_sides),
        )
        gains = entropies + best_scores - mdl_penalties
        return TableScores(gains, node_terms - branch_terms, gains - tolerances, cut_offsets)

    async def _find_large_sides(self, side_totals: Values, cell_counts: IntArray) -> list[Values]:
        arithmetic, min_leaf = self.arithmetic, self.rules.min_leaf
        if min_leaf >= MAX_REQUIRED_SIDE_WEIGHT:
            return await arithmetic.evaluate_function(ExceedsThreshold(min_leaf - TOLERANCE), side_totals)
        get_required_weight = ClippedMultiple(0.1 / self.rules.class_count, min_leaf, MAX_REQUIRED_SIDE_WEIGHT)
        (sides,), (required,) = await arithmetic.run_concurrently(
            arithmetic.evaluate_function(ClippedMultiple(1, 0, MAX_REQUIRED_SIDE_WEIGHT), side_totals),
            arithmetic.evaluate_function(get_required_weight, self.known_weights),
        )
        required = required - arithmetic.scale_integers(self._create_ones(len(required)), TOLERANCE)
        return [await arithmetic.find_positive_scores(sides - required.repeat(cell_counts), MAX_REQUIRED_SIDE_WEIGHT)]

    async def _find_boundaries(self) -> list[Values]:
        if self.tables.is_boundary is not None:
            return [self.tables.is_boundary]
        return await self.arithmetic.evaluate_function(ExceedsThreshold(0), self.tables.weights.sum(axis=0))

    async def _compute_mdl_penalties(self, has_large_sides: Values) -> Values:
        is_valid = await self.arithmetic.multiply_values(self._is_boundary, has_large_sides)
        (penalties,) = await self.arithmetic.evaluate_function(Logarithm(), sum_segments(is_valid, self.tables.starts))
        return penalties

    async def _count_empty_cells(self, right_sides: list[slice]) -> Values:
        """Return how many empty cells each of `right_sides` starts with."""
        if self.tables.is_boundary is not None:
            return np.zeros(len(right_sides), self.tables.codes.dtype)
        occupied_counts = [self._is_boundary[cells].cumsum() for cells in right_sides]
        lengths = list(map(len, occupied_counts))
        is_reached = await self.arithmetic.find_positive_integers(np.concatenate(occupied_counts), max(lengths))
        return sum_segments(self._create_ones(len(is_reached)) - is_reached, np.cumsum([0, *lengths[:-1]]))

    @override
    async def extract_splits(self, table_indices: list[int], cut_offsets: list[int]) -> list[SelectedSplit]:
        cell_ranges = list(map(self.tables.get_cells, table_indices))
        right_sides = [
            slice(cells.start + offset + 1, cells.stop) for cells, offset in zip(cell_ranges, cut_offsets, strict=True)
        ]
        first_right_cells = np.array([cells.start for cells in right_sides])
        codes, weights = self.tables.codes, self.tables.weights
        upper_codes = codes[first_right_cells] + await self._count_empty_cells(right_sides)
        cut_codes = np.column_stack([codes[first_right_cells - 1], upper_codes])
        return [
            SelectedSplit(
                table_index,
                [0, 1],
                np.array([weights[:, side].sum(axis=1) for side in (slice(cells.start, right.start), right, slice(0))]),
                table_cut_codes,
            )
            for table_index, cells, right, table_cut_codes in zip(
                table_indices, cell_ranges, right_sides, cut_codes, strict=True
            )
        ]
