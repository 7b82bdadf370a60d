"""One attempt of a study at one node. It runs in a process of its own, on the workflow of a single session."""

import copy
import hashlib
import os
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from ppdm_net.config.federation import Federation
from ppdm_net.config.locations import get_absolute_location
from ppdm_net.config.policy import Policy
from ppdm_net.config.schema import SERVER, FileFormat, Session
from ppdm_net.data.column_filter import ColumnFilter
from ppdm_net.errors import DataError, SessionError, create_error
from ppdm_net.files import COMMON_RESULT_FILES, MODEL_FILE, RECORD_FILE, write_file
from ppdm_net.net.metrics import Phase
from ppdm_net.net.mqtt import MqttTransport
from ppdm_net.node.authorization import check_budget, get_column_filter, is_bounded_by_budget
from ppdm_net.node.datasets import check_required_columns, read_offered_columns
from ppdm_net.node.differencing import compute_cohort, record_disclosure
from ppdm_net.node.messages import StudyResult, StudyState, StudyStatus
from ppdm_net.node.store import Store, StoredStudy, get_state_directory, open_store
from ppdm_net.node.study import Study
from ppdm_net.runtime.credentials import CredentialLocation
from ppdm_net.runtime.jobs import Finished, Job, Progress
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.process import capture_failure, run_interruptibly
from ppdm_net.runtime.records import InputSummary
from ppdm_net.runtime.roles import create_transport, run_job

RESULT_BUNDLE_FILE = "result.zst"
_PHASES_BEFORE_TOTALS = (Phase.READING, Phase.HANDSHAKE, Phase.SCHEMA, Phase.MATCHING)


class AttemptProgress(NamedTuple):
    phase: str
    sent_bytes: int  # Before that phase.


@dataclass(frozen=True)
class Attempt:
    study_id: str
    number: int
    study: Study  # With this attempt's parties.
    federation: Federation
    policy: Policy
    policy_path: Path
    location: CredentialLocation

    @property
    def directory(self) -> Path:
        return get_study_directory(self.policy_path, self.study_id)

    def create_job(self) -> Job:
        name, session = self.location.role, self.study.session
        keys = {role: {"public_key": self.federation.roles[role].public_key} for role in session.roles}
        session = copy.replace(session.replace_role_keys(keys), name=f"{self.study_id}-{self.number}")
        column_filter = ColumnFilter()
        if name != SERVER:
            dataset = self.policy.dataset[self.study.dataset]
            reading_keys = {key: getattr(dataset, key) for key in FileFormat.__struct_fields__}
            location = get_absolute_location(dataset.data, self.policy_path.parent)
            session = session.replace_role_keys({name: reading_keys | {"data": location}})
            column_filter = get_column_filter(dataset)
        return Job(
            session=session,
            role=name,
            broker=self.location.broker,
            session_directory=self.location.directory,
            credential_paths=self.location.paths,
            output_directory=str(self.directory / f"attempt-{self.number}"),
            returned_files=COMMON_RESULT_FILES,
            handshake_timeout=self.policy.max_seconds,  # The analyst notices an absent role sooner.
            is_launcher_remote=True,
            column_filter=column_filter,
        )


def get_study_directory(policy_path: Path, study_id: str) -> Path:
    return get_state_directory(policy_path) / "studies" / study_id


def _create_result(session: Session, finished: Finished) -> StudyResult:
    """Omit the site's own figures, and a shard, which not all parties may read."""
    record = msgspec.structs.replace(
        finished.record,
        **dict.fromkeys(InputSummary.__struct_fields__),
        warnings=[warning for warning in finished.record.warnings or () if not warning.startswith(f"{finished.role} ")],
    )
    if session.is_vertical:
        record = copy.replace(record, warnings=[], model_size=record.model_size if session.reveal else None)
    is_whole = not session.is_vertical or session.reveal
    return StudyResult(
        record, {name: data for name, data in finished.files.items() if is_whole and name != RECORD_FILE}
    )


class _Worker:
    def __init__(self, attempt: Attempt, report_progress: Callable[[AttemptProgress], object]) -> None:
        self._attempt = attempt
        self._report_progress = report_progress
        self._job = attempt.create_job()
        self._transport: MqttTransport | None = None
        self._has_opened_total = False
        self._is_refused = False

    @contextmanager
    def _open_study(self) -> Iterator[tuple[Store, StoredStudy]]:
        with open_store(get_state_directory(self._attempt.policy_path)) as store:
            stored = store.find_study(self._attempt.study_id)
            if not stored or (stored.status.state, stored.status.attempt) != (StudyState.RUNNING, self._attempt.number):
                os._exit(0)  # It was stopped, and the service has logged that.
            yield store, stored

    @property
    def _sent_bytes(self) -> int:
        return self._transport.sent_bytes if self._transport else 0

    def _admit_study(self) -> None:
        """Make the checks that need the file, and charge the budget. All that is durable before anything is sent."""
        attempt, session = self._attempt, self._job.session
        files = PartyFiles.from_job(self._job)
        offered_names = read_offered_columns(
            attempt.policy.dataset[attempt.study.dataset], attempt.policy_path, files.read_options
        )
        cohort = None if is_bounded_by_budget(attempt.policy, session) else compute_cohort(files)
        with self._open_study() as (store, stored):
            self._is_refused = True
            check_required_columns(offered_names, session, self._job.role)
            if cohort:
                record_disclosure(store, attempt.study_id, attempt.study, cohort, attempt.policy.min_count)
            if session.is_differentially_private and not store.log.has_charged_study(attempt.study_id):
                check_budget(attempt.policy, session, store.log.get_spent_epsilon())
                store.log.append_entry(
                    attempt.study_id, stored.submission.analyst, "charged", epsilon=session.privacy.epsilon
                )
            self._is_refused = False

    def _handle_progress(self, progress: Progress) -> None:
        """The mark is durable before the phase sends anything."""
        if not self._has_opened_total and not progress.phase.startswith(_PHASES_BEFORE_TOTALS):
            with self._open_study() as (store, stored):
                store.save_study(copy.replace(stored, status=copy.replace(stored.status, has_opened_total=True)))
            self._has_opened_total = True
        self._report_progress(AttemptProgress(progress.phase, self._sent_bytes))

    async def _run_job(self) -> Finished:
        job = self._job
        try:
            if job.role != SERVER:
                self._admit_study()
            self._transport = create_transport(job)
            return await run_job(job, self._handle_progress, self._transport)
        except DataError as error:
            with self._open_study() as (store, stored):
                store.save_study(copy.replace(stored, local_error=str(error)))
            message = f"{error.redacted_message} `ppdm requests show` has the details at that site."
            raise create_error(error.exit_status, message, is_relayed=error.is_relayed) from None

    def run_attempt(self) -> None:
        outcome = run_interruptibly(capture_failure(self._job.role, self._run_job()))
        digest = None
        if isinstance(outcome, Finished):
            result = _create_result(self._job.session, outcome)
            write_file(self._attempt.directory / RESULT_BUNDLE_FILE, zstd.compress(msgspec.msgpack.encode(result)))
            digest = hashlib.sha256(result.files.get(MODEL_FILE) or msgspec.json.encode(result.record)).hexdigest()
            status = StudyStatus(StudyState.FINISHED)
        else:
            state = StudyState.REFUSED if self._is_refused else StudyState.FAILED
            is_retryable = outcome.exit_status == SessionError.exit_status
            status = StudyStatus(state, outcome.message, 0, outcome.exit_status, outcome.is_relayed, is_retryable)
        with self._open_study() as (store, stored):
            store.change_status(stored, status, bytes_sent=self._sent_bytes, result_digest=digest)


def run_attempt(attempt: Attempt, report_progress: Callable[[AttemptProgress], object]) -> None:
    _Worker(attempt, report_progress).run_attempt()
