"""Reading one party's input files."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from ppdm_net.config.cohort import parse_cohort
from ppdm_net.config.locations import Location, resolve_location
from ppdm_net.config.problems import ProblemError
from ppdm_net.config.schema import FileFormat, Layout, PartyConfig, Session
from ppdm_net.data.column_filter import ColumnFilter
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import require_files
from ppdm_net.data.sources.registry import list_source_files
from ppdm_net.data.table import Table
from ppdm_net.data.training_checks import inspect_training_table
from ppdm_net.errors import DataError, InputError
from ppdm_net.files import resolve_path
from ppdm_net.privacy.cohort import check_vertical_cohort
from ppdm_net.privacy.contribution import check_row_count
from ppdm_net.runtime.jobs import Job
from ppdm_net.runtime.records import InputSummary
from ppdm_net.runtime.results import PartyResult
from ppdm_net.tasks.model import Field, Model
from ppdm_net.tasks.prediction import read_prediction_table
from ppdm_net.tasks.registry import get_task_type
from ppdm_net.tasks.storage import load_model


def get_read_options(session: Session, file_format: FileFormat) -> ReadOptions:
    options = ReadOptions.from_session(session, file_format)
    return options if get_task_type(session.task).accepts_baskets else replace(options, layout=Layout.TABLE)


@dataclass(frozen=True)
class PartyFiles:
    session: Session
    config: PartyConfig
    session_directory: Path
    column_filter: ColumnFilter = field(default_factory=ColumnFilter)
    allows_batches: bool = False  # It has no effect in a vertical session, which matches whole columns by ID.

    @classmethod
    def from_job(cls, job: Job) -> Self:
        config = job.session.parties[job.role]
        return cls(job.session, config, Path(job.session_directory), job.column_filter, not job.records_transcript)

    @property
    def training_options(self) -> ReadOptions:
        cohort = parse_cohort(self.session.get_cohort_text(self.config.name))
        return replace(self.read_options, cohort=cohort, column_filter=self.column_filter)

    @property
    def read_options(self) -> ReadOptions:
        options = get_read_options(self.session, self.config.file_format)
        return replace(options, allows_batches=self.allows_batches and not self.session.is_vertical)

    def get_location(self, text: str) -> Location:
        return resolve_location(self.session_directory, text)

    def read_training_table(self) -> Table:
        """It may have `problems`, but has its IDs."""
        if not self.config.data:
            raise InputError(f"The session file has no `data` for {self.config.name}.")
        if self.config.predict:
            require_files(self.get_location(self.config.predict))
        table = inspect_training_table(self.get_location(self.config.data), self.training_options)
        if self.session.is_vertical and len(table.raw_ids) < len(self.session.id_names):
            raise ProblemError(table.problems)
        if self.session.is_vertical and table.cohort_exclusion_counts:
            check_row_count(table.row_count, self.session.privacy.min_count)
            check_vertical_cohort(table, self.session.privacy.min_count)
        return table

    def create_result(self, table: Table) -> PartyResult:
        if self.session.is_differentially_private:
            return PartyResult(InputSummary(), table.class_names, hides_site_warnings=True)
        summary = InputSummary(
            row_count=table.row_count,
            unlabelled_row_count=table.unlabelled_row_count,
            column_count=len(table.columns),
            file_bytes=sum(
                path.stat().st_size for path in list_source_files(self.get_location(self.config.data or ""))
            ),
        )
        return PartyResult(summary, table.class_names)

    def load_stored_model(self) -> Model:
        session = self.session
        name = self.config.name
        if not self.config.model:
            raise InputError(f"Other parties have a stored `model`, so {name} needs its own.")
        model = load_model(resolve_path(self.session_directory, self.config.model))
        shard = model.shard
        is_usable = not shard or (session.is_vertical and (shard.party, shard.parties) == (name, session.party_names))
        if model.task_name != session.task or not is_usable:
            raise DataError(
                f"{self.config.model} is not {name}'s {session.task} model from a "
                f"{session.partition} session of these parties."
            )
        return model

    def read_prediction_table(
        self, fields: list[Field], *, is_joint: bool, stored_model: Model | None = None
    ) -> Table | None:
        """Return the rows to classify, if the party has any."""
        if not self.config.predict:
            return None
        missing = (self.session.missing, stored_model.missing if stored_model else ())
        options = replace(
            self.read_options, requires_unique_ids=is_joint, missing=missing, absent_target=self.session.target
        )
        return read_prediction_table(self.get_location(self.config.predict), fields, options)
