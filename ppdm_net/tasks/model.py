"""The base of all models. A model's fields are the content of model.json."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self, TypedDict, override

import msgspec
import numpy as np
import polars as pl
lazy from sqlglot import exp

from ppdm_net.arrays import CountArray, FloatArray, IntArray
from ppdm_net.config.guarantee import PrivacyGuarantee
from ppdm_net.config.schema import ColumnNames, Layout, MissingValues, Session
from ppdm_net.data.column import CategoricalColumn, Column, ColumnType
from ppdm_net.data.encoding import TableEncoder
from ppdm_net.data.inference.categories import find_literal_values
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
lazy from ppdm_net.tasks.sql import SqlBuilder

MODEL_FORMAT = 2
OTHER_LEVEL = "(other)"  # Under differential privacy, it stands for the unnamed categories and for missing values.


class StoredStruct(msgspec.Struct, frozen=True, omit_defaults=True):
    """A part of model.json. Its keys are fixed by `MODEL_FORMAT`."""


class Field(StoredStruct, frozen=True):
    """A column that a model reads."""

    name: str
    column_type: ColumnType = msgspec.field(name="kind")
    case_sensitive: bool = False
    literal_values: tuple[str, ...] = ()  # The categories of `find_literal_values`, such as NA for Namibia.

    @classmethod
    def from_column(cls, column: Column) -> Self:
        column_type = ColumnType.CATEGORY if column.column_type is ColumnType.EMPTY else column.column_type
        if isinstance(column, CategoricalColumn):
            return cls(column.name, column_type, column.case_sensitive, find_literal_values(column.categories))
        return cls(column.name, column_type)


def get_fields(table: Table) -> list[Field]:
    return [Field.from_column(column) for column in table.columns]


def get_known_fields(table: Table) -> list[Field]:
    """Omit the columns whose type only the other parties can tell."""
    return [Field.from_column(column) for column in table.columns if column.column_type is not ColumnType.EMPTY]


class ModelShardInfo(StoredStruct, frozen=True):
    """Marks one party's shard of a vertical model. The shards of one training have the same `run_id`."""

    party: str
    parties: list[str]
    receiver: str
    run_id: str = msgspec.field(name="run")
    label_holder: str | None = None  # The party whose shard provides the classes in joint prediction.


@dataclass(frozen=True)
class Predictions:
    labels: IntArray  # A class index for each row. The number of classes stands for no prediction.
    probabilities: FloatArray | None = None  # Class by row.


class ModelHeader(TypedDict):
    format: int
    row_count: int
    classes: list[str]
    fields: list[Field]
    target: str | None
    id: ColumnNames
    missing: MissingValues
    layout: Layout | None
    min_count: int


@dataclass(frozen=True)
class TrainingInput:
    """What a party knows besides the query results: the names behind the indices and codes."""

    session: Session
    encoder: TableEncoder
    class_names: list[str]
    final_model: Model | None = None  # For a fold of a task with `starts_folds_from_final_model`.
    is_for_evaluation: bool = False  # Set for such a fold, and for a party's model of its own rows.

    def create_header(self, row_count: int, fields: list[Field]) -> ModelHeader:
        """Return the keyword arguments that every `Model` takes."""
        return ModelHeader(
            format=MODEL_FORMAT,
            row_count=row_count,
            classes=self.class_names,
            fields=fields,
            target=self.session.target,
            id=self.session.id,
            missing=self.session.missing,
            layout=self.session.layout,
            min_count=self.session.privacy.min_count,
        )


class ListingView(StrEnum):
    RULES = "rules"
    ITEMSETS = "itemsets"
    CLASSIFIER = "classifier"


class FormattedTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    footer: str


@dataclass(frozen=True)
class ModelListing:
    """A model as `ppdm show` and the HTML report present it. The optional parts apply if no row is filtered out."""

    frame: pl.DataFrame
    text_column_count: int = 2
    default_limit: int | None = None  # Lines to show.
    format_outline: Callable[[], Iterator[str]] | None = None  # Replaces the rows in text output.
    format_table: Callable[[], FormattedTable] | None = None  # Likewise.
    format_graph: Callable[[], str] | None = None
    default_consequent: str | None = None  # Follows the last rule.


class Model(StoredStruct, frozen=True, kw_only=True, tag_field="task"):
    """A subclass sets `tag` to its task's name, and implements `classify_rows` and `to_dataframe`."""

    format: int
    row_count: int = msgspec.field(name="rows")
    classes: list[str]
    fields: list[Field]
    target: str | None = None
    id: ColumnNames = None
    missing: MissingValues = ()
    layout: Layout | None = None
    min_count: int = 1
    privacy: PrivacyGuarantee | None = None
    shard: ModelShardInfo | None = msgspec.field(default=None, name="part")
    hides_labels: bool = False  # Whether this shard lacks all that relates its conditions or categories to classes.

    @property
    def task_name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def date_columns(self) -> frozenset[str]:
        return frozenset(field.name for field in self.fields if field.column_type is ColumnType.DATE)

    def classify_rows(self, table: Table) -> Predictions:
        raise NotImplementedError

    def score_rows(self, table: Table) -> Predictions:
        """Like `classify_rows`, but always with probabilities, by which evaluation ranks the rows."""
        predictions = self.classify_rows(table)
        if predictions.probabilities is not None:
            return predictions
        is_predicted = np.equal.outer(np.arange(len(self.classes)), predictions.labels)
        return Predictions(predictions.labels, is_predicted.astype(np.float64))

    def check_is_classifier(self) -> None:
        """Raise unless this model can classify rows without other parties."""
        if not self.classes:
            raise InputError("This model was mined without a `target`, so it cannot classify rows.")
        if self.shard:
            raise InputError(
                f"This is {self.shard.party}'s shard of a vertical model, which classifies only together with the "
                "other parties. Give each party a `predict` file and use `ppdm run SESSION --model RUN_DIRECTORY`, "
                "or train with `reveal = true`."
            )

    def to_dataframe(self) -> pl.DataFrame:
        """Return the rules or the parameters."""
        raise NotImplementedError

    def build_sql(self, builder: SqlBuilder) -> exp.Expr:
        """Return an expression whose value is a row's class."""
        raise InputError(f'A model of task "{self.task_name}" has no SQL form.')

    def get_input_fields(self) -> list[Field]:
        """Return the columns that `classify_rows` reads."""
        return self.fields

    def get_known_categories(self) -> dict[str, list[str]]:
        """Return the categories of each column for which any other value counts as missing."""
        return {}

    def is_consistent(self) -> bool:
        """Return whether the indices and shapes of a loaded model agree with each other."""
        return True

    def summarize_size(self) -> dict[str, int]:
        """Return the counts under `model` in a report."""
        return {"classes": len(self.classes)}

    def create_listing(self, view: ListingView | None) -> ModelListing:
        if view not in (None, ListingView.RULES):
            raise InputError(f"--{view} needs an Apriori model.")
        return ModelListing(self.to_dataframe())

    def format_result_files(self) -> dict[str, str]:
        """Return the content of the files that a party gets besides model.json, by name."""
        return {}

    def get_counts(self) -> CountArray:
        """Return the counts that the model discloses, for the audit."""
        return np.zeros(0)

    def compute_contribution(self, table: Table) -> CountArray:
        """Return what the rows of `table` added to the first entries of `get_counts`, for the audit."""
        return np.zeros(0)

    def extract_revealed_fields(self) -> Self:
        """Return the part of a shard that the other parties lack. Only vertical tasks need this and `merge_shards`."""
        return self

    def merge_shards(self, revealed_shards: Sequence[Self]) -> Self:
        """Return the whole model, from this shard and every party's `extract_revealed_fields`."""
        raise NotImplementedError


class ScoreShares(StoredStruct, frozen=True):
    """One of two additive shares, modulo 2**64, of the scores of a column whose owner lacks the target."""

    party: str  # The owner. The label holder has the other share.
    shares: IntArray  # Class by category, with `SCORE_FRACTIONAL_BITS`.
    field: Field | None = None  # This and `categories` are set only at the owner.
    categories: list[str] = []


class AdditiveScoreModel(Model, frozen=True, kw_only=True):
    """A model that predicts the class with the highest sum of a prior and each column's score."""

    score_shares: list[ScoreShares] = []

    @override
    def get_input_fields(self) -> list[Field]:
        return [*self.fields, *(shares.field for shares in self.score_shares if shares.field)]

    def hide_class_counts(self) -> Self:
        raise NotImplementedError

    def compute_log_likelihoods(self, table: Table) -> FloatArray:
        """Return class by row scores over this model's own columns."""
        raise NotImplementedError

    def compute_log_priors(self) -> FloatArray:
        raise NotImplementedError


SCORE_FRACTIONAL_BITS = 32
TIE_BREAK_STEP = 2.0**-20  # Each later class loses this much of its score, so that rounding never decides a tie.


def get_tie_break_offsets(class_count: int) -> FloatArray:
    return -TIE_BREAK_STEP * np.arange(class_count, dtype=np.float64)[:, None]
