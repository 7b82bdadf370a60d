"""The Python interface. docs/python.md shows it in use."""

import os
import tempfile
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict, Unpack
lazy import asyncio
lazy from concurrent.futures import ThreadPoolExecutor

lazy import msgspec
lazy import polars as pl

from ppdm_net.errors import InputError, format_suggestion
from ppdm_net.launch.child_process import start_fork_server
lazy from ppdm_net.config.document import Settings
lazy from ppdm_net.config.locations import DatabaseUrl, Location, SparkUrl, get_absolute_location, resolve_location
lazy from ppdm_net.config.schema import Session
lazy from ppdm_net.config.validation import parse_file_format
lazy from ppdm_net.data.sources.dataframe import match_frame_type, to_polars
lazy from ppdm_net.data.spark.connection import serve_frame
lazy from ppdm_net.estimator import FrozenClassifier
lazy from ppdm_net.experiments.split import split_source
lazy from ppdm_net.files import SESSION_FILE, generate_output_path
lazy from ppdm_net.launch.run import Backend, LaunchOptions, assign_stored_models, run_session
lazy from ppdm_net.node import analyst
lazy from ppdm_net.node.client import NodeClient, run_as_analyst
lazy from ppdm_net.node.study import serialize_study
lazy from ppdm_net.runtime.jobs import CredentialPaths
lazy from ppdm_net.runtime.plan import build_session, load_session
lazy from ppdm_net.runtime.report import find_model_path, load_report
lazy from ppdm_net.tasks import storage
lazy from ppdm_net.tasks.model import Model
lazy from ppdm_net.tasks.prediction import predict_locally

type PathLike = str | os.PathLike[str]
type Frame = Any  # Of polars, pandas or Spark. The last two are not dependencies.
type JsonObject = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """A finished session."""

    folder: Path
    report: JsonObject
    _serialized_predictions: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    _prediction_inputs: Mapping[str, PathLike | Frame] = field(default_factory=dict, repr=False)

    def model(self, party: str | None = None) -> Model:
        """Return a party's model, by default the first party's."""
        return load_model(self.folder / party if party else self.folder)

    def predictions(self, party: str | None = None) -> Frame:
        """Return a party's predictions, by default those of the first party that has any."""
        name = party or next(iter(self._serialized_predictions), "")
        if name not in self._serialized_predictions:
            raise InputError(f"{f'{party} has no' if party else 'No party has'} predictions in {self.folder}.")
        return match_frame_type(pl.read_ipc(self._serialized_predictions[name]), self._prediction_inputs.get(name))


class RunOptions(TypedDict, total=False):
    out: PathLike | None
    settings: Settings | None
    data: Mapping[str, PathLike | Frame] | None
    predict: Mapping[str, PathLike | Frame] | None
    model: PathLike | Run | None
    pooled: bool
    record: bool
    on: Backend
    broker: str | None
    link: str | Sequence[str]
    public_data: bool
    allow: str | Sequence[str]
    dry_run: bool
    progress: Callable[[str, str], object] | None


def _to_source(data: PathLike | Frame, cleanup: ExitStack) -> Location | pl.DataFrame:
    if isinstance(data, str | os.PathLike):
        return resolve_location(Path(), os.fspath(data))
    return cleanup.enter_context(serve_frame(data)) if hasattr(data, "mapInArrow") else to_polars(data)


def _assign_sources(session: Session, key: str, sources: Mapping[str, PathLike | Frame], cleanup: ExitStack) -> Session:
    """Set `key` for each party in `sources`. A frame in memory reaches its party's process as a file."""
    for name, data in sources.items():
        if name not in session.parties:
            raise InputError(f'The session has no party "{name}".{format_suggestion(name, session.parties)}')
        source = _to_source(data, cleanup)
        if not isinstance(source, Path | DatabaseUrl | SparkUrl):
            directory = cleanup.enter_context(tempfile.TemporaryDirectory())  # Only its owner can read it.
            frame, source = source, Path(directory, f"{name} {key}.parquet")
            frame.write_parquet(source, compression="uncompressed", statistics=False)
        session = session.replace_role_keys({name: {key: get_absolute_location(str(source))}})
    return session


def run(
    session: PathLike | Mapping[str, object],
    *,
    out: PathLike | None = None,
    settings: Settings | None = None,
    data: Mapping[str, PathLike | Frame] | None = None,
    predict: Mapping[str, PathLike | Frame] | None = None,
    model: PathLike | Run | None = None,
    pooled: bool = False,
    record: bool = False,
    on: Backend = "local",
    broker: str | None = None,
    link: str | Sequence[str] = (),
    public_data: bool = False,
    allow: str | Sequence[str] = (),
    dry_run: bool = False,
    progress: Callable[[str, str], object] | None = None,
    cancelled: threading.Event | None = None,
) -> Run:
    """Run a session, as `ppdm run` does. It may be called from a running event loop.

    `session` is a file, or a dict of the same keys. `data` and `predict` map party names to paths or frames.
    A dict without "party" gets its parties from `model`, or else from `data`.
    """
    with ExitStack() as cleanup:
        fork_server = cleanup.enter_context(start_fork_server(on, broker, is_pooled=pooled))
        model_directory = model.folder if isinstance(model, Run) else Path(model) if model else None
        if isinstance(session, Mapping):
            party_names = list(load_report(model_directory).parties if model_directory else data or ())
            config = build_session({"party": [{"name": name} for name in party_names], **session}, settings)
            session_directory = Path()
        else:
            config = load_session(Path(session), settings)
            session_directory = Path(session).parent
        if model_directory:
            config = assign_stored_models(config, model_directory)
        links = [link] if isinstance(link, str) else link
        options = LaunchOptions(
            backend=on,
            broker=broker,
            links=links,
            is_pooled=pooled,
            records_transcripts=record,
            is_public_data=public_data,
        )
        output_directory = Path(out) if out else generate_output_path(config.task)
        config = _assign_sources(config, "data", data or {}, cleanup)
        config = _assign_sources(config, "predict", predict or {}, cleanup)
        result = run_session(
            config,
            session_directory,
            output_directory,
            options,
            on_progress=lambda event: progress and progress(event.role, event.phase),
            cancelled=cancelled,
            returns_predictions=True,
            allowed_settings=[allow] if isinstance(allow, str) else allow,
            is_dry_run=dry_run,
            fork_server=fork_server,
        )
    report = msgspec.json.decode(msgspec.json.encode(result.report))
    return Run(output_directory, report, result.predictions, predict or {})


async def run_async(session: PathLike | Mapping[str, object], **options: Unpack[RunOptions]) -> Run:
    """Call `run` without blocking the event loop. Cancellation stops the session."""
    cancelled = threading.Event()
    task = asyncio.create_task(asyncio.to_thread(run, session, cancelled=cancelled, **options))
    try:
        return await asyncio.shield(task)
    finally:
        cancelled.set()
        await asyncio.gather(task, return_exceptions=True)


def split(
    data: PathLike | Frame,
    *,
    task: str,
    partition: str,
    parties: int,
    out: PathLike,
    target: str | None = None,
    one_label_holder: bool = False,
    settings: Settings | None = None,
    **file_format: object,
) -> Path:
    """Divide a file or a frame among parties, as `ppdm split` does. Return the session file."""
    keys = {"task": task, "partition": partition, "target": target, **(settings or {})}
    with ExitStack() as cleanup:
        split_source(
            _to_source(data, cleanup),
            Path(out),
            keys,
            parties,
            has_one_label_holder=one_label_holder,
            file_format=parse_file_format(file_format),
        )
    return Path(out, SESSION_FILE)


def _run_as_analyst[Result](federation: PathLike, name: str, act: Callable[[NodeClient], Awaitable[Result]]) -> Result:
    """Use a thread, since a notebook already runs an event loop. An interruption cancels the action."""
    work = run_as_analyst(Path(federation), name, CredentialPaths(), None, act)
    with closing(asyncio.SelectorEventLoop()) as loop, ThreadPoolExecutor(1) as executor:
        task = loop.create_task(work)
        try:
            executor.submit(loop.run_until_complete, task).result()
            return task.result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


def submit(
    study: PathLike | Mapping[str, object],
    *,
    federation: PathLike,
    name: str,
    out: PathLike | None = None,
    settings: Settings | None = None,
    wait: float | None = None,
    progress: Callable[[str, str], object] | None = None,
) -> Run:
    """Run a study on the sites' nodes, as `ppdm submit` does. `study` is a file, or a dict of the same keys."""
    output_directory = Path(out) if out else generate_output_path("study")
    act = partial(
        analyst.submit_study,
        text=serialize_study(study if isinstance(study, Mapping) else Path(study), settings),
        output_directory=output_directory,
        approval_timeout=wait,
        on_progress=progress or (lambda role, phase: None),
    )
    return Run(output_directory, msgspec.json.decode(msgspec.json.encode(_run_as_analyst(federation, name, act))))


def list_datasets(*, federation: PathLike, name: str) -> dict[str, dict[str, list[str]] | None]:
    """Return each site's columns by dataset, as `ppdm datasets` does. A site that does not respond has None."""
    return _run_as_analyst(federation, name, analyst.list_datasets)


def cancel_study(study_id: str, *, federation: PathLike, name: str) -> dict[str, str]:
    """Cancel a study, as `ppdm cancel` does. Return its state at each role."""
    return _run_as_analyst(federation, name, partial(analyst.cancel_study, study_id=study_id))


def load_model(path: PathLike) -> Model:
    return storage.load_model(find_model_path(Path(path)))


def _to_model(model: Model | Run | PathLike) -> Model:
    if isinstance(model, Run):
        return model.model()
    return load_model(model) if isinstance(model, str | os.PathLike) else model


def predict(model: Model | Run | PathLike, data: PathLike | Frame, **file_format: object) -> Frame:
    """Classify the rows of a file or a frame. The result is pandas, with the same index, if `data` is."""
    with ExitStack() as cleanup:
        predictions, _ = predict_locally(_to_model(model), _to_source(data, cleanup), parse_file_format(file_format))
        return match_frame_type(pl.concat(predictions), data)


def rules(model: Model | Run | PathLike) -> pl.DataFrame:
    """Return a model's rules or parameters, as `ppdm show --csv` exports them."""
    return _to_model(model).to_dataframe()


def to_sklearn(model: Model | Run | PathLike) -> FrozenClassifier:
    """Return a fitted scikit-learn classifier that predicts as `predict` does."""
    if not find_spec("sklearn"):
        raise InputError("`to_sklearn` needs scikit-learn. Install it: python -m pip install 'scikit-learn>=1.10'")
    return FrozenClassifier(_to_model(model))
