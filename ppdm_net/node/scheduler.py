"""A node's decisions on its studies: admission, starting and stopping attempts, and the limits on their processes."""

import copy
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from ppdm_net.config.policy import Policy
from ppdm_net.config.schema import SERVER
from ppdm_net.errors import DataError, InputError, PpdmError
from ppdm_net.net.metrics import Phase
from ppdm_net.node.authorization import check_age, check_budget, check_study, get_selection_key, is_bounded_by_budget
from ppdm_net.node.messages import (
    MAX_STUDY_BYTES,
    RESULT_CHUNK_BYTES,
    UNKNOWN_STUDY,
    ResultChunk,
    ResultRequest,
    StartRequest,
    StopRequest,
    StudyState,
    StudyStatus,
    Submission,
)
from ppdm_net.node.processes import ChildProcess
from ppdm_net.node.site import Site
from ppdm_net.node.store import Store, StoredStudy
from ppdm_net.node.study import Study, select_parties
from ppdm_net.node.worker import RESULT_BUNDLE_FILE, Attempt, AttemptProgress, get_study_directory, run_attempt

_MAX_PENDING_REQUESTS = 100  # Of one analyst.
_MAX_ATTEMPTS = 5
_OPEN_STATES = (StudyState.PENDING, StudyState.APPROVED, StudyState.RUNNING)


@dataclass
class _RunningAttempt:
    process: ChildProcess[AttemptProgress]
    policy: Policy
    timeout: float
    last_request_time: float

    @property
    def progress(self) -> AttemptProgress:
        return self.process.last_event or AttemptProgress("", 0)


def _create_refusal(error: PpdmError) -> StudyStatus:
    message = error.redacted_message if isinstance(error, DataError) else str(error)
    return StudyStatus(StudyState.REFUSED, message[0].upper() + message[1:2000], exit_status=InputError.exit_status)


def _create_interruption(message: str, *, is_retryable: bool = True) -> StudyStatus:
    return StudyStatus(StudyState.FAILED, message, is_retryable=is_retryable)


class Scheduler:
    def __init__(self, site: Site, report_event: Callable[[str], object]) -> None:
        self._site = site
        self._report_event = report_event
        self._attempts: dict[str, _RunningAttempt] = {}

    def fail_interrupted_studies(self) -> None:
        """No study continues after a restart. Only its analyst's live request can start another attempt."""
        self.stop_processes()
        with self._site.open_store() as store:
            for stored in store.list_studies(StudyState.RUNNING):
                store.change_status(stored, _create_interruption("The node was stopped."))

    def stop_processes(self) -> None:
        while self._attempts:
            self._attempts.popitem()[1].process.stop_process()

    def _find_study(self, store: Store, analyst: str, study_id: str) -> StoredStudy | None:
        stored = store.find_study(study_id)
        return stored if stored and stored.submission.analyst == analyst else None

    def _authorize_study(self, store: Store, stored: StoredStudy, study: Study, policy: Policy) -> None:
        check_age(stored.submission)
        unknown_names = set(study.session.party_names) - set(self._site.load_federation().party_names)
        if unknown_names:
            raise InputError(f"This site's federation file has no party {min(unknown_names)}.")
        check_study(policy, stored.submission.analyst, study, self._site.name)
        if self._site.name != SERVER and not store.log.has_charged_study(stored.study_id):
            check_budget(policy, study.session, store.log.get_spent_epsilon())

    def _decide_submission(self, store: Store, stored: StoredStudy, study: Study) -> tuple[StudyStatus, str | None]:
        policy = self._site.load_policy()
        self._authorize_study(store, stored, study, policy)
        selection_key = (
            None if is_bounded_by_budget(policy, study.session) else get_selection_key(study, self._site.name)
        )
        is_new_selection = selection_key and not store.is_selection_approved(selection_key)
        if policy.approval == "auto" and not is_new_selection:
            return StudyStatus(StudyState.APPROVED, "The policy approves it."), selection_key
        pending_studies = store.list_studies(StudyState.PENDING)
        if (
            sum(other.submission.analyst == stored.submission.analyst for other in pending_studies)
            >= _MAX_PENDING_REQUESTS
        ):
            raise InputError(f"This analyst already has {_MAX_PENDING_REQUESTS} pending requests.")
        reason = "Its `where` or `missing` is new here, so it" if is_new_selection else "It"
        return StudyStatus(StudyState.PENDING, f"{reason} needs the operator's approval."), selection_key

    def submit_study(self, analyst: str, submission: Submission) -> StudyStatus:
        if submission.analyst != analyst:
            raise ValueError("its study is another analyst's")
        with self._site.open_store() as store:
            if stored := store.find_study(submission.study_id):
                return stored.status
            stored = StoredStudy(submission, StudyStatus(StudyState.PENDING))
            store.log.append_entry(stored.study_id, analyst, "submitted", submission.text[:MAX_STUDY_BYTES])
            try:
                study = stored.parse_study()
                stored = copy.replace(stored, summary=f"{study.session.task} on {study.dataset}")
                status, selection_key = self._decide_submission(store, stored, study)
            except InputError as error:
                return store.change_status(copy.replace(stored, local_error=str(error)), _create_refusal(error))
            return store.change_status(copy.replace(stored, selection_key=selection_key), status)

    def get_status(self, analyst: str, study_id: str) -> StudyStatus:
        self.supervise_attempts()
        with self._site.open_store() as store:
            stored = self._find_study(store, analyst, study_id)
        if not stored:
            return UNKNOWN_STUDY
        if stored.status.state is StudyState.RUNNING and (attempt := self._attempts.get(study_id)):
            attempt.last_request_time = time.monotonic()
            return copy.replace(stored.status, message=attempt.progress.phase)
        return stored.status

    def _admit_attempt(self, store: Store, stored: StoredStudy, request: StartRequest) -> Attempt | None:
        """Return None while the site is busy."""
        policy = self._site.load_policy()
        if stored.status.has_opened_total or request.attempt > _MAX_ATTEMPTS:
            raise InputError("An earlier attempt has opened a total, or there were too many.")
        study = stored.parse_study()
        study = study._replace(session=select_parties(study.session, request.party_names))
        self._authorize_study(store, stored, study, policy)
        if len(self._attempts) >= policy.max_studies or stored.study_id in self._attempts:
            return None
        status = StudyStatus(StudyState.RUNNING, f"With {', '.join(request.party_names)}.", request.attempt)
        store.change_status(stored, status)
        site = self._site
        return Attempt(
            stored.study_id, request.attempt, study, site.load_federation(), policy, site.policy_path, site.location
        )

    def start_attempt(self, analyst: str, request: StartRequest) -> StudyStatus:
        attempt = None
        with self._site.open_store() as store:
            stored = self._find_study(store, analyst, request.study_id)
            can_start = stored and (stored.status.state is StudyState.APPROVED or stored.status.is_retryable)
            if stored and can_start and request.attempt > stored.status.attempt:
                try:
                    attempt = self._admit_attempt(store, stored, request)
                except InputError as error:
                    store.change_status(stored, _create_refusal(error))
        if attempt:
            process: ChildProcess[AttemptProgress] = ChildProcess(partial(run_attempt, attempt))
            self._attempts[attempt.study_id] = _RunningAttempt(
                process, attempt.policy, attempt.study.session.timeout, time.monotonic()
            )
        return self.get_status(analyst, request.study_id)

    def stop_study(self, analyst: str, request: StopRequest) -> StudyStatus:
        with self._site.open_store() as store:
            stored = self._find_study(store, analyst, request.study_id)
        if not stored:
            return UNKNOWN_STUDY
        if request.is_final:
            self._end_attempt(
                request.study_id, StudyStatus(StudyState.CANCELLED, "The analyst cancelled it."), _OPEN_STATES
            )
        else:
            self._end_attempt(
                request.study_id,
                copy.replace(_create_interruption("The analyst stopped this attempt."), is_relayed=True),
            )
        return self.get_status(analyst, request.study_id)

    def _end_attempt(
        self, study_id: str, status: StudyStatus, states: Collection[StudyState] = (StudyState.RUNNING,)
    ) -> None:
        """Apply `status` if the study is in one of `states`."""
        if attempt := self._attempts.pop(study_id, None):
            attempt.process.poll_events()
            attempt.process.stop_process()
        with self._site.open_store() as store:
            stored = store.find_study(study_id)
            if stored and stored.status.state in states:
                store.change_status(stored, status, bytes_sent=attempt.progress.sent_bytes if attempt else None)
            elif stored:
                status = stored.status
        if attempt:
            self._report_event(f"{study_id}: {status.state}. {status.message}")

    def supervise_attempts(self) -> None:
        now = time.monotonic()
        for study_id, attempt in list(self._attempts.items()):
            process, policy = attempt.process, attempt.policy
            if not process.poll_events():
                self._end_attempt(study_id, _create_interruption("The study's process died."))
            elif now - process.start_time > policy.max_seconds:
                message = f"The study exceeded the policy's `max_seconds` ({policy.max_seconds:g})."
                self._end_attempt(study_id, _create_interruption(message, is_retryable=False))
            elif process.get_memory_bytes() > policy.max_memory_mb * 10**6:
                message = f"The study exceeded the policy's `max_memory_mb` ({policy.max_memory_mb:,})."
                self._end_attempt(study_id, _create_interruption(message, is_retryable=False))
            elif attempt.progress.phase == Phase.HANDSHAKE and now - attempt.last_request_time > attempt.timeout:
                self._end_attempt(study_id, _create_interruption("The analyst fell silent before the study began."))

    def read_result(self, analyst: str, request: ResultRequest) -> ResultChunk | StudyStatus:
        status = self.get_status(analyst, request.study_id)
        if status.state is not StudyState.FINISHED:
            return status
        path = get_study_directory(self._site.policy_path, request.study_id) / RESULT_BUNDLE_FILE
        with path.open("rb") as file:
            file.seek(max(0, request.offset))
            return ResultChunk(path.stat().st_size, file.read(RESULT_CHUNK_BYTES))
