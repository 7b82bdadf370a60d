"""The keys of a session file. docs/session.md describes each."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, Protocol, Self

import msgspec
from msgspec import Meta

SERVER = "server"
BROKER = "broker"
POOLED = "pooled"  # The role, and the protocol in the report, of a run without privacy.
MAX_PARTIES = 128
DEFAULT_MIN_COUNT = 3
DEFAULT_DELTA = 1e-6
COLUMN_TYPE_KEYS = ("categorical", "numeric", "case_sensitive", "ignore_case")
COLUMN_LIST_KEYS = ("columns", "ignore", *COLUMN_TYPE_KEYS)

ALL_COLUMNS = "*"  # As a key of the table `missing`.

type ColumnNames = str | tuple[str, ...] | None
type MissingValues = tuple[str, ...] | dict[str, tuple[str, ...]]  # For all columns, or by column.
type PositiveInt = Annotated[int, Meta(ge=1, le=2**40)]


class Partition(StrEnum):
    HORIZONTAL = "horizontal"
    VERTICAL = "vertical"


class Layout(StrEnum):
    TABLE = "table"
    LONG = "long"
    MATRIX = "matrix"
    LISTS = "lists"


def to_name_tuple(names: ColumnNames) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


def to_missing_table(missing: MissingValues) -> dict[str, tuple[str, ...]]:
    if isinstance(missing, dict):
        return missing
    return {ALL_COLUMNS: missing} if missing else {}


class Section(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A table of the session file."""


class Options(Section, frozen=True, kw_only=True):
    """The keys under `[options]` that one task or protocol reads."""

    # Setting one of these where it has no effect is an error, since the user would rely on a missing protection.
    privacy_keys: ClassVar[tuple[str, ...]] = ()
    exact_keys: ClassVar[tuple[str, ...]] = ()  # They have no effect under `privacy.epsilon`.


class EvaluationConfig(Section, frozen=True, kw_only=True):
    folds: Annotated[int, Meta(ge=2, le=1000)] | None = None
    holdout: Annotated[float, Meta(gt=0, lt=1)] | None = None
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 1
    seed: int | None = None

    @property
    def fold_count(self) -> int:
        """A holdout has two folds, of which only the first is tested."""
        return self.folds or 2


class PrivacyConfig(Section, frozen=True, kw_only=True):
    min_count: Annotated[int, Meta(ge=1, le=10_000)] = DEFAULT_MIN_COUNT
    reveal_scores: bool = False
    epsilon: Annotated[float, Meta(ge=1e-3, le=1e6)] | None = None
    delta: Annotated[float, Meta(ge=1e-12, le=0.01)] | None = None

    @property
    def effective_delta(self) -> float:
        return self.delta or DEFAULT_DELTA

    def get_effective_values(self) -> dict[str, object]:
        return msgspec.structs.asdict(self) | {"delta": self.epsilon and self.effective_delta}


class KeyHolder(Protocol):
    @property
    def public_key(self) -> str | None: ...


class RoleConfig(Section, frozen=True, kw_only=True):
    public_key: str | None = None
    host: str | None = None
    directory: str = msgspec.field(default=".", name="folder")
    command: str = "ppdm"


class FileFormat(Section, frozen=True, kw_only=True):
    """The keys that say how to read one party's files."""

    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    sheet: str | None = None
    table: str | None = None
    names: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    recode: dict[str, dict[str, str]] = {}


class PartyConfig(RoleConfig, frozen=True, kw_only=True):
    name: str
    data: str | None = None
    predict: str | None = None
    model: str | None = None
    where: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    sheet: str | None = None
    table: str | None = None
    names: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    recode: dict[str, dict[str, str]] = {}

    @property
    def file_format(self) -> FileFormat:
        return FileFormat(**{key: getattr(self, key) for key in FileFormat.__struct_fields__})


class Session(Section, frozen=True, kw_only=True):
    """A session file. The order of the fields is part of the digest by which a sweep is resumed."""

    format: Literal[1] = 1
    name: str | None = None
    task: str
    partition: Partition
    protocol: str | None = None
    target: str | None = None
    id: ColumnNames = None
    timeout: Annotated[float, Meta(ge=1, le=604_800)] = 60.0
    broker: str | None = None
    min_parties: Annotated[int, Meta(ge=2)] | None = None
    receiver: str | None = None
    reveal: bool = False
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    case_sensitive: tuple[str, ...] = ()
    ignore_case: tuple[str, ...] = ()
    missing: MissingValues = ()
    layout: Layout | None = None
    item: str | None = None
    where: str | None = None
    options: dict[str, object] = {}
    evaluation: EvaluationConfig | None = None
    privacy: PrivacyConfig = PrivacyConfig()
    server: RoleConfig = RoleConfig()
    party: tuple[PartyConfig, ...]

    @property
    def party_names(self) -> list[str]:
        return [party.name for party in self.party]

    @property
    def parties(self) -> dict[str, PartyConfig]:
        return {party.name: party for party in self.party}

    @property
    def roles(self) -> dict[str, RoleConfig]:
        return {SERVER: self.server, **self.parties}

    @property
    def id_names(self) -> tuple[str, ...]:
        return to_name_tuple(self.id)

    @property
    def is_vertical(self) -> bool:
        return self.partition is Partition.VERTICAL

    @property
    def min_party_count(self) -> int:
        return self.min_parties or len(self.party)

    @property
    def uses_stored_model(self) -> bool:
        return any(party.model for party in self.party)

    @property
    def is_differentially_private(self) -> bool:
        return self.privacy.epsilon is not None and not self.uses_stored_model

    @property
    def listed_columns(self) -> list[tuple[str, str]]:
        """Each (key, column name) pair of the session's column lists."""
        missing_entries = [("missing", name) for name in to_missing_table(self.missing) if name != ALL_COLUMNS]
        return [(key, name) for key in COLUMN_LIST_KEYS for name in getattr(self, key)] + missing_entries

    def get_cohort_text(self, party_name: str) -> str | None:
        return self.where or self.parties[party_name].where

    def replace_role_keys(self, keys_by_role: Mapping[str, Mapping[str, str | None]]) -> Self:
        parties = tuple(msgspec.structs.replace(party, **keys_by_role.get(party.name, {})) for party in self.party)
        return msgspec.structs.replace(
            self, party=parties, server=msgspec.structs.replace(self.server, **keys_by_role.get(SERVER, {}))
        )
