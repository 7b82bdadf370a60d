"""A study: a session file that names a dataset in place of its parties' files. It is data, and names no path or URL."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import tomli_w

from ppdm_net.config.document import Settings, apply_settings, parse_document, read_document
from ppdm_net.config.schema import Session
from ppdm_net.errors import InputError, format_suggestion
from ppdm_net.node.messages import MAX_STUDY_BYTES
from ppdm_net.runtime.plan import build_session

_FORBIDDEN_KEYS = ("broker", "server", "analyst")
_PARTY_KEYS = frozenset(["name", "where"])


class Study(NamedTuple):
    dataset: str
    session: Session  # Without files or keys.


def parse_study(text: str, party_names: Sequence[str]) -> Study:
    """`party_names` take part, unless the study lists some of them."""
    if len(text.encode()) > MAX_STUDY_BYTES:
        raise InputError(f"a study may have {MAX_STUDY_BYTES:,} bytes.")
    document = parse_document(text, "the study")
    dataset = document.pop("dataset", None)
    if not isinstance(dataset, str):
        raise InputError('a study needs `dataset = "NAME"`. `ppdm datasets` lists the names.')
    parties = document.setdefault("party", [{"name": name} for name in party_names])
    party_keys = {*party for party in parties if isinstance(party, dict)} if isinstance(parties, list) else set()
    for key in (*filter(document.__contains__, _FORBIDDEN_KEYS), *sorted(party_keys - _PARTY_KEYS)):
        raise InputError(f"a study cannot set `{key}`. The federation and each site's policy decide that.")
    session = build_session(document)
    for name in session.party_names:
        if name not in party_names:
            raise InputError(f'"{name}" is not a party of the federation.{format_suggestion(name, party_names)}')
    return Study(dataset, session)


def select_parties(session: Session, party_names: Sequence[str]) -> Session:
    """Return the session of one attempt, in which all of `party_names` must take part."""
    parties = tuple(party for party in session.party if party.name in party_names)
    if [party.name for party in parties] != list(party_names) or len(parties) < session.min_party_count:
        raise InputError("The study does not allow an attempt with these parties.")
    return copy.replace(session, party=parties, min_parties=None)


def serialize_study(study: Path | Mapping[str, object], settings: Settings | None = None) -> str:
    document = read_document(study, "the study") if isinstance(study, Path) else study
    try:
        return tomli_w.dumps(apply_settings(document, settings or {}))
    except TypeError as error:
        raise InputError(f"A study must consist of TOML values: {error}.") from None
