"""File I/O. Results are written durably and atomically, and never replace earlier ones."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from ppdm_net.errors import DataError, InputError

if sys.platform != "win32":
    import fcntl

PACKAGE_DIRECTORY = Path(__file__).parent
SAMPLE_DATA_DIRECTORY = PACKAGE_DIRECTORY / "data"
SESSION_FILE = "session.toml"
MODEL_FILE = "model.json"
RULES_FILE = "rules.txt"
PREDICTIONS_FILE = "predictions.csv"
SUMMARY_FILE = "summary.csv"
COEFFICIENTS_FILE = "coefficients.csv"
COMPARISON_FILE = "comparison.json"
WARNINGS_FILE = "warnings.txt"
RECORD_FILE = "record.json"
REPORT_FILE = "report.json"
SUPPRESSION_FILE = "suppressed.txt"
COMMON_RESULT_FILES = (MODEL_FILE, RULES_FILE, SUMMARY_FILE, COEFFICIENTS_FILE, RECORD_FILE)
_SITE_RESULT_FILES = (PREDICTIONS_FILE, SUPPRESSION_FILE, COMPARISON_FILE, WARNINGS_FILE)
RESULT_FILES = (*COMMON_RESULT_FILES, *_SITE_RESULT_FILES)

_DEFAULT_OUTPUT_ROOT = Path("runs")
_STAGING_PREFIX = ".partial-"


def generate_output_path(stem: str) -> Path:
    """Return an unused path under `runs/`, and remove the staging directories that killed runs left there."""
    for directory in {path.parent for path in _DEFAULT_OUTPUT_ROOT.glob(f"*/{_STAGING_PREFIX}*")}:
        with suppress(OSError):
            _remove_stale_staging_directories(directory)
            directory.rmdir()  # Succeeds only if it is empty.
    base_name = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (base_name if attempt == 1 else f"{base_name}-{attempt}" for attempt in count(1))
    return next(_DEFAULT_OUTPUT_ROOT / name for name in names if not (_DEFAULT_OUTPUT_ROOT / name).exists())


def resolve_path(session_directory: Path, name: str) -> Path:
    """Resolve a path from a session file."""
    return session_directory / Path(name).expanduser()


def check_paths_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} already exists, and ppdm does not overwrite it. Choose another --out.")


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    """Raise a `DataError` that names the path which the user will look for, not its staging location."""
    try:
        yield
    except OSError as error:
        final_path = Path(*(part for part in path.parts if not part.startswith(_STAGING_PREFIX)))
        raise DataError(
            f"Cannot write {final_path}: {error.strerror}.", f"It cannot write its results: {error.strerror}."
        ) from None


@contextmanager
def _lock_directory(directory: Path) -> Iterator[bool]:
    """Yield whether an exclusive advisory lock was acquired. The kernel releases it if this process is killed."""
    if sys.platform == "win32":
        yield False
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        is_acquired = False
        with suppress(OSError):  # Another process holds the lock, or the file system has no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_acquired = True
        yield is_acquired
    finally:
        os.close(descriptor)


def _remove_stale_staging_directories(directory: Path) -> None:
    for path in directory.glob(f"{_STAGING_PREFIX}*"):
        with suppress(OSError), _lock_directory(path) as is_stale:
            if is_stale:
                shutil.rmtree(path)


class StagingDirectory:
    """A hidden directory inside `destination`. Whatever was not committed is deleted on exit."""

    path: Path

    def __init__(self, destination: Path, entry_names: Iterable[str] = ()) -> None:
        check_paths_absent(destination / name for name in entry_names)
        self._destination = destination
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with _translate_write_errors(self._destination), ExitStack() as cleanup:
            if not self._destination.exists():
                cleanup.callback(self._remove_empty_destination)
            self._destination.mkdir(parents=True, exist_ok=True)
            _remove_stale_staging_directories(self._destination)
            # The prefix is added after locking, so that no other process takes the new directory for a stale one.
            new_path = Path(tempfile.mkdtemp(prefix=".", dir=self._destination))
            cleanup.enter_context(_lock_directory(new_path))
            self.path = new_path.rename(self._destination / (_STAGING_PREFIX + new_path.name[1:]))
            cleanup.callback(shutil.rmtree, self.path, ignore_errors=True)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._cleanup.close()

    def _remove_empty_destination(self) -> None:
        with suppress(OSError):
            self._destination.rmdir()

    def commit(self) -> None:
        """Move the staged entries into the destination, where none of them may exist."""
        entries = list(self.path.iterdir())
        check_paths_absent(self._destination / entry.name for entry in entries)
        self._move_entries(entries)

    def commit_with_overwrite(self) -> None:
        """Move each staged file into the destination tree, replacing a file at the same path."""
        self._move_entries([path for path in sorted(self.path.rglob("*")) if path.is_file()])

    def _move_entries(self, entries: list[Path]) -> None:
        for entry in entries:
            final_path = self._destination / entry.relative_to(self.path)
            with _translate_write_errors(final_path):
                final_path.parent.mkdir(parents=True, exist_ok=True)
                entry.replace(final_path)


@contextmanager
def stage_directory(destination: Path, entry_names: Iterable[str]) -> Iterator[Path]:
    """Yield a staging directory, and commit it unless the block raises."""
    with StagingDirectory(destination, entry_names) as staging:
        yield staging.path
        staging.commit()


def write_file(path: Path, content: bytes | Iterable[str], *, permissions: int = 0o666, mode: str = "wb") -> None:
    """Write `content` and flush it to the disk, so that a full disk is detected here. Text is encoded as UTF-8."""
    with _translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode, opener=lambda name, flags: os.open(name, flags, permissions)) as file:
            for chunk in [content] if isinstance(content, str | bytes) else content:
                file.write(chunk.encode() if isinstance(chunk, str) else chunk)
            file.flush()
            os.fsync(file.fileno())


def open_private_file(path: Path) -> BinaryIO:
    """Open a file for writing that only its owner can read."""
    return open(path, "wb", opener=partial(os.open, mode=0o600))


def write_new_file(path: Path, content: bytes | Iterable[str]) -> None:
    with stage_directory(path.parent, [path.name]) as staging_path:
        write_file(staging_path / path.name, content)


def write_secret(path: Path, text: str) -> None:
    """Create a file that only its owner can read."""
    if path.exists():
        raise InputError(f"{path} already exists, and a secret is never overwritten.")
    write_file(path, text, permissions=0o600, mode="xb")


def format_json(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def write_json(path: Path, document: object) -> None:
    write_file(path, format_json(document))


def read_project_file(relative_path: str) -> str:
    """Read a file of the repository. A wheel has a copy among the sample data."""
    packaged_path = SAMPLE_DATA_DIRECTORY / Path(relative_path).name
    path = packaged_path if packaged_path.exists() else PACKAGE_DIRECTORY.parent / relative_path
    return path.read_text(encoding="utf-8")


def read_text(path: Path, description: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {description} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DataError(f"Cannot read {description} {path}: it is not UTF-8 text.") from None
