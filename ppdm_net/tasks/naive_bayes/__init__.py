"""Naive Bayes, with smoothed frequencies for categories and a Gaussian for numbers."""

from typing import override

from ppdm_net.config.schema import Partition
from ppdm_net.queries.kinds import QueryKind
from ppdm_net.tasks.base import AdditiveScoreTask
from ppdm_net.tasks.naive_bayes.options import NaiveBayesOptions
lazy from ppdm_net.arrays import CountArray, FloatArray
lazy from ppdm_net.queries.kernels.moments import check_cell_count
lazy from ppdm_net.queries.types import QueryGenerator
lazy from ppdm_net.tasks.model import Model, TrainingInput
lazy from ppdm_net.tasks.naive_bayes.learner import compute_category_scores, learn_naive_bayes
lazy from ppdm_net.tasks.naive_bayes.model import NaiveBayesModel
lazy from ppdm_net.tasks.naive_bayes.private_learner import get_bin_count, learn_private_naive_bayes
lazy from ppdm_net.tasks.private_input import PrivateInput


class NaiveBayesTask(AdditiveScoreTask):
    name = "naive-bayes"
    title = "Naive Bayes"
    supports_epsilon = True
    query_kinds = QueryKind.MOMENTS
    options_type = NaiveBayesOptions
    partitions = tuple(Partition)
    options: NaiveBayesOptions

    @classmethod
    @override
    def get_model_type(cls) -> type[Model]:
        return NaiveBayesModel

    @override
    def train_model(self, training_input: TrainingInput) -> QueryGenerator[Model]:
        return learn_naive_bayes(training_input, self.options)

    @override
    def compute_category_scores(self, counts: CountArray) -> FloatArray:
        return compute_category_scores(counts, self.options.smoothing)

    @override
    def check_schema_size(self, class_count: int, category_count: int) -> None:
        check_cell_count(class_count * category_count)

    @override
    def train_private_model(self, private_input: PrivateInput) -> QueryGenerator[Model]:
        return learn_private_naive_bayes(private_input, self.options)

    @override
    def get_private_bin_count(self, row_count: float, column_count: int, rho: float) -> int:
        return get_bin_count(row_count, column_count, rho)
