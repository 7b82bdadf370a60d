"""Training Naive Bayes, which takes one query."""

import numpy as np

from ppdm_net.arrays import CountArray, FloatArray
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.errors import InputError
from ppdm_net.queries.types import ColumnMoments, MomentsQuery, NumericMoments, QueryGenerator, issue_query
from ppdm_net.tasks.base import EMPTY_TRAINING_SET_MESSAGE
from ppdm_net.tasks.model import TrainingInput, get_fields
from ppdm_net.tasks.naive_bayes.model import (
    CategoricalLikelihood,
    GaussianLikelihood,
    NaiveBayesModel,
    compute_code_scores,
)
from ppdm_net.tasks.naive_bayes.options import NaiveBayesOptions


def learn_naive_bayes(training_input: TrainingInput, options: NaiveBayesOptions) -> QueryGenerator[NaiveBayesModel]:
    moments = yield from issue_query(MomentsQuery())
    if not moments.class_counts.any():
        raise InputError(EMPTY_TRAINING_SET_MESSAGE)
    table = training_input.encoder.table
    return NaiveBayesModel(
        **training_input.create_header(int(moments.class_counts.sum()), get_fields(table)),
        smoothing=options.smoothing,
        class_counts=moments.class_counts,
        columns=list(map(_create_likelihood, table.columns, moments.columns, strict=True)),
    )


def compute_category_scores(counts: CountArray, smoothing: float) -> FloatArray:
    is_seen = counts.any(axis=0)
    scores = np.zeros(counts.shape)
    scores[:, is_seen] = compute_code_scores(counts[:, is_seen], smoothing)
    return scores


def _create_likelihood(column: Column, moments: ColumnMoments) -> CategoricalLikelihood | GaussianLikelihood:
    """Categories without a training row are dropped, so that they count as missing."""
    if isinstance(moments, NumericMoments):
        return GaussianLikelihood(moments.counts, moments.means, moments.variances)
    assert isinstance(column, CategoricalColumn)
    seen_codes = np.flatnonzero(moments.counts.any(axis=0))
    return CategoricalLikelihood(
        [column.categories[code] for code in seen_codes.tolist()], moments.counts[:, seen_codes]
    )
