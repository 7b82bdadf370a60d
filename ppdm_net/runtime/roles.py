"""The entry points of a party, of the server and of a pooled run: from a job to its result files."""

import asyncio
import copy
import sys
import tempfile
import time
from collections.abc import Awaitable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

import msgspec
import polars as pl

from ppdm_net import __version__
from ppdm_net.config.problems import ProblemError, has_errors
from ppdm_net.config.schema import POOLED, SERVER, Session
from ppdm_net.data.read_progress import observe_reads
from ppdm_net.errors import PpdmError, create_error
from ppdm_net.files import StagingDirectory, open_private_file
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.net.endpoint import Connection, Endpoint
from ppdm_net.net.handshake.base import HandshakeConfig
from ppdm_net.net.handshake.party import PartyHandshake
from ppdm_net.net.handshake.server import ServerHandshake
from ppdm_net.net.metrics import Phase, TrafficMeter
from ppdm_net.net.mqtt import MqttTransport
from ppdm_net.net.topics import get_topic_root
from ppdm_net.net.transcript import BROKER_TRANSCRIPT_FILE, TRANSCRIPT_FILE, TranscriptEntry, TranscriptWriter
from ppdm_net.net.transport import Transport
from ppdm_net.runtime import credentials
from ppdm_net.runtime.agreement import announce_parameters, confirm_parameters
from ppdm_net.runtime.checkpoint import add_site_problems
from ppdm_net.runtime.commit import ResultStore
from ppdm_net.runtime.horizontal import HorizontalPartySteps, HorizontalServerSteps
from ppdm_net.runtime.jobs import Finished, Job, Progress, ProgressHandler
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.plan import resolve_plan
from ppdm_net.runtime.pooled import PooledSteps
from ppdm_net.runtime.records import RECORD_FORMAT, PartyRecord, RoleRecord
from ppdm_net.runtime.report import LaunchSummary, Report, build_report
from ppdm_net.runtime.results import PartyResult
from ppdm_net.runtime.vertical import VerticalPartySteps, VerticalServerSteps
from ppdm_net.runtime.workflow import PartySteps, ServerSteps, run_workflow
lazy from ppdm_net.runtime.private_steps import PrivatePartySteps, PrivatePooledSteps, PrivateServerSteps

if sys.platform != "win32":
    import resource

_BRIEF_HANDSHAKE_TIMEOUT = 5.0  # Seconds that a party with errors waits to compare schemas, unless it is a dry run.


def _get_steps_types(session: Session) -> tuple[type[PartySteps], type[ServerSteps]]:
    if session.is_differentially_private:
        return PrivatePartySteps, PrivateServerSteps
    if session.is_vertical:
        return VerticalPartySteps, VerticalServerSteps
    return HorizontalPartySteps, HorizontalServerSteps


def create_transport(job: Job) -> MqttTransport:
    broker = credentials.load_broker_address(credentials.CredentialLocation.from_job(job))
    return MqttTransport(broker, get_topic_root(job.session), job.role, job.session.timeout)


async def run_job(job: Job, on_progress: ProgressHandler, transport: Transport | None = None) -> Finished:
    """Run one role. Without `transport`, connect to the job's broker."""
    if job.role == POOLED:
        return await _PooledRole(job, on_progress).run()
    with ExitStack() as cleanup:
        return await _NetworkRole(job, on_progress, transport, cleanup).run()


def _get_peak_memory() -> int | None:
    if sys.platform == "win32":
        return None
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class _Role:
    def __init__(self, job: Job, on_progress: ProgressHandler) -> None:
        self._job = job
        self._start_time = time.monotonic()
        self._plan = resolve_plan(job.session)
        self._meter = TrafficMeter(lambda phase: on_progress(Progress(job.role, phase)))
        self._session_directory = Path(job.session_directory)
        self._party_names = job.session.party_names
        self._party_record = PartyRecord()
        self._results: dict[str, PartyResult] = {}

    def _observe_reads(self) -> AbstractContextManager[object]:
        """Only the site's own operator may learn its number of rows."""
        return observe_reads(None if self._job.is_launcher_remote else partial(self._meter.start_phase, Phase.READING))

    def _add_dry_run_note(self, result: PartyResult) -> None:
        if self._job.is_dry_run and self._job.session.is_differentially_private:
            result.warnings.append(
                "With `privacy.epsilon`, a dry run compares only the columns' names, not their values."
            )

    def _create_record(self, sent_bytes: int, received_bytes: int) -> RoleRecord:
        return RoleRecord(
            **msgspec.structs.asdict(self._party_record),
            format=RECORD_FORMAT,
            version=__version__,
            role=self._job.role,
            seconds=time.monotonic() - self._start_time,
            peak_memory=_get_peak_memory(),
            party_names=self._party_names,
            phases=self._meter.get_snapshot(sent_bytes, received_bytes),
            timeline=self._meter.timeline,
        )

    def _serialize_predictions(self) -> dict[str, bytes]:
        return {
            name: pl.concat(result.predictions).write_ipc(None).getvalue()
            for name, result in self._results.items()
            if self._job.returns_predictions and result.predictions is not None
        }


class _PooledRole(_Role):
    async def run(self) -> Finished:
        self._meter.start_phase(Phase.READING)
        steps_type = PrivatePooledSteps if self._job.session.is_differentially_private else PooledSteps
        with self._observe_reads():
            steps = steps_type(self._plan, self._session_directory)
        await run_workflow(steps, self._job.session, self._meter, is_dry_run=self._job.is_dry_run)
        self._results = steps.results
        self._add_dry_run_note(next(iter(steps.results.values())))
        party_records = {
            name: result.create_record(name)
            if self._job.is_dry_run
            else result.write_files(Path(self._job.output_directory or "", name), steps.model, steps.evaluation)
            for name, result in steps.results.items()
        }
        record = copy.replace(self._create_record(0, 0), pooled_parties=party_records)
        return Finished(POOLED, record, predictions=self._serialize_predictions())


class _NetworkRole(_Role):
    def __init__(self, job: Job, on_progress: ProgressHandler, transport: Transport | None, cleanup: ExitStack) -> None:
        super().__init__(job, on_progress)
        session = job.session
        identity = credentials.load_identity(job)
        self._transport = transport or create_transport(job)
        requested_directory = None if job.is_dry_run else job.output_directory
        output_directory = Path(requested_directory or cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._party_steps: PartySteps | None = None
        staging = cleanup.enter_context(StagingDirectory(output_directory, [job.role]))
        self._store = ResultStore(
            job.role, staging, output_directory, self._create_report if job.writes_report else None
        )
        parameters = self._plan.get_public_parameters()
        timeout = job.handshake_timeout or session.timeout
        config = HandshakeConfig(session, parameters, job.role, identity, self._transport.publish, timeout)
        handshake = (ServerHandshake if job.role == SERVER else PartyHandshake)(config, time.monotonic())
        self._endpoint = Endpoint(job.role, handshake, self._transport, self._meter, session.timeout)
        self._transcript: TranscriptWriter | None = None
        if job.records_transcript:
            self._start_recording(cleanup)

    def _start_recording(self, cleanup: ExitStack) -> None:
        self._transcript, broker_transcript = (
            TranscriptWriter(cleanup.enter_context(open_private_file(self._store.directory / name)))
            for name in (TRANSCRIPT_FILE, BROKER_TRANSCRIPT_FILE)
        )
        self._endpoint.packet_observer = lambda sender, packet: broker_transcript.append_entry(
            TranscriptEntry(sender, self._meter.phase, "packet", packet)
        )

    def _create_report(self, record: RoleRecord) -> Report:
        return build_report(self._plan, {record.role: record}, record.seconds, LaunchSummary("deployment"))

    def _create_current_record(self) -> RoleRecord:
        return self._create_record(self._transport.published_bytes, self._transport.received_bytes)

    async def run(self) -> Finished:
        job = self._job
        try:
            await self._endpoint.run(self._run_server if job.role == SERVER else self._run_party)
        except PpdmError as error:
            if job.role != SERVER and not self._store.is_committed:
                problems = self._party_steps.get_pending_problems() if self._party_steps else []
                raise add_site_problems(error, problems, job.session, job.role) from None
            if not (self._store.is_committed and job.writes_report):
                raise
            message = (
                f"{error} This role's files are complete in {self._store.directory}, but other roles may lack theirs."
            )
            raise create_error(error.exit_status, message, is_relayed=error.is_relayed) from None
        record = self._create_current_record()
        self._store.update_record(record)
        paths = (self._store.directory / name for name in job.returned_files)
        files = {path.name: path.read_bytes() for path in paths if path.exists()}
        return Finished(job.role, record, files, self._serialize_predictions())

    async def _wait_for_connection(self, connection: Awaitable[Connection]) -> Connection:
        self._meter.start_phase(Phase.HANDSHAKE)
        with self._meter.measure_wait():
            handshake, channels = await connection
        for channel in channels:
            channel.transcript = self._transcript
        self._party_names = handshake.party_names
        return handshake, channels

    def _get_agreed_parameters(self) -> dict[str, object]:
        return self._plan.get_agreed_parameters() | {"--dry-run": self._job.is_dry_run}

    async def _run_party(self, connection: Awaitable[Connection]) -> None:
        session = self._job.session
        name = self._job.role
        self._meter.start_phase(Phase.READING)
        with self._observe_reads():
            steps = self._party_steps = _get_steps_types(session)[0](self._plan, PartyFiles.from_job(self._job))
        waits_briefly = has_errors(steps.get_pending_problems()) and not self._job.is_dry_run
        try:
            async with asyncio.timeout(_BRIEF_HANDSHAKE_TIMEOUT if waits_briefly else None):
                handshake, (server_channel,) = await self._wait_for_connection(asyncio.shield(connection))
        except TimeoutError:
            raise ProblemError(steps.get_pending_problems()) from None
        steps.party = PartyContext(session, name, self._meter, self._transcript, handshake, server_channel)
        await confirm_parameters(steps.party, self._get_agreed_parameters())
        await run_workflow(steps, session, self._meter, is_dry_run=self._job.is_dry_run)
        self._results = {name: steps.result}
        self._add_dry_run_note(steps.result)
        is_for_own_operator = not self._job.is_launcher_remote
        if self._job.is_dry_run:
            self._party_record = steps.result.create_record(name, is_for_own_operator=is_for_own_operator)
        else:
            self._party_record = steps.result.write_files(
                self._store.directory, steps.model, steps.evaluation, is_for_own_operator=is_for_own_operator
            )
        await self._store.commit_results(self._create_current_record(), steps.party.wait_at_barrier)

    async def _run_server(self, connection: Awaitable[Connection]) -> None:
        session = self._job.session
        handshake, channels = await self._wait_for_connection(connection)
        server = ServerContext(session, SERVER, self._meter, self._transcript, handshake, channels)
        await announce_parameters(server, self._get_agreed_parameters())
        await run_workflow(
            _get_steps_types(session)[1](self._plan, server), session, self._meter, is_dry_run=self._job.is_dry_run
        )
        await self._store.commit_results(self._create_current_record(), server.wait_at_barrier)
