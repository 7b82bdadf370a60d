"""A session as a TOML document: reading, `--set` overrides and writing."""

import copy
import tomllib
from collections.abc import Mapping
from pathlib import Path

import msgspec
import tomli_w

from ppdm_net.config.schema import Session
from ppdm_net.errors import InputError, format_suggestion
from ppdm_net.files import read_text

type Document = dict[str, object]
type Settings = Mapping[str, object]  # Values by dotted key, as in {"options.bins": 0}.

_BACKSLASH_HINT = " Write a Windows path with / or in 'single quotes'."
_HINTS_BY_ERROR_TEXT = frozendict(
    {"hex value": _BACKSLASH_HINT, "Unescaped": _BACKSLASH_HINT, "('party',)": " Begin each party with [[party]]."}
)


def parse_document(text: str, source: str) -> Document:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = next((hint for text, hint in _HINTS_BY_ERROR_TEXT.items() if text in str(error)), "")
        raise InputError(f"{source} is not valid TOML: {error}.{hint}") from None


def read_document(path: Path, description: str = "the session file") -> Document:
    return parse_document(read_text(path, description), str(path))


def to_document(session: Session) -> Document:
    document: Document = msgspec.to_builtins(session)
    return {"format": session.format, **document, "party": [msgspec.to_builtins(party) for party in session.party]}


def serialize_session(session: Session) -> str:
    """Return TOML in which each party is a `[[party]]` table, however few keys it has."""
    top_level = {key: value for key, value in to_document(session).items() if key != "party"}
    party_tables = (tomli_w.dumps({"name": party.name, **msgspec.to_builtins(party)}) for party in session.party)
    return "\n[[party]]\n".join([tomli_w.dumps(top_level), *party_tables])


def parse_setting(text: str) -> tuple[str, object]:
    """Split KEY=VALUE. The value is parsed as TOML if possible, and is otherwise a string."""
    key, separator, value = text.partition("=")
    if not separator or not key.strip():
        raise InputError(f'"{text}" is not KEY=VALUE, as in options.bins=0.')
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()


def apply_settings(document: Mapping[str, object], settings: Settings) -> Document:
    result = copy.deepcopy(dict(document))
    for key, value in settings.items():
        _apply_setting(result, key, value)
    return result


def _apply_setting(document: Document, key: str, value: object) -> None:
    """Set a dotted key, or remove it if `value` is empty. `party.NAME.KEY` addresses one party."""
    *table_names, final_key = key.split(".")
    table: object = document
    for name in table_names:
        if isinstance(table, list):
            parties = {str(party.get("name")): party for party in table if isinstance(party, dict)}
            if name not in parties:
                raise InputError(f'cannot set `{key}`: no party is named "{name}".{format_suggestion(name, parties)}')
            table = parties[name]
        elif isinstance(table, dict):
            table = table.setdefault(name, {})
    if not isinstance(table, dict):
        raise InputError(f"cannot set `{key}`. Keys look like target, options.bins or party.NAME.data.")
    if value is None or value == "":
        table.pop(final_key, None)
        if len(table_names) == 1 and not table:  # Removing a section's last key removes the section.
            del document[table_names[0]]
    else:
        table[final_key] = value
