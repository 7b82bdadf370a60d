"""Running a session at every point of a parameter grid."""

import copy
import hashlib
import itertools
import math
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from ppdm_net.config.document import parse_setting, serialize_session, to_document
from ppdm_net.config.locations import resolve_location
from ppdm_net.config.schema import POOLED, PrivacyConfig, Session
from ppdm_net.data.sources.registry import list_source_files
from ppdm_net.errors import InputError, PpdmError
from ppdm_net.experiments.history import GridPoint, History
from ppdm_net.experiments.metrics import format_point
from ppdm_net.experiments.repartition import DataShape, Repartitioner
from ppdm_net.launch.run import LaunchOptions, run_session
from ppdm_net.net.link_profile import parse_link
from ppdm_net.runtime.plan import build_session, get_option_keys

MAX_RUNS = 100_000
_NO_LINK = "none"
_VALUE_SEPARATOR = re.compile(r",(?! ?[\d.]+ ?ms\b)(?![^\[]*\])")  # Not the comma of 100mbit,2ms or of a [list].

type Grid = Mapping[str, Sequence[object]]
type RunHandler = Callable[[int, int, str], object]  # Takes the completed count, the total, and the next run's label.


def parse_grid(arguments: Iterable[str]) -> Grid:
    """Each argument is KEY=VALUE,VALUE and so on."""
    grid: dict[str, list[object]] = {}
    for argument in arguments:
        key, _, values = (part.strip() for part in argument.partition("="))
        if not key or not values or key in grid:
            raise InputError(f'"{argument}" is not KEY=VALUE,VALUE with a key of its own, as in parties=2,3,5.')
        grid[key] = [parse_setting(f"{key}={value}")[1] for value in _VALUE_SEPARATOR.split(values) if value.strip()]
    return grid


def _get_data_shape(point: GridPoint) -> DataShape:
    sizes = {}
    for key in point.keys() & DataShape._fields:
        size = point[key]
        if type(size) is not int or size < 1:
            raise InputError(f"`{key}` takes positive integers.")
        sizes[key] = size
    return DataShape(**sizes)


@dataclass(frozen=True)
class Sweep:
    session: Session
    session_directory: Path
    grid: Grid
    repeat_count: int = 1
    launch_options: LaunchOptions = field(default_factory=LaunchOptions)

    @cached_property
    def digest(self) -> str:
        """Covers all that determines a run except the grid's values, so that a later call may add values or repeats."""
        digest = hashlib.sha256(msgspec.json.encode([self.session, list(self.grid), self.launch_options]))
        locations = [resolve_location(self.session_directory, party.data) for party in self.session.party if party.data]
        for path in [*list_source_files(location) for location in locations]:
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @property
    def default_name(self) -> str:
        return "-".join([self.session.name or self.session.task, *self.grid, self.digest[:6]])

    def get_points(self) -> list[GridPoint]:
        run_count = math.prod(map(len, self.grid.values())) * self.repeat_count
        if run_count > MAX_RUNS:
            raise InputError(f"This sweep has {run_count:,} runs; the limit is {MAX_RUNS:,}.")
        return [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]

    def apply_point(self, point: GridPoint, session: Session) -> tuple[Session, LaunchOptions]:
        """Apply all keys of `point` except those of `DataShape`."""
        settings = {key: value for key, value in point.items() if key not in DataShape._fields}
        options = self.launch_options
        if "link" in settings:
            link = str(settings.pop("link"))
            if link != _NO_LINK:
                parse_link(link)
            options = copy.replace(options, links=[] if link == _NO_LINK else [link])
        if "broker" in settings:
            options = copy.replace(options, broker=str(settings.pop("broker")))
        if settings.get("protocol") == POOLED:
            settings["protocol"] = None
            options = LaunchOptions(is_pooled=True)
        option_keys = get_option_keys()
        full_keys = {key: f"options.{key}" for key in option_keys} | {
            key: f"privacy.{key}" for key in PrivacyConfig.__struct_fields__
        }
        settings = {full_keys.get(key, key): value for key, value in settings.items()}
        session = build_session(to_document(session), settings)
        if session.evaluation and session.evaluation.seed is None:  # All runs share their folds, also when resumed.
            session = copy.replace(session, evaluation=copy.replace(session.evaluation, seed=int(self.digest[:8], 16)))
        return session, options


def _validate_point(sweep: Sweep, point: GridPoint, repartitioner: Repartitioner) -> None:
    try:
        sweep.apply_point(point, sweep.session)
        repartitioner.validate_shape(_get_data_shape(point))
    except InputError as error:
        raise InputError(f"At {format_point(point)}: {error}") from None


def run_sweep(sweep: Sweep, history: History, name: str, on_run: RunHandler = lambda *progress: None) -> list[str]:
    """Validate every point, then execute the runs that `history` lacks. Return the error messages."""
    points = sweep.get_points()
    errors = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        repartitioner = Repartitioner(sweep.session, sweep.session_directory, Path(temporary_directory))
        output_directory = Path(temporary_directory, "results")
        for point in points:
            _validate_point(sweep, point, repartitioner)
        history.register_sweep(name, sweep.digest, serialize_session(sweep.session))
        runs = list(itertools.product(range(1, sweep.repeat_count + 1), points))
        pending_runs = [(repeat, point) for repeat, point in runs if not history.has_run(name, point, repeat)]
        for completed_count, (repeat, point) in enumerate(pending_runs, len(runs) - len(pending_runs)):
            on_run(completed_count, len(runs), format_point(point))
            try:
                session, options = sweep.apply_point(point, repartitioner.get_session(_get_data_shape(point)))
                result = run_session(session, sweep.session_directory, output_directory, options)
            except PpdmError as error:
                errors.append(f"{format_point(point)}: {error}")
            else:
                history.add_run(name, point, repeat, result.report)
                shutil.rmtree(output_directory)
    return list(dict.fromkeys(errors))
