"""Naive Bayes under differential privacy: one noisy table of counts, with numbers in bins."""

import math

from ppdm_net.data.encoding import BinEncoder
from ppdm_net.queries.bounded import CodeCountQuery, get_deviation
from ppdm_net.queries.types import QueryGenerator, issue_query
from ppdm_net.tasks.model import get_fields
from ppdm_net.tasks.naive_bayes.model import BinnedLikelihood, CategoricalLikelihood, Likelihood, NaiveBayesModel
from ppdm_net.tasks.naive_bayes.options import NaiveBayesOptions
from ppdm_net.tasks.private_input import PrivateInput, round_noisy_counts

_MAX_BIN_COUNT = 32
_BIN_DEVIATIONS = 20  # The rows of a bin, in deviations of the noise.
_SMOOTHING_DEVIATIONS = 0.5
_MIN_OTHER_DEVIATIONS = 4


def get_bin_count(row_count: float, column_count: int, rho: float) -> int:
    deviation = get_deviation(math.sqrt(1 + column_count), rho)
    return min(max(3, int(row_count / (_BIN_DEVIATIONS * deviation))), _MAX_BIN_COUNT)


def learn_private_naive_bayes(
    private_input: PrivateInput, options: NaiveBayesOptions
) -> QueryGenerator[NaiveBayesModel]:
    query = CodeCountQuery(private_input.rho, private_input.encoded_schema)
    all_counts, deviation = yield from issue_query(query)
    class_counts, counts_by_column = query.split_counts(all_counts)
    training_input = private_input.training_input
    likelihoods: list[Likelihood] = []
    for encoder, counts in zip(training_input.encoder.column_encoders, counts_by_column, strict=True):
        known_counts = round_noisy_counts(counts[:, :-1])
        if isinstance(encoder, BinEncoder):
            likelihoods.append(BinnedLikelihood(encoder.upper_edges[:-1].tolist(), known_counts))
        else:  # Most of the missing values may be categories that did not pass the threshold.
            has_others = counts[:, -1].sum() > _MIN_OTHER_DEVIATIONS * deviation
            other_counts = round_noisy_counts(counts[:, -1]).tolist() if has_others else None
            likelihoods.append(CategoricalLikelihood(encoder.column.categories, known_counts, other_counts))
    rounded_counts = round_noisy_counts(class_counts, 1)
    return NaiveBayesModel(
        **training_input.create_header(int(rounded_counts.sum()), get_fields(training_input.encoder.table)),
        smoothing=options.smoothing + _SMOOTHING_DEVIATIONS * deviation,
        class_counts=rounded_counts,
        columns=likelihoods,
    )
