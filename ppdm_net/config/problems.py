"""What is wrong with a site's files, and the lines of the session file that would fix it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import msgspec

from ppdm_net.config.schema import Section, Session, to_missing_table
from ppdm_net.errors import DataError

type Keys = Mapping[str, Any]  # Keys of the session file, with lists and tables that add to the present ones.

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_MAX_LISTED_PROBLEMS = 100  # For one site. The fixes cover all.


class Problem(msgspec.Struct, frozen=True):
    """Only the site's own operator may see it."""

    message: str
    session_keys: Keys = {}
    party_keys: Keys = {}
    is_warning: bool = False


class ProblemError(DataError):
    def __init__(self, problems: Sequence[Problem], message: str | None = None) -> None:
        super().__init__(message or format_problems({"": problems}))
        self.problems = list(problems)


def create_problem_error(message: str, session_keys: Keys = frozendict()) -> ProblemError:
    return ProblemError([Problem(message, dict(session_keys))])


def get_problems(error: DataError) -> list[Problem]:
    return error.problems if isinstance(error, ProblemError) else [Problem(str(error))]


def has_errors(problems: Iterable[Problem]) -> bool:
    return not all(problem.is_warning for problem in problems)


def _merge_values(first: Any, second: Any) -> Any:
    if isinstance(first, Mapping):
        return {**first} | {key: _merge_values(first.get(key), value) for key, value in second.items()}
    return list(dict.fromkeys([*first, *second])) if isinstance(first, list | tuple) else second


def _format_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _format_value(key)


def _format_value(value: object) -> str:
    """tomli-w writes no inline tables."""
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_format_key(key)} = {_format_value(item)}' for key, item in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)


def _format_lines(fixes: Iterable[Keys], section: Section | None) -> list[str]:
    """Each line has the section's present value too, so that it replaces the present line."""
    keys: dict[str, Any] = reduce(_merge_values, fixes, {})
    lines = []
    for key, value in keys.items():
        present_value = getattr(section, key, None)
        if key == "missing":
            present_value = to_missing_table(present_value or ())
        lines.append(f"{key} = {_format_value(_merge_values(present_value, value))}")
    return lines


def _apply_renames(problems: Sequence[Problem]) -> Iterator[Keys]:
    """Yield the session keys of one site's `problems`, with the column names that its suggested `rename` gives."""
    renames = {**problem.party_keys.get("rename", {}) for problem in problems}
    for problem in problems:
        keys = dict(problem.session_keys)
        for key, value in keys.items():
            if isinstance(value, Mapping):
                keys[key] = {renames.get(name, name): item for name, item in value.items()}
            elif isinstance(value, list):
                keys[key] = [renames.get(name, name) for name in value]
        yield keys


def format_problems(problems_by_party: Mapping[str, Sequence[Problem]], session: Session | None = None) -> str:
    """Each problem starts with its party's name, unless that is empty. Errors precede warnings."""
    lines = []
    party_lines = []
    warning_label = "Warning: " if any(map(has_errors, problems_by_party.values())) else ""
    for name, problems in sorted(problems_by_party.items(), key=lambda entry: not has_errors(entry[1])):
        prefix = f"{name}: " if name else ""
        for problem in sorted(problems, key=lambda problem: problem.is_warning)[:_MAX_LISTED_PROBLEMS]:
            lines.append(f"{prefix}{warning_label * problem.is_warning}{problem.message}")
        if len(problems) > _MAX_LISTED_PROBLEMS:
            lines.append(f"{prefix}There are {len(problems) - _MAX_LISTED_PROBLEMS:,} more problems.")
        config = session.parties.get(name) if session else None
        if key_lines := _format_lines((problem.party_keys for problem in problems), config):
            party_lines += ["", f"# Under {f"{name}'s" if name else "this site's"} [[party]]:", *key_lines]
    if session_lines := _format_lines([*_apply_renames(problems) for problems in problems_by_party.values()], session):
        party_lines = ["", "# At the top, in every role's copy:", *session_lines, *party_lines]
    if party_lines:
        lines += [
            "",
            "These lines of the session file would fix that. Check each, since some are guesses.",
            *party_lines,
        ]
    return "\n".join(lines)
