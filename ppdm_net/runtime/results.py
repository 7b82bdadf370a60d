"""A party's result, and its files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import polars as pl

from ppdm_net.arrays import IntArray
from ppdm_net.config.problems import Problem, format_problems
from ppdm_net.config.schema import Session
from ppdm_net.data.batches import Batches, MemoryBatches
from ppdm_net.data.export import serialize_csv_batches
from ppdm_net.data.normalization import localize_spellings
from ppdm_net.data.table import Table
from ppdm_net.files import (
    COMPARISON_FILE,
    MODEL_FILE,
    PREDICTIONS_FILE,
    SUPPRESSION_FILE,
    WARNINGS_FILE,
    write_file,
    write_json,
)
from ppdm_net.runtime.records import InputSummary, PartyRecord
from ppdm_net.tasks.evaluation_summary import EvaluationSummary, SiteComparison
from ppdm_net.tasks.model import Model, Predictions
from ppdm_net.tasks.prediction import (
    build_prediction_frame,
    classify_batches,
    get_unseen_category_warnings,
    scatter_predictions,
)
from ppdm_net.tasks.storage import serialize_model


@dataclass
class PartyResult:
    """What the workflow accumulates for one party, besides the model and its evaluation."""

    input_summary: InputSummary = field(default_factory=InputSummary)
    local_class_names: list[str] = field(default_factory=list)  # As spelled in the party's own training file.
    matched_row_count: int | None = None
    predictions: Batches[pl.DataFrame] | None = None
    comparison: SiteComparison | None = None  # Only for the party's own operator.
    warnings: list[str] = field(default_factory=list)
    suppression_notes: list[str] = field(default_factory=list)  # Only for the party's own operator.
    site_warnings: list[str] = field(default_factory=list)  # Likewise.
    hides_site_warnings: bool = False  # Whether they must stay out of records and reports.

    def add_site_warnings(self, problems: Sequence[Problem], session: Session, party_name: str) -> None:
        if problems:
            self.site_warnings.append(format_problems({party_name: problems}, session))

    def add_suppressed_cells(self, cell_count: int) -> None:
        if cell_count:
            self.suppression_notes.append(
                f"Suppressed {cell_count:,} of the cells, as rare or extreme within their group."
            )

    def _get_class_names(self, model: Model) -> list[str]:
        return localize_spellings(model.classes, self.local_class_names)

    def add_local_predictions(self, model: Model, table: Table) -> None:
        self.predictions = classify_batches(model, self._get_class_names(model), table)
        (self.site_warnings if self.hides_site_warnings else self.warnings).extend(
            get_unseen_category_warnings(model, table)
        )

    def add_joint_predictions(
        self, model: Model, table: Table, row_indices: IntArray, predictions: Predictions
    ) -> None:
        """`predictions` are for the rows of `table` at `row_indices`, which all parties have."""
        predictions = scatter_predictions(predictions, row_indices, table.row_count, len(model.classes))
        self.predictions = MemoryBatches(build_prediction_frame(self._get_class_names(model), table, predictions))
        unmatched_count = table.row_count - len(row_indices)
        if unmatched_count:
            self.warnings.append(
                f"{unmatched_count:,} of {table.row_count:,} rows have no prediction, as another party lacks their IDs."
            )

    def create_record(self, party_name: str, *, is_for_own_operator: bool = True) -> PartyRecord:
        warnings = list(self.warnings)
        if is_for_own_operator:
            warnings += self.site_warnings
            if self.suppression_notes:
                warnings.append(f"{party_name}, under `privacy.min_count`: {' '.join(self.suppression_notes)}")
        elif self.site_warnings and not self.hides_site_warnings:
            warnings.append(
                f"{party_name} has warnings about its file. `ppdm party --dry-run` shows them at that site."
            )
        return PartyRecord(
            **msgspec.structs.asdict(self.input_summary), matched_row_count=self.matched_row_count, warnings=warnings
        )

    def write_files(
        self, directory: Path, model: Model, evaluation: EvaluationSummary | None, *, is_for_own_operator: bool = True
    ) -> PartyRecord:
        if self.suppression_notes:
            write_file(directory / SUPPRESSION_FILE, "".join(f"{note}\n" for note in self.suppression_notes))
        write_file(directory / MODEL_FILE, serialize_model(model))
        for name, text in model.format_result_files().items():
            write_file(directory / name, text)
        if self.comparison:
            write_json(directory / COMPARISON_FILE, self.comparison)
        if self.predictions is not None:
            write_file(directory / PREDICTIONS_FILE, serialize_csv_batches(self.predictions))
        if self.hides_site_warnings and self.site_warnings:
            write_file(directory / WARNINGS_FILE, "".join(f"{warning}\n" for warning in self.site_warnings))
        is_for_own_operator &= not self.hides_site_warnings
        record = self.create_record(directory.name, is_for_own_operator=is_for_own_operator)
        return msgspec.structs.replace(
            record,
            evaluation=evaluation,
            model_row_count=model.row_count,
            model_size=model.summarize_size(),
            guarantee=model.privacy,
        )
