"""Joint prediction over a vertical partition, under secret sharing.

Input: each party's model shard, and its columns of the matched rows. Output: shares of the classes, which are opened
to one receiver or only counted into a confusion matrix.
Leakage: the server learns the numbers of rows, classes and conjunctions. For a categorical column of a party without
the target, it learns the histogram of `mpc.table_lookup`. With `min_count` 1, the parties learn which rows have a
missing value that divides them among a tree's branches.

For a tree or rules:
1. Each party computes, for each row and conjunction, whether its own conditions hold. The parties AND those bits.
2. They select the class of the matching leaf or of the first matching rule.
3. For a divided row they instead multiply their factors of its weights, and take the argmax of the weighted classes.

For additive scores:
1. Each party's scores of its own columns are its share of the sum. The label holder adds the priors.
2. The scores of a column that is shared with the label holder come from a table lookup.
3. The parties take the argmax.
"""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import FloatArray, IntArray, RingArray
from ppdm_net.crypto.prg import Keystream
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.mpc.comparison import MAX_COMPARISON_BITS, clip_shares, truncate_exactly
from ppdm_net.mpc.fixed_point import encode_fixed_point
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.secure_aggregation import compute_secure_sum
from ppdm_net.mpc.selection import multiply_inputs, select_first_match, select_only_match
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.table_lookup import LookupRound, look_up_entries, provide_table
from ppdm_net.mpc.tournament import compute_argmax
from ppdm_net.tasks.conditions import ConditionModel
from ppdm_net.tasks.model import SCORE_FRACTIONAL_BITS, AdditiveScoreModel, Model, Predictions, get_tie_break_offsets
from ppdm_net.tasks.score_histograms import GRID_BITS, GRID_LOGIT_BITS, GRID_SIZE, encode_outcomes

_BATCH_BYTES = 1 << 21  # Of one share.
_HISTOGRAM_BYTES = 128
_WEIGHT_FRACTIONAL_BITS = 30
_MIN_LOG_PRIOR = -2.5e8  # Below any sum of log-likelihoods, and within the range of a comparison.


class SharedPredictions(NamedTuple):
    row_indices: IntArray
    ring: Ring
    labels: RingArray  # uint16 over bits.
    probabilities: FloatArray | None = None  # Only at the receiver, under `reveal_scores`.
    score_bins: RingArray | None = None  # Shares like `labels`, of a bin of `tasks.score_histograms`.


def _split_rows(row_indices: IntArray, bytes_per_row: float) -> Iterator[IntArray]:
    batch_size = max(8, int(_BATCH_BYTES / bytes_per_row))
    return (row_indices[start : start + batch_size] for start in range(0, len(row_indices), batch_size))


def _unpack_planes[T: np.generic](planes: RingArray, row_count: int, dtype: type[T]) -> np.typing.NDArray[T]:
    """Convert bit by packed row to row by value. XOR shares stay XOR shares."""
    bits = np.unpackbits(planes.view(np.uint8), axis=1, count=row_count).T
    padding = -bits.shape[1] % (8 * np.dtype(dtype).itemsize)
    return np.ascontiguousarray(np.packbits(np.pad(bits, ((0, 0), (0, padding))), axis=1, bitorder="little")).view(
        dtype
    )


def _get_planes(values: np.typing.NDArray[np.generic]) -> RingArray:
    """Convert conjunction by value to bit by conjunction."""
    return np.unpackbits(np.ascontiguousarray(values).view(np.uint8), axis=1, bitorder="little").T


@dataclass(frozen=True)
class JointPredictor:
    arithmetic: SharedArithmetic
    model: Model
    label_holder_index: int
    score_receiver_index: int | None = None  # Who gets probabilities.
    shares_score_bins: bool = False  # For the evaluation of two classes.

    @property
    def _provides_labels(self) -> bool:
        return self.arithmetic.party.index == self.label_holder_index

    @property
    def _score_bytes(self) -> int:
        """Of one row."""
        return 8 * len(self.model.classes) + _HISTOGRAM_BYTES * self.shares_score_bins

    async def predict_batches(self, table: Table) -> AsyncIterator[SharedPredictions]:
        model = self.model
        all_rows = np.arange(table.row_count)
        if isinstance(model, AdditiveScoreModel):
            for rows in _split_rows(all_rows, self._score_bytes):
                yield await self._predict_by_scores(model, table.select_rows(rows), rows)
            return
        if not isinstance(model, ConditionModel):
            raise InputError(f'The model of task "{model.task_name}" does not support joint prediction.')
        is_divided = model.find_divided_rows(table)
        if is_divided is not None:
            is_divided = await compute_secure_sum(self.arithmetic.party, is_divided.astype(np.uint8)) > 0
            for rows in _split_rows(all_rows[is_divided], 8 * (model.count_conjunctions() + len(model.classes))):
                yield await self._predict_by_weights(model, table.select_rows(rows), rows)
            all_rows = all_rows[~is_divided]
        payloads = await self.arithmetic.share_sum(Ring.BITS, self._get_payloads(model))
        bits_per_row = sum(payloads.shape) if model.are_conjunctions_disjoint else payloads.size
        for rows in _split_rows(all_rows, bits_per_row / 8 + self._score_bytes):
            yield await self._predict_by_matches(model, table.select_rows(rows), rows, payloads)

    def _get_payloads(self, model: ConditionModel) -> RingArray:
        """Return this party's summand of bit by conjunction: the class, then any probabilities as floats."""
        outcomes = model.get_outcomes() if self._provides_labels and model.label_shares is None else None
        labels = outcomes.labels if outcomes else model.label_shares or [0] * model.count_conjunctions()
        if outcomes and self.shares_score_bins:
            labels = encode_outcomes(outcomes.labels, model.get_scores())
        planes = [_get_planes(np.array(labels, "<u2")[:, None])[: self._label_bit_count]]
        if self.score_receiver_index is not None and model.are_conjunctions_disjoint:
            probabilities = outcomes.probabilities if outcomes else np.zeros((len(model.classes), len(labels)))
            assert probabilities is not None
            planes.append(_get_planes(probabilities.T))
        return np.concatenate(planes)

    @property
    def _label_bit_count(self) -> int:
        return max(1, (len(self.model.classes) - 1).bit_length()) + GRID_BITS * self.shares_score_bins

    async def _open_scores(self, ring: Ring, share: RingArray) -> RingArray | None:
        if self.score_receiver_index is None or not share.size:
            return None
        return await self.arithmetic.open_values(ring, share, [self.score_receiver_index])

    async def _predict_by_matches(
        self, model: ConditionModel, table: Table, rows: IntArray, payloads: RingArray
    ) -> SharedPredictions:
        matches = await multiply_inputs(self.arithmetic, Ring.BITS, model.compute_match_bitmaps(table))
        select_match = select_only_match if model.are_conjunctions_disjoint else select_first_match
        planes = await select_match(self.arithmetic, matches, payloads)
        labels = _unpack_planes(planes[: self._label_bit_count], len(rows), np.uint16)[:, 0]
        if self.shares_score_bins:
            return SharedPredictions(rows, Ring.BITS, labels & 1, score_bins=labels >> 1)
        score_planes = await self._open_scores(Ring.BITS, planes[self._label_bit_count :])
        probabilities = None if score_planes is None else _unpack_planes(score_planes, len(rows), np.float64).T
        return SharedPredictions(rows, Ring.BITS, labels, probabilities)

    async def _compute_labels(self, scores: RingArray, fractional_bits: int) -> RingArray:
        offsets = encode_fixed_point(get_tie_break_offsets(len(scores)), fractional_bits)
        return await compute_argmax(self.arithmetic, scores + self.arithmetic.share_constant(offsets))

    async def _compute_score_bins(self, scores: RingArray, dropped_bit_count: int, zero_bin: int) -> RingArray | None:
        """Round the signed `scores` to the nearest bin."""
        if not self.shares_score_bins:
            return None
        arithmetic = self.arithmetic
        offset = arithmetic.share_constant(np.full_like(scores, 1 << MAX_COMPARISON_BITS))
        half_bin = arithmetic.share_constant(np.full_like(scores, 1 << dropped_bit_count - 1))
        bins = await truncate_exactly(arithmetic, scores + offset + half_bin, dropped_bit_count)
        bins += arithmetic.share_constant(np.full_like(scores, zero_bin)) - (offset >> dropped_bit_count)
        return await clip_shares(arithmetic, bins, GRID_SIZE - 1, MAX_COMPARISON_BITS + 2 - dropped_bit_count)

    async def _predict_by_weights(self, model: ConditionModel, table: Table, rows: IntArray) -> SharedPredictions:
        """Only a model with exact counts divides rows, and every party has those."""
        bit_count = _WEIGHT_FRACTIONAL_BITS
        factors = encode_fixed_point(model.compute_row_weights(table), bit_count)
        weights = await multiply_inputs(self.arithmetic, Ring.INTEGERS, factors, bit_count)
        distributions = model.get_outcomes().probabilities
        assert distributions is not None
        scores = encode_fixed_point(distributions, bit_count) @ weights
        opened = await self._open_scores(Ring.INTEGERS, scores)
        probabilities = None if opened is None else opened / opened.sum(axis=0)
        labels = await self._compute_labels(scores, 2 * bit_count)
        score_bins = await self._compute_score_bins(scores[-1], 2 * bit_count - GRID_BITS, 0)
        return SharedPredictions(rows, Ring.INTEGERS, labels, probabilities, score_bins)

    async def _predict_by_scores(self, model: AdditiveScoreModel, table: Table, rows: IntArray) -> SharedPredictions:
        local_scores = model.compute_log_likelihoods(table)
        if self._provides_labels:
            local_scores += np.maximum(model.compute_log_priors(), _MIN_LOG_PRIOR)
        summand = encode_fixed_point(local_scores, SCORE_FRACTIONAL_BITS) + await self._look_up_scores(model, table)
        scores = await self.arithmetic.share_sum(Ring.INTEGERS, summand)
        probabilities = None
        margins = await self._open_scores(Ring.INTEGERS, scores - scores[0])
        if margins is not None:
            log_odds = np.ldexp(margins.view(np.int64), -SCORE_FRACTIONAL_BITS)
            odds = np.exp(log_odds - log_odds.max(axis=0))
            probabilities = odds / odds.sum(axis=0)
        labels = await self._compute_labels(scores, SCORE_FRACTIONAL_BITS)
        dropped_bit_count = SCORE_FRACTIONAL_BITS - GRID_LOGIT_BITS
        score_bins = await self._compute_score_bins(scores[-1] - scores[0], dropped_bit_count, GRID_SIZE // 2)
        return SharedPredictions(rows, Ring.INTEGERS, labels, probabilities, score_bins)

    async def _look_up_scores(self, model: AdditiveScoreModel, table: Table) -> RingArray:
        """Return this party's summand of the scores of the shared columns. A missing value scores 0."""
        party = self.arithmetic.party
        key = party.shared_randomness.next_key()
        owner_indices = [party.party_names.index(shares.party) for shares in model.score_shares]
        await party.server.send(LookupRound(owner_indices if self._provides_labels else []))
        total = np.zeros((len(model.classes), table.row_count), np.uint64)
        for position, (shares, owner_index) in enumerate(zip(model.score_shares, owner_indices, strict=True)):
            keystream = Keystream(key, owner_index << 32 | position - owner_indices.index(owner_index))
            entries = np.pad(shares.shares.astype(np.int64).view(np.uint64), ((0, 0), (0, 1)))
            if shares.field:
                column = table.get_column(shares.field.name)
                assert isinstance(column, CategoricalColumn)
                codes = column.set_categories(shares.categories).codes
                total += entries.take(codes, axis=1) + await look_up_entries(party, keystream, codes, entries.shape)
            else:
                total += await provide_table(party, keystream, entries, table.row_count)
        return total

    async def open_predictions(self, table: Table, receiver_index: int) -> Predictions | None:
        """Return the predictions at the receiver, and None at the other parties."""
        labels = np.zeros(table.row_count, np.int64)
        probabilities = None
        async for batch in self.predict_batches(table):
            opened = await self.arithmetic.open_values(
                batch.ring, np.ascontiguousarray(batch.labels).view(batch.ring.dtype), [receiver_index]
            )
            if opened is not None:
                labels[batch.row_indices] = opened.view(batch.labels.dtype)
            if batch.probabilities is not None:
                probabilities = (
                    np.zeros((len(self.model.classes), table.row_count)) if probabilities is None else probabilities
                )
                probabilities[:, batch.row_indices] = batch.probabilities
        return Predictions(labels, probabilities) if self.arithmetic.party.index == receiver_index else None
