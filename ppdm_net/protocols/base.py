"""The interface of a training protocol. Importing it, or a protocol's package, loads neither numpy nor polars."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, override

from ppdm_net.config.schema import Options, Partition, PositiveInt, Session
from ppdm_net.queries.kinds import QueryKind
from ppdm_net.tasks.base import SymbolicTask, Task
lazy from ppdm_net.mpc.context import ServerContext
lazy from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer

SYMBOL_LEAKAGE = "Symbols hide names, not frequencies, and bins and classes keep their order."
SHARD_LEAKAGE = (
    "The other parties get the model with rounded counts. They see which party owns a condition, not what it says. "
    "A party without the target gets no class and no count of a class."
)


class UnsafeSetting(NamedTuple):
    name: str  # The argument of `--allow`.
    description: str
    disclosure: str


class UploadLimitOptions(Options, frozen=True, kw_only=True):
    exact_keys = ("max_upload_mb",)

    max_upload_mb: PositiveInt = 10_000


class TrainingProtocol(ABC):
    """A protocol with its options, for one task. A subclass must describe its leakage to be instantiated."""

    name: ClassVar[str]  # The value of `protocol` in a session file.
    partition: ClassVar[Partition]
    query_kinds: ClassVar[QueryKind]
    options_type: ClassVar[type[Options]] = Options
    unsafe_disclosure: ClassVar[str | None] = None  # If set, a site must consent to this protocol.
    # Whether the final training shares the folds' rounds. Its time in a report then includes theirs.
    batches_final_training: ClassVar[bool] = False

    def __init__(self, task: Task, options: Options) -> None:
        self.task = task
        self.options = options

    @classmethod
    def supports_task(cls, task_type: type[Task]) -> bool:
        return cls.partition in task_type.partitions and task_type.query_kinds in cls.query_kinds

    def get_unsafe_settings(self) -> list[UnsafeSetting]:
        return (
            [UnsafeSetting(self.name, f'protocol = "{self.name}"', self.unsafe_disclosure)]
            if self.unsafe_disclosure
            else []
        )

    @abstractmethod
    def describe_leakage(self) -> list[str]:
        """Return what the server and the other parties learn in training, as `ppdm check` tells a party."""

    @abstractmethod
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        """Return the party's side. It is called once for each evaluation split, and once for the final model."""

    @abstractmethod
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        """Run the server's side of one training."""


class ServerLearnerProtocol(TrainingProtocol):
    """A protocol in which the server runs the learner on codes."""

    query_kinds = QueryKind.ALL_COUNTS
    task: SymbolicTask

    @classmethod
    @override
    def supports_task(cls, task_type: type[Task]) -> bool:
        return issubclass(task_type, SymbolicTask) and super().supports_task(task_type)


class CountDisclosingProtocol(ServerLearnerProtocol):
    """Its server sees every count. For a tree that needs consent, since `secret-shared` avoids it."""

    options_type = UploadLimitOptions
    options: UploadLimitOptions

    @override
    def get_unsafe_settings(self) -> list[UnsafeSetting]:
        disclosure = "the server reads every contingency table, and can recover records as symbols"
        is_tree = QueryKind.SPLITS in self.task.query_kinds and self.task.query_kinds in QueryKind.TREE_QUERIES
        return [UnsafeSetting(self.name, f'protocol = "{self.name}" for a tree', disclosure)] if is_tree else []
