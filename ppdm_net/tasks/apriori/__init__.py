"""Frequent itemsets and association rules by Apriori, and an associative classifier if there is a target."""

from typing import override

from ppdm_net.config.schema import Partition, Session
from ppdm_net.queries.kinds import QueryKind
from ppdm_net.tasks.apriori.options import AprioriOptions
from ppdm_net.tasks.base import LearnerPrivacy, SymbolicTask
lazy from ppdm_net.data.encoding import EncodedSchema
lazy from ppdm_net.queries.types import QueryGenerator
lazy from ppdm_net.tasks.apriori.learner import learn_rules
lazy from ppdm_net.tasks.apriori.model import AssociationRuleModel, EncodedRules
lazy from ppdm_net.tasks.apriori.private_learner import learn_private_rules
lazy from ppdm_net.tasks.conditions import EncodedModel
lazy from ppdm_net.tasks.model import Model
lazy from ppdm_net.tasks.private_input import PrivateInput

_DEFAULT_BIN_COUNT = 4


class AprioriTask(SymbolicTask):
    name = "apriori"
    title = "Apriori"
    supports_epsilon = True
    query_kinds = QueryKind.ALL_COUNTS
    options_type = AprioriOptions
    partitions = tuple(Partition)
    requires_target = False
    accepts_baskets = True
    cost_reduction_hint = "Raise `options.support`, or set `options.max_length` or `options.keep_attributes`"
    options: AprioriOptions

    @classmethod
    @override
    def get_model_type(cls) -> type[Model]:
        return AssociationRuleModel

    @classmethod
    @override
    def get_encoded_model_type(cls) -> type[EncodedModel]:
        return EncodedRules

    @property
    @override
    def bin_count(self) -> int:
        return _DEFAULT_BIN_COUNT if self.options.bins is None else self.options.bins

    @override
    def validate_session(self, session: Session) -> None:
        self.options.validate_session(session)

    @override
    def train_encoded_model(self, schema: EncodedSchema, privacy: LearnerPrivacy) -> QueryGenerator[EncodedModel]:
        return learn_rules(schema, self.options, privacy)

    @override
    def train_private_model(self, private_input: PrivateInput) -> QueryGenerator[Model]:
        return learn_private_rules(private_input, self.options)
