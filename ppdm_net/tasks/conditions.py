"""Models that consist of conditions on single columns, and their encoded form at the server."""

from collections.abc import Sequence
from enum import IntFlag
from typing import ClassVar, Self, override

import msgspec
import numpy as np
from numpy.typing import NDArray

from ppdm_net.arrays import BoolArray, FloatArray, IntArray
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.encoding import CategoryEncoder
from ppdm_net.data.inference.dates import format_date
from ppdm_net.data.inference.numbers import format_number
from ppdm_net.data.table import Table
from ppdm_net.queries.types import REMOTE_ATTRIBUTE
from ppdm_net.serialization import Message
from ppdm_net.tasks.model import Model, ModelHeader, Predictions, StoredStruct, TrainingInput, get_fields


class BranchFlag(IntFlag):
    """The `Condition` fields of the same names, in an encoded condition."""

    OR_OTHER = 1
    TAKES_MISSING = 2


class Condition(StoredStruct, frozen=True):
    """A test on one column, an item of a basket (only `value`), or another party's secret (neither)."""

    column: str | None = None
    value: str | None = None
    above: float | None = None
    up_to: float | None = None
    or_other: bool = False  # In a tree: the branch also takes every category that no sibling has.
    takes_missing: bool = False  # In a tree: a missing value takes only this branch.
    excluded_value: str | None = None  # In a tree: the only sibling's `value`, for a branch without its own.
    party: str | None = None  # The owner in a vertical model, and the condition's number among the owner's.
    number: int | None = None

    @property
    def is_readable(self) -> bool:
        return self.column is not None or self.value is not None

    @property
    def bounds(self) -> tuple[float, float]:
        return -np.inf if self.above is None else self.above, np.inf if self.up_to is None else self.up_to

    def evaluate_rows(self, column: Column) -> BoolArray:
        if isinstance(column, CategoricalColumn):
            return column.set_categories([self.value or ""]).is_not_null()
        lower_bound, upper_bound = self.bounds
        return (column.values > lower_bound) & (column.values <= upper_bound)

    def format_text(self, date_columns: frozenset[str] = frozenset()) -> str:
        if not self.is_readable:
            return f"<{self.party} #{self.number}>"
        if self.excluded_value is not None:
            return f"{self.column} != {self.excluded_value}"
        if self.or_other:
            return f"{self.column} = {self.value} (or other)"
        if self.value is not None:
            return f"{self.column} = {self.value}" if self.column else self.value
        format_bound = format_date if self.column in date_columns else format_number
        if self.above is None:
            return f"{self.column} <= {format_bound(self.up_to or 0)}"
        if self.up_to is None:
            return f"{self.column} > {format_bound(self.above)}"
        if self.above == np.nextafter(self.up_to, -np.inf):
            return f"{self.column} = {format_bound(self.up_to)}"
        return f"{format_bound(self.above)} < {self.column} <= {format_bound(self.up_to)}"


class ConditionModel(Model, frozen=True, kw_only=True):
    """A model that predicts from which of its conjunctions of conditions hold: a tree's leaves, or rules."""

    are_conjunctions_disjoint: ClassVar[bool]  # Otherwise the first that holds predicts, and the last always holds.
    conditions: list[Condition]
    label_shares: list[int] | None = None  # In a fold's model: this party's XOR share of each conjunction's outcome.

    def count_conjunctions(self) -> int:
        raise NotImplementedError

    def compute_match_bitmaps(self, table: Table) -> NDArray[np.uint8]:
        """Return conjunction by packed row: whether no condition that this party can read excludes the row."""
        raise NotImplementedError

    def get_outcomes(self) -> Predictions:
        """Return what each conjunction predicts."""
        raise NotImplementedError

    def get_scores(self) -> FloatArray:
        """Return class by conjunction: the probabilities by which evaluation ranks the rows."""
        probabilities = self.get_outcomes().probabilities
        assert probabilities is not None
        return probabilities

    def find_divided_rows(self, table: Table) -> BoolArray | None:
        """Return the rows that this party's conditions divide among conjunctions, or None if no model's do."""
        return None

    def compute_row_weights(self, table: Table) -> FloatArray:
        """Return conjunction by row: this party's factor of a divided row's weight."""
        raise NotImplementedError

    def renumber_conditions(self, conditions: list[Condition], new_indices: IntArray) -> Self:
        """Return the same model over `conditions`, in which the old condition i has the index `new_indices[i]`."""
        raise NotImplementedError

    @override
    def is_consistent(self) -> bool:
        known_columns = {None, self.target, *(field.name for field in self.fields)}
        return all(condition.column in known_columns for condition in self.conditions)

    def canonicalize_order(self) -> Self:
        """Sort a whole model's conditions by column and value, which removes the trace of the random codes."""
        column_indices: dict[str | None, int] = {field.name: index for index, field in enumerate(self.fields)}

        def get_sort_key(index: int) -> tuple[int, str, tuple[float, float], bool, bool]:
            condition = self.conditions[index]
            column_index = column_indices.get(condition.column, len(column_indices))
            return column_index, condition.value or "", condition.bounds, condition.or_other, condition.takes_missing

        order = sorted(range(len(self.conditions)), key=get_sort_key)
        return self.renumber_conditions([self.conditions[index] for index in order], np.argsort(order))

    @override
    def merge_shards(self, revealed_shards: Sequence[Self]) -> Self:
        conditions = [
            msgspec.structs.replace(
                next(version for version in versions if version.is_readable), party=None, number=None
            )
            for versions in zip(*(shard.conditions for shard in revealed_shards), strict=True)
        ]
        fields = [*shard.fields for shard in revealed_shards]
        return msgspec.structs.replace(self, fields=fields, conditions=conditions, shard=None).canonicalize_order()


class EncodedModel(Message, frozen=True):
    """A `ConditionModel` as the server has it: structure and counts, over codes that it cannot read."""

    row_count: int
    conditions: IntArray  # Each row is an attribute index, a minimum code, a maximum code and a `BranchFlag`.

    def get_labels(self) -> list[int]:
        """Return the class of each conjunction."""
        raise NotImplementedError

    def get_scores(self) -> FloatArray:
        """As `ConditionModel.get_scores`."""
        raise NotImplementedError

    def hide_labels(self, is_local: BoolArray, is_target: BoolArray, *, keeps_counts: bool) -> Self:
        """Return the model without any class or count of a class. The arrays have an entry for each condition.

        Only conditions on the target may be removed, and these come last.
        """
        raise NotImplementedError

    def decode(self, training_input: TrainingInput) -> ConditionModel:
        """Decode the conditions on the party's own columns and on the target. The others stay unreadable."""
        raise NotImplementedError

    def decode_conditions(
        self, training_input: TrainingInput, *, exact_codes_are_points: bool = False
    ) -> tuple[ModelHeader, list[Condition]]:
        conditions = [
            msgspec.structs.replace(
                _decode_condition(training_input, attribute_index, min_code, max_code, exact_codes_are_points),
                or_other=bool(flags & BranchFlag.OR_OTHER),
                takes_missing=bool(flags & BranchFlag.TAKES_MISSING),
            )
            for attribute_index, min_code, max_code, flags in self.conditions.tolist()
        ]
        used_columns = {condition.column for condition in conditions}
        fields = [field for field in get_fields(training_input.encoder.table) if field.name in used_columns]
        return training_input.create_header(self.row_count, fields), conditions


def _decode_condition(
    training_input: TrainingInput, attribute_index: int, min_code: int, max_code: int, exact_codes_are_points: bool
) -> Condition:
    column_encoders = training_input.encoder.column_encoders
    if attribute_index == REMOTE_ATTRIBUTE:
        return Condition()
    if training_input.encoder.table.transactions:
        assert isinstance(column_encoders[0], CategoryEncoder)
        return Condition(value=column_encoders[0].get_category(attribute_index))
    if attribute_index == len(column_encoders):
        return Condition(training_input.session.target, training_input.class_names[min_code])
    encoder = column_encoders[attribute_index]
    if isinstance(encoder, CategoryEncoder):
        return Condition(encoder.column.name, encoder.get_category(min_code))
    edges = encoder.upper_edges
    if encoder.is_exact and exact_codes_are_points:
        value = float(edges[min_code])
        return Condition(encoder.column.name, above=float(np.nextafter(value, -np.inf)), up_to=value)
    return Condition(
        encoder.column.name,
        above=float(edges[min_code - 1]) if min_code > 0 else None,
        up_to=float(edges[max_code]) if max_code < len(edges) - 1 else None,
    )
