"""Checking that the columns which a session lists exist. A misspelt `ignore` would let a column into the model."""

from collections.abc import Sequence
from enum import IntEnum

from ppdm_net.config.schema import Session
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError, find_similar_name

_MIN_MISSPELLING_SIMILARITY = 0.8


class _Presence(IntEnum):
    ABSENT = 0
    SIMILAR = 1  # A feature has a similar name.
    PRESENT = 2


def find_listed_columns(session: Session, table: Table) -> bytes:
    """Return a `_Presence` for each of `session.listed_columns`."""
    header_keys = normalize_headers(table.header)
    feature_names = [column.name for column in table.columns] if session.min_party_count < len(session.party) else []

    def get_presence(name: str) -> _Presence:
        if normalize_header(name) in header_keys:
            return _Presence.PRESENT
        is_similar = find_similar_name(name, feature_names, _MIN_MISSPELLING_SIMILARITY)
        return _Presence.SIMILAR if is_similar else _Presence.ABSENT

    return bytes(get_presence(name) for _, name in session.listed_columns)


def check_listed_columns(session: Session, presence_by_party: Sequence[bytes]) -> None:
    """A column that nobody has is an error, unless an absent party may have it and no feature has a similar name."""
    has_absent_party = len(presence_by_party) < len(session.party)
    for index, (key, name) in enumerate(session.listed_columns):
        presence = max(party_presence[index] for party_presence in presence_by_party)
        may_be_at_absent_party = has_absent_party and key != "columns" and presence == _Presence.ABSENT
        if presence != _Presence.PRESENT and not may_be_at_absent_party:
            raise InputError(f'The session lists "{name}" under `{key}`, but no party has such a column.')
