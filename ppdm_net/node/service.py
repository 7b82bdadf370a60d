"""The long-running service. It only connects out, and answers the authenticated requests of analysts."""

import asyncio
import fcntl
import math
import os
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import get_args

from ppdm_net.config.schema import SERVER, Partition
from ppdm_net.crypto.identity import Identity
from ppdm_net.errors import InputError, PpdmError
from ppdm_net.launch.forking import preload_modules
from ppdm_net.net.transport import Transport
from ppdm_net.node.datasets import list_offered_columns
from ppdm_net.node.envelope import Envelope, EnvelopeCodec, create_control_transport, load_member_identity
from ppdm_net.node.messages import (
    DatasetList,
    DatasetRequest,
    Request,
    Response,
    ResultRequest,
    StartRequest,
    StatusRequest,
    StopRequest,
    Submission,
)
from ppdm_net.node.processes import ChildProcess
from ppdm_net.node.scheduler import Scheduler
from ppdm_net.node.site import Site
from ppdm_net.protocols.registry import get_supported_protocols
from ppdm_net.runtime.process import run_interruptibly
from ppdm_net.serialization import encode_message
from ppdm_net.tasks.registry import get_task_type, get_task_types

_SUPERVISION_INTERVAL = 0.1
_LOCK_TIMEOUT = 3.0  # The studies of a killed node hold its lock until they notice.
_MAX_ANALYST_PROCESSES = 1000  # Whose last counter is remembered. A request is idempotent anyway.
_REJECTION_LOG_INTERVAL = 10.0  # For each reason, so that a flood of packets cannot fill the disk.
_MAX_REQUEST_BYTES = 60_000
_LISTING_TIMEOUT = 20.0
_MAX_LISTING_BYTES = 55_000
_UNLOADED_MODULES = ("sql", "private_learner", "comparisons")  # With SciPy, the last would cost an idle node 30 MB.
_REQUEST_TYPES = get_args(Request.__value__)


def _shorten_listing(columns_by_dataset: dict[str, list[str]]) -> DatasetList:
    listing = DatasetList(columns_by_dataset)
    count = max(map(len, columns_by_dataset.values()), default=0)
    while count and len(encode_message(listing)) > _MAX_LISTING_BYTES:
        count //= 2
        listing = DatasetList(
            {name: columns[:count] + ["…"] * (len(columns) > count) for name, columns in columns_by_dataset.items()}
        )
    return listing


class NodeService:
    def __init__(
        self, site: Site, transport: Transport, identity: Identity, report_event: Callable[[str], object]
    ) -> None:
        self._site = site
        self._transport = transport
        self._report_event = report_event
        self._codec = EnvelopeCodec(site.name, identity)
        self._scheduler = Scheduler(site, report_event)
        self._counters: OrderedDict[bytes, int] = OrderedDict()  # By an analyst's ephemeral key.
        self._rejection_times: dict[str, float] = {}
        self._listing_task: asyncio.Task[None] | None = None
        self._listing_requests: dict[str, Envelope] = {}  # The latest of each analyst.

    def _log_rejection(self, sender: str, reason: str) -> None:
        if time.monotonic() - self._rejection_times.get(reason, -math.inf) > _REJECTION_LOG_INTERVAL:
            self._rejection_times[reason] = time.monotonic()
            with self._site.open_store() as store:
                store.log.append_entry("", sender[:48], "refused", f"A packet was dropped, because {reason}.")

    def _send_response(self, envelope: Envelope, response: Response | None) -> None:
        packet = self._codec.seal_message(envelope.sender, envelope.sender_key, envelope.counter, response)
        self._transport.publish(envelope.sender, packet)

    def _authenticate_packet(self, sender: str, packet: bytes) -> Envelope:
        analysts = {analyst.name: analyst.public_key for analyst in self._site.load_federation().analyst}
        if len(packet) > _MAX_REQUEST_BYTES:
            raise ValueError(f"it has over {_MAX_REQUEST_BYTES:,} bytes")
        if sender not in analysts:
            raise ValueError("its sender is no analyst of the federation")
        envelope = self._codec.verify_packet(sender, analysts[sender] or "", packet)
        if envelope.counter <= self._counters.get(envelope.sender_key, 0):
            raise ValueError("it is a replay")
        self._counters[envelope.sender_key] = envelope.counter
        self._counters.move_to_end(envelope.sender_key)
        if len(self._counters) > _MAX_ANALYST_PROCESSES:
            self._counters.popitem(last=False)
        return envelope

    def _answer_request(self, envelope: Envelope) -> None:
        analyst, scheduler = envelope.sender, self._scheduler
        request: Request = self._codec.open_envelope(envelope, *_REQUEST_TYPES)
        match request:
            case Submission():
                status = scheduler.submit_study(analyst, request)
                self._report_event(f"{request.study_id} from {analyst}: {status.state}. {status.message}")
                self._send_response(envelope, status)
            case StatusRequest():
                self._send_response(envelope, scheduler.get_status(analyst, request.study_id))
            case StartRequest():
                self._send_response(envelope, scheduler.start_attempt(analyst, request))
            case StopRequest():
                self._send_response(envelope, scheduler.stop_study(analyst, request))
            case ResultRequest():
                self._send_response(envelope, scheduler.read_result(analyst, request))
            case DatasetRequest():
                self._request_listing(envelope)

    def _request_listing(self, envelope: Envelope) -> None:
        try:
            policy = self._site.load_policy()
        except InputError:
            self._send_response(envelope, DatasetList({}))
            raise
        if envelope.sender not in policy.analysts:
            self._send_response(envelope, DatasetList({}))
            return
        self._listing_requests[envelope.sender] = envelope
        if not self._listing_task or self._listing_task.done():
            process: ChildProcess[dict[str, list[str]]] = ChildProcess(
                lambda send: send(list_offered_columns(policy, self._site.policy_path))
            )
            self._listing_task = asyncio.create_task(self._send_listings(process))

    async def _send_listings(self, process: ChildProcess[dict[str, list[str]]]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_TIMEOUT):
                while process.poll_events():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
        process.stop_process()
        while self._listing_requests:
            analyst, envelope = self._listing_requests.popitem()
            with self._site.open_store() as store:
                store.log.append_entry("", analyst, "listed", "The names of the datasets and their columns.")
            self._send_response(envelope, _shorten_listing(process.last_event or {}))

    def _handle_connect(self) -> None:
        self._report_event(f"{self._site.name} is connected.")

    def _handle_packet(self, sender: str, packet: bytes) -> None:
        """No packet may end the service."""
        try:
            try:
                envelope = self._authenticate_packet(sender, packet)
                if self._codec.is_for_this_process(envelope):
                    self._answer_request(envelope)
                else:
                    self._send_response(envelope, None)
            except (ValueError, OverflowError) as error:
                is_explained = type(error) is ValueError and str(error).startswith("it")
                self._log_rejection(sender, str(error) if is_explained else "it is malformed")
        except (PpdmError, OSError) as error:
            self._report_event(f"A request of {sender} is not answered: {error}")
        except Exception as error:
            self._report_event(f"A request of {sender} caused an internal error: {type(error).__name__}.")

    async def _supervise_attempts(self) -> None:
        last_error = self._transport.connection_error
        while True:
            await asyncio.sleep(_SUPERVISION_INTERVAL)
            if self._transport.connection_error not in (None, last_error):
                self._report_event(f"{self._transport.connection_error} The node keeps trying.")
            last_error = self._transport.connection_error
            try:
                self._scheduler.supervise_attempts()
            except PpdmError as error:
                self._report_event(str(error))

    async def serve_requests(self) -> None:
        """Return when cancelled."""
        self._scheduler.fail_interrupted_studies()
        supervisor = asyncio.create_task(self._supervise_attempts())
        try:
            await self._transport.run(self._handle_connect, self._handle_packet)
        finally:
            supervisor.cancel()
            self._scheduler.fail_interrupted_studies()


def _lock_state_directory(directory: Path) -> None:
    """The lock lasts as long as this process."""
    directory.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.05)
    raise InputError(f"Another node is running on {directory}. Each role needs a policy file of its own.")


def run_node(site: Site, report_event: Callable[[str], object]) -> None:
    federation = site.load_federation()
    if site.name not in (SERVER, *federation.party_names):
        raise InputError(f'"{site.name}" is neither "server" nor a party of {site.federation_path}.')
    identity = load_member_identity(federation, site.location)
    for name in site.load_policy().tasks or ():
        get_task_type(name)
    _lock_state_directory(site.state_directory)
    with site.open_store() as store:
        store.log.verify_chain()
    task_types = get_task_types().values()
    default_protocol_types = [
        *list(get_supported_protocols(task_type, partition).values())[:1]
        for task_type in task_types
        for partition in Partition
    ]
    preload_modules([*task_types, *default_protocol_types], _UNLOADED_MODULES)
    service = NodeService(site, create_control_transport(federation, site.location), identity, report_event)
    with suppress(asyncio.CancelledError):
        run_interruptibly(service.serve_requests())
