"""Running a whole session, from its configuration to its output directory."""

import copy
import secrets
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import msgspec

from ppdm_net.config.schema import POOLED, SERVER, Session
from ppdm_net.errors import InputError
from ppdm_net.files import MODEL_FILE, REPORT_FILE, RESULT_FILES, stage_directory, write_file, write_json
from ppdm_net.launch.child_process import ChildProcess, start_fork_server
from ppdm_net.launch.local import create_local_process
from ppdm_net.launch.supervisor import supervise_processes
from ppdm_net.net.address import EMBEDDED_BROKER, MANAGED_BROKERS, MOSQUITTO_BROKER, BrokerAddress
from ppdm_net.net.link_profile import parse_role_links
from ppdm_net.runtime.consent import ALL_SETTINGS, check_consent
from ppdm_net.runtime.jobs import Job, Progress, ProgressHandler
from ppdm_net.runtime.plan import resolve_plan
from ppdm_net.runtime.report import LaunchSummary, Report, build_report
lazy from ppdm_net.launch.docker import prepare_containers
lazy from ppdm_net.launch.ssh import create_ssh_processes

type Backend = Literal["local", "docker", "ssh"]


class LaunchOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How a session runs. The encoded keys and their order are part of the digest by which a sweep is resumed."""

    backend: Backend = msgspec.field(default="local", name="on")
    broker: str | None = None
    links: Sequence[str] = ()
    is_pooled: bool = msgspec.field(default=False, name="pooled")
    records_transcripts: bool = msgspec.field(default=False, name="record")
    is_public_data: bool = msgspec.field(default=False, name="public_data")


@dataclass(frozen=True)
class SessionResult:
    report: Report
    predictions: dict[str, bytes]  # In Arrow IPC format, by party, if they were requested.


def assign_stored_models(session: Session, run_directory: Path) -> Session:
    """Return the session that classifies with the models of an earlier run, and trains nothing."""
    keys = {name: {"model": str(run_directory.absolute() / name / MODEL_FILE)} for name in session.party_names}
    return copy.replace(session.replace_role_keys(keys), evaluation=None)


def _validate_options(options: LaunchOptions) -> None:
    if options.backend not in get_args(Backend.__value__):
        raise InputError(f'A session runs on "local", "docker" or "ssh", not on "{options.backend}".')
    simulation_options = {"--record": options.records_transcripts, "--link": bool(options.links)}
    for name, is_set in {"--pooled": options.is_pooled, **simulation_options}.items():
        if is_set and options.backend != "local":
            raise InputError(f"{name} is for simulation on this machine, not for --on {options.backend}.")
    for name, is_set in {**simulation_options, "--broker": bool(options.broker)}.items():
        if is_set and options.is_pooled:
            raise InputError(f"--pooled sends no message, so {name} does not apply.")
    if options.backend == "docker" and options.broker not in (None, MOSQUITTO_BROKER):
        raise InputError("--on docker runs its own Mosquitto, so --broker does not apply.")


def run_session(
    session: Session,
    session_directory: Path,
    output_directory: Path,
    options: LaunchOptions,
    *,
    on_progress: ProgressHandler = lambda progress: None,
    cancelled: threading.Event | None = None,
    returns_predictions: bool = False,
    allowed_settings: Sequence[str] = (),
    is_dry_run: bool = False,
    fork_server: ChildProcess | None = None,
) -> SessionResult:
    """A dry run stops after the alignment, and writes nothing to `output_directory`.

    `fork_server` is from `start_fork_server` with the same options, if the caller has started it in advance.
    """
    start_time = time.monotonic()
    plan = resolve_plan(session)
    _validate_options(options)
    if options.backend == "ssh":
        check_consent(plan, [ALL_SETTINGS] if options.is_public_data else allowed_settings)
    summary = LaunchSummary(
        options.backend, parse_role_links(session.roles, options.links), options.records_transcripts
    )
    broker = options.broker or session.broker or EMBEDDED_BROKER
    if broker not in MANAGED_BROKERS:
        BrokerAddress.parse_url(broker)
    with ExitStack() as cleanup:
        fork_server = fork_server or cleanup.enter_context(
            start_fork_server(options.backend, broker, is_pooled=options.is_pooled)
        )
        if is_dry_run:
            output_directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        staging_path = cleanup.enter_context(stage_directory(output_directory, [REPORT_FILE, *session.roles]))
        job = Job(
            session=session,
            role=POOLED if options.is_pooled else SERVER,
            broker=broker,
            session_directory=str(session_directory),
            output_directory=str(staging_path),
            returns_predictions=returns_predictions,
            records_transcript=options.records_transcripts,
            is_dry_run=is_dry_run,
        )
        match options.backend:
            case "local":
                assert fork_server is not None
                specs = [create_local_process(job, summary.links, fork_server)]
            case "docker":
                on_progress(Progress(SERVER, "starting containers"))
                specs = cleanup.enter_context(prepare_containers(job))
            case "ssh":
                remote_directory = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
                summary = copy.replace(summary, remote_output_directory=remote_directory)
                specs = create_ssh_processes(job, remote_directory)
        results = supervise_processes(specs, session, on_progress, cancelled or threading.Event())
        for role, result in results.items():
            for name in RESULT_FILES:  # A name that a host chose is never used as a path.
                if name in result.files:
                    write_file(staging_path / role / name, result.files[name])
        records = {role: result.record for role, result in results.items()}
        report = build_report(plan, records, time.monotonic() - start_time, summary)
        write_json(staging_path / REPORT_FILE, report)
    return SessionResult(report, {**result.predictions for result in results.values()})
