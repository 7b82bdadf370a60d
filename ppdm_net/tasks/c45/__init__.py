"""C4.5 decision trees. docs/learners.md gives the rules."""

from typing import override

from ppdm_net.config.schema import Partition, Session
from ppdm_net.queries.kinds import QueryKind
from ppdm_net.tasks.base import LearnerPrivacy, SymbolicTask
from ppdm_net.tasks.c45.options import C45Options
lazy from ppdm_net.data.encoding import EncodedSchema
lazy from ppdm_net.queries.types import QueryGenerator
lazy from ppdm_net.tasks.c45.learner import learn_tree
lazy from ppdm_net.tasks.c45.model import DecisionTreeModel, EncodedTree
lazy from ppdm_net.tasks.c45.private_learner import learn_private_tree
lazy from ppdm_net.tasks.conditions import EncodedModel
lazy from ppdm_net.tasks.model import Model
lazy from ppdm_net.tasks.private_input import PrivateInput

_DEFAULT_BIN_COUNT = 32


class C45Task(SymbolicTask):
    name = "c45"
    title = "C4.5"
    supports_epsilon = True
    query_kinds = QueryKind.TREE_QUERIES
    options_type = C45Options
    partitions = tuple(Partition)
    cost_reduction_hint = (
        "Raise `options.min_leaf`, lower `options.bins` (0 keeps every value), or set `options.max_depth` or "
        "`options.keep_attributes`"
    )
    options: C45Options

    @classmethod
    @override
    def get_model_type(cls) -> type[Model]:
        return DecisionTreeModel

    @classmethod
    @override
    def get_encoded_model_type(cls) -> type[EncodedModel]:
        return EncodedTree

    @property
    @override
    def bin_count(self) -> int:
        return _DEFAULT_BIN_COUNT if self.options.bins is None else self.options.bins

    @override
    def validate_session(self, session: Session) -> None:
        super().validate_session(session)
        self.options.validate_session(session)

    @override
    def train_encoded_model(self, schema: EncodedSchema, privacy: LearnerPrivacy) -> QueryGenerator[EncodedModel]:
        return learn_tree(schema, self.options, privacy)

    @override
    def train_private_model(self, private_input: PrivateInput) -> QueryGenerator[Model]:
        return learn_private_tree(private_input, self.options)
