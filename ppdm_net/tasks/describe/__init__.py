"""A descriptive table of each column, overall and by class, as in a paper's Table 1."""

from typing import override

from ppdm_net.queries.kinds import QueryKind
from ppdm_net.tasks.base import Task
lazy from ppdm_net.queries.types import QueryGenerator
lazy from ppdm_net.tasks.describe.learner import learn_summary
lazy from ppdm_net.tasks.describe.model import SummaryModel
lazy from ppdm_net.tasks.describe.private_learner import learn_private_summary
lazy from ppdm_net.tasks.model import Model, TrainingInput
lazy from ppdm_net.tasks.private_input import PrivateInput


class DescribeTask(Task):
    name = "describe"
    title = "Descriptive table"
    supports_epsilon = True
    query_kinds = QueryKind.CLASS_COUNTS | QueryKind.SUMMARIES
    requires_target = False
    is_classifier = False

    @classmethod
    @override
    def get_model_type(cls) -> type[Model]:
        return SummaryModel

    @override
    def train_model(self, training_input: TrainingInput) -> QueryGenerator[Model]:
        return learn_summary(training_input)

    @override
    def train_private_model(self, private_input: PrivateInput) -> QueryGenerator[Model]:
        return learn_private_summary(private_input)
