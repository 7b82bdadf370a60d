"""The checks that span several keys of a session, and do not depend on its task or protocol."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ppdm_net.config.cohort import get_column_names, parse_cohort
from ppdm_net.config.loader import convert_section
from ppdm_net.config.locations import resolve_location
from ppdm_net.config.schema import BROKER, MAX_PARTIES, POOLED, SERVER, FileFormat, KeyHolder, Layout, Session
from ppdm_net.errors import InputError, format_suggestion

# A role's name is used as a directory, a topic level and a login.
_ROLE_NAME = re.compile(r"[^\W_][\w-]{0,47}")
_MAX_CONDITIONS = 64
_RESERVED_NAMES = (SERVER, BROKER, POOLED)
_EXCLUSIVE_LISTS = (("categorical", "numeric"), ("case_sensitive", "ignore_case"), ("columns", "ignore"))


def is_valid_role_name(name: str) -> bool:
    return bool(_ROLE_NAME.fullmatch(name))


def validate_session(session: Session) -> None:
    _validate_parties(session)
    _validate_target(session)
    _validate_layout(session)
    _validate_cohort(session)
    if session.privacy.delta and not session.privacy.epsilon:
        raise InputError("`privacy.delta` protects nothing without `privacy.epsilon`. Set that too.")
    if session.is_vertical:
        _validate_vertical(session)
    else:
        _validate_horizontal(session)
    evaluation = session.evaluation
    if evaluation and (evaluation.folds is None) == (evaluation.holdout is None):
        raise InputError("[evaluation] needs either `folds` or `holdout`, and not both.")
    if evaluation and session.uses_stored_model:
        raise InputError("a session with a stored `model` trains nothing, so it cannot have [evaluation].")
    for first_key, second_key in _EXCLUSIVE_LISTS:
        common_names = set(getattr(session, first_key)) & set(getattr(session, second_key))
        if common_names:
            raise InputError(f'"{min(common_names)}" is listed under both `{first_key}` and `{second_key}`.')


def parse_file_format(keys: Mapping[str, object]) -> FileFormat:
    """Convert the keys that describe a file outside a session, as for `ppdm predict`."""
    file_format = convert_section(keys, FileFormat)
    _validate_encoding(file_format.encoding)
    return file_format


def require_target(session: Session, feature: str) -> None:
    if not session.target:
        raise InputError(f"{feature} needs `target`, the column that holds the class.")


def _validate_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f'"{encoding}" is not a known `encoding`. Windows often uses "cp1252".') from None


def _validate_parties(session: Session) -> None:
    if not 2 <= len(session.party) <= MAX_PARTIES:
        raise InputError(f"a session needs 2 to {MAX_PARTIES} [[party]] tables, not {len(session.party)}.")
    validate_roles(session.party_names, session.roles.values())
    for party in session.party:
        _validate_encoding(party.encoding)
        for text in filter(None, [party.data, party.predict]):
            resolve_location(Path(), text)


def validate_roles(names: Iterable[str], roles: Iterable[KeyHolder]) -> None:
    """`names` are those of all roles but the server."""
    seen_names: set[str] = set()
    for name in names:
        if not is_valid_role_name(name) or name.lower() in _RESERVED_NAMES:
            raise InputError(
                f'"{name}" cannot be a party\'s `name`. Use up to 48 letters, digits, "-" and "_", '
                'starting with a letter or digit, and not "server", "broker" or "pooled".'
            )
        if name.casefold() in seen_names:
            raise InputError(f'two parties have the `name` "{name}".')
        seen_names.add(name.casefold())
    public_keys = [role.public_key for role in roles if role.public_key]
    if len(set(public_keys)) < len(public_keys):
        raise InputError("two roles have the same `public_key`. Each role runs `ppdm keygen` for itself.")


def _validate_target(session: Session) -> None:
    if session.evaluation:
        require_target(session, "[evaluation]")
    if any(party.predict for party in session.party):
        require_target(session, "`predict`")
    if session.target and session.target in (*session.id_names, *session.ignore):
        raise InputError(f'the `target` "{session.target}" cannot also be the `id` or under `ignore`.')


def _validate_layout(session: Session) -> None:
    layout = session.layout or (Layout.LONG if session.item else None)
    if session.item and layout not in (Layout.LONG, Layout.LISTS):
        raise InputError(f'`item` applies to the layouts "long" and "lists", not to "{layout}".')
    if layout in (Layout.LONG, Layout.LISTS) and session.target:
        raise InputError(f'the layout "{layout}" has no column for a `target`. Use "matrix" or "table".')
    if layout is Layout.LISTS and session.is_vertical:
        raise InputError('the layout "lists" has no IDs for a vertical session. Use "long" or "matrix".')


def _validate_cohort(session: Session) -> None:
    if session.is_vertical and session.where is not None:
        raise InputError("in a vertical session, `where` belongs under the [[party]] that has the columns.")
    if not session.is_vertical and any(party.where is not None for party in session.party):
        raise InputError("in a horizontal session, `where` belongs at the top of the file, and applies to every party.")
    for text in (session.where, *(party.where for party in session.party)):
        if len(parse_cohort(text)) > _MAX_CONDITIONS:
            raise InputError(f"`where` may have {_MAX_CONDITIONS} conditions. List several values under IN or NOT IN.")
        for condition in parse_cohort(text):
            if len(set(map(str.casefold, get_column_names(condition)))) > 1 and not session.privacy.epsilon:
                raise InputError(
                    "`where` may join conditions on different columns only by AND. Under OR or NOT, they could "
                    "describe one person, and even a refusal would confirm that. `privacy.epsilon` lifts this."
                )


def _validate_horizontal(session: Session) -> None:
    if session.min_party_count > len(session.party):
        raise InputError(f"`min_parties` is {session.min_parties}, but there are {len(session.party)} parties.")
    if session.privacy.reveal_scores:
        raise InputError("`privacy.reveal_scores` applies to joint prediction in vertical sessions.")
    if session.receiver:
        raise InputError("`receiver` applies to vertical sessions; here each party predicts for itself.")


def _validate_vertical(session: Session) -> None:
    if session.privacy.epsilon:
        raise InputError(
            "`privacy.epsilon` needs a horizontal partition. In a vertical one every party has a part of each record, "
            "and matching the IDs tells it exactly which people take part, so no noise can hide a record's presence."
        )
    if not session.id:
        raise InputError("a vertical session needs `id`, the column by which rows are matched.")
    if session.min_party_count != len(session.party):
        raise InputError("`min_parties` applies to horizontal sessions; a vertical one needs every party.")
    if session.receiver and session.receiver not in session.party_names:
        suggestion = format_suggestion(session.receiver, session.party_names)
        raise InputError(f'the `receiver` "{session.receiver}" is not a party.{suggestion}')
