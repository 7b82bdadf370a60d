"""Input perturbation with debiasing at the server.

Input: each party's columns of the matched rows. Output: at each party, the parameters of its own columns.
Leakage: the server learns the noisy moments, without names or scales. A party without the target learns noisy means
and variances of its numbers by class.

1. Once a session, each party standardizes and perturbs its columns. Fresh noise for each fold could be averaged away.
2. A label holder sends its moments. For any other party, the server computes them as in `unlabelled`.
3. The server removes the bias, suppresses small cells, and returns each label holder its own moments.
4. For a party without the target, it adds output noise to the means and variances. It converts the counts of
   categories to scores, and shares those between that party and the first label holder.
"""

import copy
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ppdm_net.arrays import CountArray, IntArray
from ppdm_net.config.schema import Session
from ppdm_net.crypto.prg import KeystreamSequence
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.errors import InputError
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.fixed_point import encode_fixed_point
from ppdm_net.mpc.rings import Ring
from ppdm_net.net.channel import Channel
from ppdm_net.privacy.class_groups import suppress_small_cells
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer
from ppdm_net.protocols.ground_truth import SmallCounts
from ppdm_net.protocols.perturbed import unlabelled
from ppdm_net.protocols.perturbed.noise import (
    PerturbedColumn,
    add_output_noise,
    debias_estimate,
    get_clipping_bound,
    perturb_column,
)
from ppdm_net.queries.kernels.moments import compute_class_moments
from ppdm_net.queries.local import PrecomputedMomentsOracle
from ppdm_net.queries.types import CategoryCounts, ClassMoments, ColumnMoments, NumericMoments
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import EMPTY_TRAINING_SET_MESSAGE, AdditiveScoreTask, Task
from ppdm_net.tasks.model import SCORE_FRACTIONAL_BITS, AdditiveScoreModel, Field, Model, ScoreShares


class NoisyMoments(Message, frozen=True):
    moments: ClassMoments


class ColumnShares(Message, frozen=True):
    owner_index: int
    shares: IntArray  # Class by code.


class EstimatedMoments(Message, frozen=True):
    """If the labels are hidden from the party, `moments` has only its numeric columns, and every count is 0 or 1."""

    moments: ClassMoments
    hides_labels: bool
    score_shares: list[ColumnShares]


async def _receive_noisy_moments(label_holder: Channel) -> ClassMoments:
    return (await label_holder.receive(NoisyMoments)).moments


async def _build_model(
    party: PartyContext,
    task: Task,
    dataset: AlignedDataset,
    perturbed_columns: list[PerturbedColumn],
    response: EstimatedMoments,
) -> AdditiveScoreModel:
    score_shares = [
        ScoreShares(party.party_names[column.owner_index], column.shares) for column in response.score_shares
    ]
    table = dataset.table
    if response.hides_labels:
        categorical = [
            (perturbed.column, perturbed.permutation)
            for perturbed in perturbed_columns
            if perturbed.permutation is not None
        ]
        for index, (column, permutation) in enumerate(categorical):
            assert isinstance(column, CategoricalColumn)
            categories = [column.categories[code] for code in permutation.tolist()]
            score_shares[index] = copy.replace(
                score_shares[index], field=Field.from_column(column), categories=categories
            )
        perturbed_columns = [perturbed for perturbed in perturbed_columns if perturbed.permutation is None]
        table = replace(table, columns=list(table.numeric_columns))
    columns = list(map(PerturbedColumn.restore_estimate, perturbed_columns, response.moments.columns, strict=True))
    oracle = PrecomputedMomentsOracle(ClassMoments(response.moments.class_counts, columns))
    model = await oracle.run_learner(
        task.train_model(replace(dataset, table=table).create_training_input(party.session))
    )
    assert isinstance(model, AdditiveScoreModel)
    if response.hides_labels:
        model = copy.replace(model.hide_class_counts(), row_count=table.row_count)
    return copy.replace(model, score_shares=score_shares)


def create_trainer(
    session: Session,
    task: Task,
    dataset: AlignedDataset,
    noise: float,
    create_upload: Callable[[ClassMoments], Message] = NoisyMoments,
) -> Trainer:
    # One extreme value would otherwise show in the variance of its class.
    clips_values = noise and not dataset.table.target and session.privacy.min_count > 1
    clipping_bound = get_clipping_bound(dataset.table.row_count) if clips_values else math.inf
    perturbed_columns = [perturb_column(column, noise, clipping_bound) for column in dataset.table.columns]
    noisy_columns = [perturbed.column for perturbed in perturbed_columns]
    noisy_dataset = replace(dataset, table=replace(dataset.table, columns=noisy_columns, normalized_ids=None))

    async def train_model(party: PartyContext, row_indices: IntArray | None) -> Model:
        table = noisy_dataset.select_rows(row_indices).table
        if table.target:
            await party.server.send(create_upload(compute_class_moments(table)))
        else:
            await unlabelled.send_columns(party, table, dataset.table.row_count)
        response: Message = await party.server.receive(EstimatedMoments, unlabelled.LabelRequest)
        while isinstance(response, unlabelled.LabelRequest):
            await unlabelled.send_labels(party, table.labels, response)
            response = await party.server.receive(EstimatedMoments, unlabelled.LabelRequest)
        assert isinstance(response, EstimatedMoments)
        return await _build_model(party, task, dataset, perturbed_columns, response)

    return train_model


def _share_category_scores(task: AdditiveScoreTask, counts: CountArray) -> tuple[IntArray, IntArray]:
    scores = encode_fixed_point(task.compute_category_scores(counts), SCORE_FRACTIONAL_BITS)
    random_share = Ring.INTEGERS.sample_elements(KeystreamSequence().next_keystream(), scores.shape)
    return random_share.view(np.int64), Ring.INTEGERS.subtract_elements(scores, random_share).view(np.int64)


def _finalize_estimate(
    estimate: ColumnMoments, noise: float, row_count: int, min_count: int, *, adds_noise: bool
) -> ColumnMoments:
    estimate = debias_estimate(estimate, noise)
    if adds_noise and noise:
        return add_output_noise(estimate, noise, row_count, min_count)
    return suppress_small_cells(estimate, min_count)


async def run_server(
    server: ServerContext,
    task: AdditiveScoreTask,
    labels: LabelOwnership,
    noise: float,
    receive_upload: Callable[[Channel], Awaitable[ClassMoments]] = _receive_noisy_moments,
) -> None:
    holder_moments = {index: await receive_upload(server.parties[index]) for index in labels.holder_indices}
    first_holder_index = labels.holder_indices[0]
    class_counts = holder_moments[first_holder_index].class_counts
    if not class_counts.any():
        raise InputError(EMPTY_TRAINING_SET_MESSAGE)
    shares_by_party: list[list[ColumnShares]] = [[] for _ in server.parties]
    responses = []
    for party_index, party in enumerate(server.parties):
        if party_index in holder_moments:
            columns = holder_moments[party_index].columns
        else:
            label_holder = server.parties[first_holder_index]
            columns = await unlabelled.compute_column_moments(server, party, label_holder, labels.class_count, noise)
        server.record_local_value(partial(SmallCounts.from_arrays, [column.counts for column in columns]))
        hides_labels = labels.hides_labels_from(party_index, server.session)
        finalize_estimate = partial(
            _finalize_estimate,
            noise=noise,
            row_count=int(class_counts.sum()),
            min_count=server.session.privacy.min_count,
        )
        estimates = [  # The party sees no shared score, so those need no output noise.
            finalize_estimate(
                column,
                adds_noise=party_index not in holder_moments
                and not (hides_labels and isinstance(column, CategoryCounts)),
            )
            for column in columns
        ]
        if hides_labels:
            for estimate in estimates:
                if isinstance(estimate, CategoryCounts):
                    owner_share, holder_share = _share_category_scores(task, estimate.counts)
                    shares_by_party[party_index].append(ColumnShares(party_index, owner_share))
                    shares_by_party[first_holder_index].append(ColumnShares(party_index, holder_share))
            estimates = [
                NumericMoments(np.sign(estimate.counts), estimate.means, estimate.variances)
                for estimate in estimates
                if isinstance(estimate, NumericMoments)
            ]
        moments = ClassMoments(np.ones_like(class_counts) if hides_labels else class_counts, estimates)
        responses.append(EstimatedMoments(moments, hides_labels, shares_by_party[party_index]))
    for party, response in zip(server.parties, responses, strict=True):
        await party.send(response)
