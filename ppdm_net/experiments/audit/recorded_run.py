"""The transcripts of a recorded run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.config.schema import Partition
from ppdm_net.data.alignment import concatenate_tables
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.net.metrics import Phase
from ppdm_net.net.transcript import TRANSCRIPT_FILE, TranscriptEntry, read_transcript
from ppdm_net.protocols.ground_truth import GroundTruthTable, InputTable, ReceivedModel
from ppdm_net.runtime.report import load_report
from ppdm_net.serialization import Message, decode_message
from ppdm_net.tasks.conditions import ConditionModel
from ppdm_net.tasks.model import Model
from ppdm_net.tasks.storage import deserialize_model, load_model


@dataclass(frozen=True)
class AttackScore:
    recovered_count: int = 0
    total_count: int = 0
    baseline_count: int = 0  # What a guess without the transcript recovers.

    def __add__(self, other: AttackScore) -> AttackScore:
        return AttackScore(
            self.recovered_count + other.recovered_count,
            self.total_count + other.total_count,
            self.baseline_count + other.baseline_count,
        )

    @property
    def recovery_rate(self) -> float:
        return self.recovered_count / max(1, self.total_count)

    @property
    def baseline_rate(self) -> float:
        return self.baseline_count / max(1, self.total_count)


def infer_rounding_unit(model: Model) -> int:
    """Return the greatest common divisor of a tree's or rule set's counts, whatever the model declares."""
    if not isinstance(model, ConditionModel):
        return 1
    counts = model.get_counts()
    return 1 if (counts % 1).any() else max(1, int(np.gcd.reduce(counts.astype(np.int64), initial=0)))


class RecordedRun:
    """An attack reads one role's transcript. Only its scoring reads `ground_truth`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.report = load_report(directory)
        if not self.report.is_recorded:
            raise InputError(f"{directory} has no transcripts. Run the session again with --record.")
        self.party_names = list(self.report.parties)
        self.is_vertical = self.report.partition is Partition.VERTICAL

    def read_entries(self, role: str, file_name: str = TRANSCRIPT_FILE) -> Iterator[TranscriptEntry]:
        return read_transcript(self.directory / role / file_name)

    def read_messages[M: Message](
        self, receiver: str, sender: str, *message_types: type[M], phase: Phase | None = Phase.TRAINING
    ) -> Iterator[M]:
        """Yield the messages of one phase, or of all. A role's local values have the role itself as their sender."""
        type_names = {message_type.__name__ for message_type in message_types}
        for entry in self.read_entries(receiver):
            if entry.sender == sender and phase in (None, entry.phase) and entry.message_type in type_names:
                yield decode_message(entry.data, *message_types)

    @cached_property
    def first_party_model(self) -> Model:
        return load_model(self.directory / self.party_names[0])

    def read_received_models(self, party_name: str) -> Iterator[tuple[Model, IntArray | None]]:
        """Yield each split's model with its training rows, then the final model with None."""
        for record in self.read_messages(party_name, party_name, ReceivedModel, phase=None):
            yield deserialize_model(record.serialized_model, type(self.first_party_model)), record.training_rows

    def read_horizontal_splits(self, party_name: str) -> Iterator[tuple[Model, BoolArray]]:
        """Yield each split's model with its test rows in `pooled_table`."""
        for received in zip(*map(self.read_received_models, self.party_names), strict=True):
            masks = [
                ~np.isin(np.arange(table.row_count), rows)
                for table, (_, rows) in zip(self.aligned_tables.values(), received, strict=True)
                if rows is not None
            ]
            if masks:
                yield received[self.party_names.index(party_name)][0], np.concatenate(masks)

    def load_readable_model(self, party_name: str) -> Model | None:
        """Return the party's model, unless it is a shard, which shows no other party's value."""
        model = load_model(self.directory / party_name)
        return None if model.shard else model

    def find_foreign_rows(self, party_name: str) -> BoolArray:
        """In a vertical run, every row has other parties' values."""
        if self.is_vertical:
            return np.ones(self.pooled_table.row_count, np.bool)
        return np.concatenate(
            [np.full(table.row_count, name != party_name) for name, table in self.aligned_tables.items()]
        )

    @cached_property
    def pooled_table(self) -> Table:
        tables = list(self.aligned_tables.values())
        if not self.is_vertical:
            return concatenate_tables(tables)
        target = next((table.target for table in tables if table.target), None)
        return replace(tables[0], columns=[*table.columns for table in tables], target=target)

    @cached_property
    def input_tables(self) -> dict[str, Table]:
        """Each party's rows before suppression."""
        return {
            name: next(self.read_messages(name, name, InputTable, phase=None)).to_table() for name in self.party_names
        }

    @cached_property
    def aligned_tables(self) -> dict[str, Table]:
        """Each party's training rows, in the order to which `read_received_models` refers."""
        return {name: records[0].to_table() for name, records in self._table_records.items()}

    @cached_property
    def ground_truth(self) -> dict[str, Table]:
        """Each party's training rows, in the order in which the server could know them."""
        return {name: records[-1].to_table() for name, records in self._table_records.items()}

    @cached_property
    def _table_records(self) -> dict[str, list[GroundTruthTable]]:
        records = {name: list(self.read_messages(name, name, GroundTruthTable)) for name in self.party_names}
        if not all(records.values()):
            raise InputError(f"The run in {self.directory} trained nothing, so there are no training cells to audit.")
        return records
