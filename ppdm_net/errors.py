"""The errors that users see, and the redacted form that other roles receive."""

from collections.abc import Iterable
lazy from difflib import get_close_matches


class PpdmError(Exception):
    """A failure with a message for the user.

    The message is sent to the other roles, so it may name parameters, limits and roles, but no cell, ID or column.
    """

    exit_status = 1
    is_relayed = False  # Whether another role reported this failure.


class SessionError(PpdmError):
    """The session failed because of a peer, the broker or the network."""


class InputError(PpdmError):
    """A file, an option or the command line is invalid."""

    exit_status = 2


class DataError(InputError):
    """An error whose message may quote a cell, an ID, a column name or a path. Other roles get `redacted_message`."""

    def __init__(self, message: str, redacted_message: str = "One of its files cannot be used.") -> None:
        super().__init__(message)
        self.redacted_message = redacted_message


def create_error(exit_status: int, message: str, *, is_relayed: bool = False) -> PpdmError:
    """Reconstruct an error that another process reported."""
    error = InputError(message) if exit_status == InputError.exit_status else SessionError(message)
    error.is_relayed = is_relayed
    return error


def find_similar_name(name: str, candidates: Iterable[str], min_similarity: float = 0.6) -> str | None:
    """Return the candidate with the highest `difflib` similarity to `name`, ignoring letter case."""
    candidates_by_key = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(name.lower(), candidates_by_key, n=1, cutoff=min_similarity)
    return candidates_by_key[matches[0]] if matches else None


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the most similar candidate, or an empty string."""
    similar_name = find_similar_name(name, candidates)
    return f' Did you mean "{similar_name}"?' if similar_name else ""
