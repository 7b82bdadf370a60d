"""An analyst's side of one study: collecting approvals, starting attempts, and fetching the result.

The nodes keep no schedule of their own. They act on these requests, and check each against their policies.
"""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from compression import zstd

import msgspec

from ppdm_net.config.schema import SERVER
from ppdm_net.errors import PpdmError, SessionError, create_error
from ppdm_net.node.client import NodeClient
from ppdm_net.node.messages import (
    Request,
    ResultChunk,
    ResultRequest,
    StartRequest,
    StatusRequest,
    StopRequest,
    StudyResult,
    StudyState,
    StudyStatus,
    Submission,
)
from ppdm_net.node.study import parse_study

_MIN_POLL_INTERVAL, _MAX_POLL_INTERVAL = 0.01, 1.0
_MAX_ATTEMPTS = 3
_ROOT_CAUSE_TIMEOUT = 2.0  # For the other roles to fail by themselves, one of them with the cause.
_CANCEL_TIMEOUT = 2.0
_ENDED_STATES = (StudyState.FAILED, StudyState.REFUSED, StudyState.CANCELLED)


class StudyCoordinator:
    def __init__(self, client: NodeClient, text: str, on_progress: Callable[[str, str], object]) -> None:
        self._client = client
        self._on_progress = on_progress
        self.session = parse_study(text, client.federation.party_names).session
        self._submission = Submission(client.name, text, self.session.party_names, time.time(), secrets.token_bytes(16))
        self.study_id = self._submission.study_id
        self._statuses: dict[str, StudyStatus] = {}
        self._response_times = dict.fromkeys(self.session.roles, time.monotonic())
        self._last_change_time = time.monotonic()
        self.party_names = self.session.party_names  # Those that still take part.
        self.absences: list[str] = []  # Why each other party does not.

    @property
    def _roles(self) -> list[str]:
        return [SERVER, *self.party_names]

    def _find_roles(self, *states: StudyState) -> list[str]:
        return [role for role in self._roles if role in self._statuses and self._statuses[role].state in states]

    def _find_silent_roles(self) -> list[str]:
        return [role for role in self._roles if time.monotonic() - self._response_times[role] > self.session.timeout]

    async def _poll_role(self, role: str, request: Request) -> None:
        status = await self._client.call_node(role, request)
        if isinstance(status, StudyStatus):
            self._response_times[role] = time.monotonic()
            if status != self._statuses.get(role):
                self._statuses[role] = status
                self._last_change_time = time.monotonic()
                is_running = status.state is StudyState.RUNNING
                self._on_progress(role, status.message or status.state if is_running else status.state)

    async def _poll_roles(self, requests: Mapping[str, Request] = frozendict()) -> None:
        """Ask more slowly the longer nothing has changed."""
        if not requests:
            await asyncio.sleep(
                min(_MIN_POLL_INTERVAL + (time.monotonic() - self._last_change_time) / 10, _MAX_POLL_INTERVAL)
            )
        status_request = StatusRequest(self.study_id)
        await asyncio.gather(
            *(
                self._poll_role(
                    role, requests.get(role, status_request if role in self._statuses else self._submission)
                )
                for role in self._roles
            )
        )

    def _describe_failure(self, role: str) -> str:
        status = self._statuses.get(role)
        if status and status.state in _ENDED_STATES and not (status.is_relayed and role in self._find_silent_roles()):
            return (
                f"{role} refused the study: {status.message}"
                if status.state is StudyState.REFUSED
                else f"{role}: {status.message}"
            )
        if role in self._find_silent_roles():
            return (
                self._client.transport.connection_error or f"{role} did not respond within {self.session.timeout:g} s."
            )
        return f"{role} has not approved the study in time."

    def _create_error(self, roles: Sequence[str], *notes: str) -> PpdmError:
        exit_status = max(
            (self._statuses[role].exit_status for role in roles if role in self._find_roles(*_ENDED_STATES)), default=1
        )
        return create_error(
            exit_status, "\n".join(dict.fromkeys([*self.absences, *map(self._describe_failure, roles), *notes]))
        )

    def _can_continue_without(self, roles: Sequence[str]) -> bool:
        has_enough_parties = len(self.party_names) - len(roles) >= self.session.min_party_count
        return has_enough_parties and SERVER not in roles and not self._find_roles(StudyState.CANCELLED)

    def _remove_parties(self, roles: Sequence[str]) -> None:
        if not self._can_continue_without(roles):
            raise self._create_error(roles or self._find_roles(StudyState.CANCELLED))
        self.absences += map(self._describe_failure, roles)
        self.party_names = [name for name in self.party_names if name not in roles]

    async def _wait_for_approvals(self, approval_timeout: float | None) -> None:
        """A silent node has until every other operator has decided."""
        deadline = time.monotonic() + (approval_timeout or math.inf)
        await self._poll_roles({SERVER: self._submission})
        while True:
            self._remove_parties(self._find_roles(*_ENDED_STATES))
            waiting_roles = [role for role in self._roles if role not in self._find_roles(StudyState.APPROVED)]
            if set(waiting_roles) <= set(self._find_silent_roles()) or time.monotonic() > deadline:
                self._remove_parties(waiting_roles)
                return
            await self._poll_roles()

    def _find_failed_roles(self, number: int) -> list[str]:
        """A role that is busy still has the status of the previous attempt."""
        ended_roles = self._find_roles(*_ENDED_STATES)
        return [
            role
            for role in ended_roles
            if self._statuses[role].attempt == number or not self._statuses[role].is_retryable
        ]

    async def _run_attempt(self, number: int) -> bool:
        """Return whether a party has finished, which means that every role has its results.

        The roles start in one order, so that two studies cannot each hold a slot for which the other waits.
        """
        start_request = StartRequest(self.study_id, number, self.party_names)
        has_started_a_role = True
        while not (self._find_failed_roles(number) or self._find_silent_roles()):
            if len(self._find_roles(StudyState.FINISHED)) == len(self._roles):
                return True
            next_role = next((role for role in self._roles if self._statuses[role].attempt < number), None)
            if next_role and has_started_a_role:
                await self._poll_role(next_role, start_request)
                has_started_a_role = self._statuses[next_role].attempt == number
            else:
                await self._poll_roles()
                has_started_a_role = True
        is_refused = self._find_roles(StudyState.REFUSED, StudyState.CANCELLED) or self._find_silent_roles()
        deadline = time.monotonic() + (0 if is_refused else _ROOT_CAUSE_TIMEOUT)
        while self._find_roles(StudyState.RUNNING) and time.monotonic() < deadline:
            await self._poll_roles()
        while set(self._find_roles(StudyState.RUNNING)) - set(self._find_silent_roles()):
            await self._poll_roles(dict.fromkeys(self._roles, StopRequest(self.study_id, is_final=False)))
        return bool(set(self._find_roles(StudyState.FINISHED)) - {SERVER})

    def _prepare_retry(self, number: int) -> None:
        failed_roles = self._find_failed_roles(number)
        lost_roles = list(dict.fromkeys([*self._find_silent_roles(), *self._find_roles(StudyState.REFUSED)]))
        causes = (
            lost_roles or [role for role in failed_roles if not self._statuses[role].is_relayed] or failed_roles[:1]
        )
        if any(not self._statuses[role].is_retryable for role in failed_roles if role not in lost_roles):
            raise self._create_error(causes)
        if any(self._statuses[role].has_opened_total for role in self._roles):
            raise self._create_error(causes, "A total may have been opened, so the study cannot start again.")
        if number == _MAX_ATTEMPTS:
            raise self._create_error(causes)
        self._remove_parties(lost_roles)

    async def _fetch_result(self, role: str) -> StudyResult | None:
        data = bytearray()
        while True:
            chunk = await self._client.wait_for_response(
                role, ResultRequest(self.study_id, len(data)), self.session.timeout
            )
            if not isinstance(chunk, ResultChunk) or not chunk.data:
                return None
            data += chunk.data
            if len(data) >= chunk.total_size:
                return msgspec.msgpack.decode(zstd.decompress(data), type=StudyResult)

    async def run_study(self, approval_timeout: float | None) -> dict[str, StudyResult]:
        """Return the result of each role that has one. On any failure or interruption, cancel the study."""
        try:
            await self._wait_for_approvals(approval_timeout)
            for number in itertools.count(1):
                if await self._run_attempt(number):
                    break
                self._prepare_retry(number)
            roles = self._find_roles(StudyState.FINISHED)
            fetched = zip(roles, await asyncio.gather(*map(self._fetch_result, roles)), strict=True)
            results = {role: result for role, result in fetched if result}
            if not results.keys() - {SERVER}:
                raise SessionError(
                    f"The study has finished, but no site returned its result within {self.session.timeout:g} s."
                )
            return results
        finally:
            roles = [role for role in self.session.roles if role not in self._find_roles(StudyState.FINISHED)]
            request = StopRequest(self.study_id, is_final=True)
            await asyncio.gather(
                *(
                    self._client.wait_for_response(role, request, _CANCEL_TIMEOUT * (role in self._statuses))
                    for role in roles
                )
            )
