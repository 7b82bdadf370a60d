"""The input of a training protocol, after the parties have aligned their tables."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from ppdm_net.arrays import IntArray
from ppdm_net.config.schema import Session
from ppdm_net.data.encoding import TableEncoder
from ppdm_net.data.table import Table
from ppdm_net.mpc.context import PartyContext
from ppdm_net.tasks.model import Model, TrainingInput

# Takes the training's context, and its rows' indices or None for all.
type Trainer = Callable[[PartyContext, IntArray | None], Awaitable[Model]]


@dataclass(frozen=True)
class LabelOwnership:
    """Which parties of a vertical session hold the target. The server knows the number of classes, not their names."""

    holder_indices: list[int] = field(default_factory=list)
    class_count: int = 0
    is_for_evaluation: bool = False  # Whether the present training is that of a split.

    def hides_labels_from(self, party_index: int, session: Session) -> bool:
        """Return whether the party may learn nothing that relates its columns to the classes."""
        is_revealed = session.privacy.min_count == 1 or (session.reveal and not self.is_for_evaluation)
        return bool(self.holder_indices) and party_index not in self.holder_indices and not is_revealed

    def get_receiver_index(self, session: Session) -> int:
        if session.receiver:
            return session.party_names.index(session.receiver)
        return self.holder_indices[0] if self.holder_indices else 0


@dataclass(frozen=True)
class AlignedDataset:
    table: Table
    class_names: list[str]  # Also at a party without the target.
    labels: LabelOwnership = field(default_factory=LabelOwnership)
    final_model: Model | None = None  # For a fold, if the task starts from it.

    def select_rows(self, row_indices: IntArray | None) -> AlignedDataset:
        return self if row_indices is None else replace(self, table=self.table.select_rows(row_indices))

    def create_training_input(self, session: Session, encoder: TableEncoder | None = None) -> TrainingInput:
        """Without `encoder`, numeric columns have no bins."""
        encoder = encoder or TableEncoder.from_table(self.table, None)
        return TrainingInput(session, encoder, self.class_names, self.final_model, bool(self.final_model))
