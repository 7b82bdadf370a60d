"""The interface of a task. Importing it, or a task's package, loads neither numpy nor polars."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, override

from ppdm_net.config.schema import Layout, Options, Partition, Session
from ppdm_net.config.validation import require_target
from ppdm_net.errors import InputError
from ppdm_net.queries.kinds import QueryKind
lazy from ppdm_net.arrays import CountArray, FloatArray
lazy from ppdm_net.data.encoding import EncodedSchema
lazy from ppdm_net.queries.types import QueryGenerator
lazy from ppdm_net.tasks.conditions import EncodedModel
lazy from ppdm_net.tasks.model import Model, TrainingInput
lazy from ppdm_net.tasks.private_input import PrivateInput

_MAX_PRIVATE_BIN_COUNT = 64
EMPTY_TRAINING_SET_MESSAGE = "A split left no rows to train on. Lower `evaluation.holdout`, or use more rows."


class Task(ABC):
    """A learner with its options. Unless it is a `SymbolicTask`, the parties run it and see every query result."""

    name: ClassVar[str]  # The value of `task` in a session file, and the tag of its model.
    title: ClassVar[str]
    query_kinds: ClassVar[QueryKind]
    options_type: ClassVar[type[Options]] = Options
    partitions: ClassVar[tuple[Partition, ...]] = (Partition.HORIZONTAL,)
    requires_target: ClassVar[bool] = True
    accepts_baskets: ClassVar[bool] = False
    supports_epsilon: ClassVar[bool] = False
    starts_folds_from_final_model: ClassVar[bool] = False
    is_classifier: ClassVar[bool] = True  # Whether a model with a target can be evaluated and can predict.

    def __init__(self, options: Options) -> None:
        self.options = options

    @classmethod
    @abstractmethod
    def get_model_type(cls) -> type[Model]: ...

    @abstractmethod
    def train_model(self, training_input: TrainingInput) -> QueryGenerator[Model]: ...

    def train_private_model(self, private_input: PrivateInput) -> QueryGenerator[Model]:
        """Learn from the queries of `queries.bounded`. Only a task with `supports_epsilon` needs it."""
        raise NotImplementedError

    def get_private_bin_count(self, row_count: float, column_count: int, rho: float) -> int:
        return self.bin_count or _MAX_PRIVATE_BIN_COUNT

    @property
    def bin_count(self) -> int | None:
        """The bins for each numeric column: 0 for one per distinct value, and None if the task needs no bins."""
        return None

    def validate_session(self, session: Session) -> None:
        if self.requires_target:
            require_target(session, f'task "{self.name}"')
        if not self.accepts_baskets and (session.item or session.layout not in (None, Layout.TABLE)):
            raise InputError(f'task "{self.name}" needs a table, so `layout` and `item` do not apply.')
        if not self.is_classifier and (
            session.evaluation or any(party.predict or party.model for party in session.party)
        ):
            raise InputError(
                f'task "{self.name}" does not classify, so [evaluation], `predict` and `model` do not apply.'
            )

    def check_schema_size(self, class_count: int, category_count: int) -> None:  # noqa: B027
        """Raise `InputError` if the parties' columns together are too large for this task."""


class AdditiveScoreTask(Task):
    """A task whose model is an `AdditiveScoreModel`."""

    @abstractmethod
    def compute_category_scores(self, counts: CountArray) -> FloatArray:
        """Return the model's class by category scores for one column's counts."""


class LearnerPrivacy(NamedTuple):
    """What a learner at the server must hide. Only `min_count` and `is_vertical` affect the model."""

    min_count: int
    is_vertical: bool
    are_queries_visible: bool = False  # Whether parties could infer exact counts from which queries they get.
    hides_labels: bool = False  # Whether some party that sees the queries may learn nothing of the classes.

    @classmethod
    def from_session(cls, session: Session, *, are_queries_visible: bool = False) -> LearnerPrivacy:
        min_count = session.privacy.min_count
        return cls(min_count, session.is_vertical, are_queries_visible and min_count > 1)


class SymbolicTask(Task):
    """A task whose learner needs only codes, so that the server can run it and the parties see only the model."""

    cost_reduction_hint: ClassVar[str]  # Completes the error for `max_upload_mb`.

    @classmethod
    @abstractmethod
    def get_encoded_model_type(cls) -> type[EncodedModel]: ...

    @abstractmethod
    def train_encoded_model(self, schema: EncodedSchema, privacy: LearnerPrivacy) -> QueryGenerator[EncodedModel]:
        """Ties must be broken by position, never by a category's code, which is random."""

    @override
    def train_model(self, training_input: TrainingInput) -> QueryGenerator[Model]:
        privacy = LearnerPrivacy.from_session(training_input.session)
        encoded_model = yield from self.train_encoded_model(training_input.encoder.schema, privacy)
        return encoded_model.decode(training_input).canonicalize_order()
