"""Which columns to read from a source, and how."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from ppdm_net.config.cohort import Predicate, get_column_names
from ppdm_net.config.schema import ALL_COLUMNS, FileFormat, Layout, MissingValues, Session, to_missing_table
from ppdm_net.data.column_filter import ColumnFilter
from ppdm_net.data.normalization import normalize_header, normalize_headers


@dataclass(frozen=True)
class ReadOptions:
    """The sets contain normalized headers, and have the meaning of the session keys of the same names."""

    target: str | None = None
    id_names: tuple[str, ...] = ()
    columns: frozenset[str] | None = None  # None selects every column.
    ignore: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    case_sensitive: frozenset[str] = frozenset()
    ignore_case: frozenset[str] = frozenset()
    missing: tuple[MissingValues, ...] = ()  # Of the session, and of a stored model.
    literal_values: Mapping[str, tuple[str, ...]] = frozendict()  # By column: a model's categories, to read unchanged.
    layout: Layout | None = Layout.TABLE  # None infers it.
    item: str | None = None
    column_filter: ColumnFilter = field(default_factory=ColumnFilter)
    cohort: tuple[Predicate, ...] = ()
    judges_single_cells: bool = True  # Whether one record may cause a refusal, or change the meaning of `NA`.
    requires_target: bool = False
    requires_unique_ids: bool = False
    is_for_prediction: bool = False  # Keep the IDs, and the rows in which every selected cell is missing.
    absent_target: str | None = None  # A model's target, which a file to classify need not have.
    allows_batches: bool = False  # Whether a large table may stay on disk or on Spark.
    text_keys: frozenset[str] = frozenset()  # Columns that must be read as strings, since not all cells are numbers.
    file_format: FileFormat = field(default_factory=FileFormat)

    @classmethod
    def from_session(cls, session: Session, file_format: FileFormat) -> Self:
        """Return the options for a party's training file."""
        return cls(
            target=session.target,
            id_names=session.id_names,
            columns=normalize_headers(session.columns) or None,
            ignore=normalize_headers(session.ignore),
            categorical=normalize_headers(session.categorical),
            numeric=normalize_headers(session.numeric),
            case_sensitive=normalize_headers(session.case_sensitive),
            ignore_case=normalize_headers(session.ignore_case),
            missing=(session.missing,),
            layout=session.layout or (Layout.TABLE if session.target else None),
            item=session.item,
            requires_target=bool(session.target) and not session.is_vertical,
            requires_unique_ids=session.is_vertical,
            judges_single_cells=not session.is_differentially_private,
            file_format=file_format,
        )

    @property
    def target_key(self) -> str | None:
        return normalize_header(self.target) if self.target else None

    @cached_property
    def id_keys(self) -> frozenset[str]:
        return normalize_headers(self.id_names)

    @cached_property
    def _new_names(self) -> dict[str, str]:
        return {normalize_header(name): new_name for name, new_name in self.file_format.rename.items()}

    def get_new_name(self, name: str) -> str:
        return self._new_names.get(normalize_header(name), name)

    @cached_property
    def header_hints(self) -> frozenset[str]:
        """The names that distinguish the header row from a title."""
        names = normalize_headers(filter(None, (self.target, self.item, *self.id_names)))
        return names | (self.columns or frozenset()) | frozenset(self._new_names)

    @cached_property
    def _na_values(self) -> defaultdict[str, list[str]]:
        na_values: defaultdict[str, list[str]] = defaultdict(list)
        for missing in self.missing:
            for name, values in to_missing_table(missing).items():
                na_values[normalize_header(name)] += values
        return na_values

    def get_na_values(self, name: str) -> list[str]:
        """Return the user's own marks for a missing value in the column."""
        return [*self._na_values.get(ALL_COLUMNS, ()), *self._na_values.get(normalize_header(name), ())]

    @cached_property
    def _recodings(self) -> dict[str, dict[str, str]]:
        """`recode` may give a column its name in the session, or that in the file."""
        session_keys = normalize_headers(self._new_names.values())
        return {
            normalize_header(name if normalize_header(name) in session_keys else self.get_new_name(name)): recoding
            for name, recoding in self.file_format.recode.items()
        }

    def get_recoding(self, name: str) -> dict[str, str]:
        return self._recodings.get(normalize_header(name), {})

    def is_id_column(self, name: str) -> bool:
        return normalize_header(name) in self.id_keys

    @cached_property
    def cohort_names(self) -> dict[str, str]:
        """The columns that `where` names, by normalized header."""
        return {normalize_header(name): name for condition in self.cohort for name in get_column_names(condition)}

    def includes_column(self, name: str) -> bool:
        if not self.column_filter.allows_column(name):
            return False
        return self.is_input_column(name) or (
            normalize_header(name) in self.cohort_names and not self.is_id_column(name)
        )

    def is_input_column(self, name: str) -> bool:
        key = normalize_header(name)
        if key in self.id_keys:
            return self.requires_unique_ids or self.is_for_prediction or self.layout in (Layout.LONG, Layout.MATRIX)
        if key == self.target_key:
            return True
        return bool(key) and key not in self.ignore and (self.columns is None or key in self.columns)

    def is_text_column(self, name: str) -> bool:
        """Return whether digits in this column are a label and not a quantity."""
        key = normalize_header(name)
        return key in self.categorical or key in self.id_keys or key == self.target_key

    def needs_strings(self, name: str) -> bool:
        """Return whether a source must give the column's cells as they are spelled."""
        return self.is_text_column(name) or normalize_header(name) in self.text_keys or bool(self.get_recoding(name))
