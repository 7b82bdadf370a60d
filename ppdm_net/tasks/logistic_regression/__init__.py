"""Binary logistic regression by Newton's method, with standard errors and odds ratios."""

from typing import override

from ppdm_net.queries.kinds import QueryKind
from ppdm_net.tasks.base import Task
from ppdm_net.tasks.logistic_regression.options import RegressionOptions
lazy from ppdm_net.queries.types import QueryGenerator
lazy from ppdm_net.tasks.logistic_regression.learner import learn_regression
lazy from ppdm_net.tasks.logistic_regression.model import RegressionModel
lazy from ppdm_net.tasks.logistic_regression.private_learner import learn_private_regression
lazy from ppdm_net.tasks.model import Model, TrainingInput
lazy from ppdm_net.tasks.private_input import PrivateInput


class LogisticRegressionTask(Task):
    name = "logistic-regression"
    title = "Logistic regression"
    supports_epsilon = True
    query_kinds = QueryKind.CLASS_COUNTS | QueryKind.REGRESSION
    options_type = RegressionOptions
    starts_folds_from_final_model = True
    options: RegressionOptions

    @classmethod
    @override
    def get_model_type(cls) -> type[Model]:
        return RegressionModel

    @override
    def train_model(self, training_input: TrainingInput) -> QueryGenerator[Model]:
        return learn_regression(training_input, self.options)

    @override
    def train_private_model(self, private_input: PrivateInput) -> QueryGenerator[Model]:
        return learn_private_regression(private_input, self.options)
