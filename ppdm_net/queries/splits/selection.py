"""The choice among attributes: each node's split, and the attributes with the highest gain."""

from collections.abc import Sequence

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray, sum_segments
from ppdm_net.data.limits import MAX_CATEGORIES
from ppdm_net.queries.count_functions import ClippedMultiple
from ppdm_net.queries.splits.arithmetic import SplitArithmetic, Values
from ppdm_net.queries.splits.table_scoring import TableChunk, TableScores
from ppdm_net.queries.splits.types import SelectedSplit, SplitRules
from ppdm_net.queries.types import TOLERANCE

RANKING_TOLERANCE = 1e-9  # Gains that differ by less are tied in feature selection.
_MEAN_GAIN_SLACK = 0.001


def get_max_compared_score(rules: SplitRules, attribute_count: int) -> float:
    """Return the largest `bound` that scoring passes to its arithmetic."""
    return max(MAX_CATEGORIES, 8 * max(attribute_count if rules.uses_gain_ratio else 1, 4) * rules.gain_bound)


class SplitSelector:
    """Scores contingency tables. Those of one node are adjacent, and a table without cells has no valid split."""

    def __init__(
        self, arithmetic: SplitArithmetic, rules: SplitRules, chunks: Sequence[TableChunk], node_weights: Values
    ) -> None:
        """`node_weights` has an entry for each table."""
        self._arithmetic = arithmetic
        self._rules = rules
        self._scorers = [chunk.create_scorer(arithmetic, rules) for chunk in chunks if len(chunk.table_indices)]
        self._node_weights = node_weights
        self._ones = arithmetic.create_integers(np.ones(len(node_weights), np.int8))

    async def _score_tables(self) -> TableScores:
        table_indices = [scorer.tables.table_indices[scorer.tables.starts] for scorer in self._scorers]
        results = await self._arithmetic.run_concurrently(
            *(
                scorer.compute_scores(self._node_weights[indices])
                for scorer, indices in zip(self._scorers, table_indices, strict=True)
            )
        )
        scores = np.zeros((len(TableScores._fields), len(self._ones)), self._ones.dtype)
        for indices, result in zip(table_indices, results, strict=True):
            scores[:, indices] = result
        return TableScores._make(scores)

    async def _find_valid_gains(self, scores: TableScores) -> tuple[Values, Values]:
        """Return whether each table has a valid split, and its gain, which is 0 otherwise."""
        bound = max(5 * self._rules.gain_bound, MAX_CATEGORIES)
        is_valid = await self._arithmetic.find_positive_scores(scores.validity_margins, bound)
        return is_valid, await self._arithmetic.multiply_values(is_valid, scores.gains)

    async def _find_eligible_tables(self, scores: TableScores, starts: IntArray, is_counted: BoolArray) -> Values:
        """Return whether each table is valid, with a gain that reaches its node's mean."""
        arithmetic = self._arithmetic
        table_counts = np.diff(starts, append=len(is_counted))
        bound = get_max_compared_score(self._rules, int(table_counts.max()))
        (is_valid, gains), (slacks,) = await arithmetic.run_concurrently(
            self._find_valid_gains(scores),
            arithmetic.evaluate_function(ClippedMultiple(_MEAN_GAIN_SLACK), self._node_weights),
        )
        gain_counts, gain_sums = sum_segments(np.stack([is_valid, gains]) * is_counted, starts).repeat(table_counts, 1)
        margins = await arithmetic.multiply_values(gain_counts, gains + slacks) - gain_sums
        return await arithmetic.find_positive_scores(
            margins - arithmetic.scale_integers(self._ones - is_valid, bound / 4), bound
        )

    async def _find_winners(self, starts: IntArray, is_counted: BoolArray) -> IntArray:
        """Return for each node 0, or else 1 + its table's index + the number of tables * the cut's offset."""
        arithmetic, rules = self._arithmetic, self._rules
        scores = await self._score_tables()
        table_count = len(self._ones)
        payloads = arithmetic.create_integers(np.arange(1, table_count + 1)) + scores.cut_offsets * table_count

        def prepend_no_split(values: Values) -> Values:
            """Each node's first candidate has the score 0, and stands for no split."""
            return np.insert(values, starts, 0, axis=-1)

        candidate_starts = starts + np.arange(len(starts))
        if rules.uses_gain_ratio:
            ratios, is_eligible = await arithmetic.run_concurrently(
                arithmetic.divide_scores(scores.gains, scores.split_information, rules.split_information_bound),
                self._find_eligible_tables(scores, starts, is_counted),
            )
            winners = await arithmetic.select_max_ratios(
                prepend_no_split(ratios), prepend_no_split(is_eligible), prepend_no_split(payloads), candidate_starts
            )
        else:
            (_, gains), (tolerances,) = await arithmetic.run_concurrently(
                self._find_valid_gains(scores),
                arithmetic.evaluate_function(ClippedMultiple(TOLERANCE), self._node_weights[starts]),
            )
            candidates = prepend_no_split(np.stack([gains, payloads]))
            _, winners = await arithmetic.select_maxima(candidates, candidate_starts, tolerances, rules.gain_bound)
        return await arithmetic.open_integers(winners)

    async def select_splits(self, node_starts: IntArray, counts_towards_mean: BoolArray) -> list[SelectedSplit]:
        """Return the split of each node that has one, in the nodes' order."""
        winners = await self._find_winners(node_starts, counts_towards_mean)
        cut_offsets, table_indices = np.divmod(winners[winners > 0] - 1, len(self._ones))
        masks = [np.isin(table_indices, scorer.tables.table_indices[scorer.tables.starts]) for scorer in self._scorers]
        results = await self._arithmetic.run_concurrently(
            *(
                scorer.extract_splits(table_indices[mask].tolist(), cut_offsets[mask].tolist())
                for scorer, mask in zip(self._scorers, masks, strict=True)
                if mask.any()
            )
        )
        return sorted((*splits for splits in results), key=lambda split: split.table_index)

    async def select_top_tables(self, count: int) -> list[int]:
        """Return the `count` tables of one node with the highest gains. A tie goes to the earlier."""
        arithmetic, rules = self._arithmetic, self._rules
        _, gains = await self._find_valid_gains(await self._score_tables())
        tolerances = arithmetic.scale_integers(self._ones[:1], RANKING_TOLERANCE * rules.row_count)
        remaining_indices = np.arange(len(gains))
        table_indices = []
        for _ in range(count):
            candidates = np.stack([gains[remaining_indices], arithmetic.create_integers(remaining_indices)])
            _, winner = await arithmetic.select_maxima(candidates, np.zeros(1, np.int64), tolerances, rules.gain_bound)
            table_indices.append(int((await arithmetic.open_integers(winner)).item()))
            remaining_indices = remaining_indices[remaining_indices != table_indices[-1]]
        return table_indices
