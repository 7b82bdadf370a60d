"""Whole sessions in one process, over a network that the test controls."""

import asyncio
import copy
import json
import tempfile
from functools import partial
from pathlib import Path

from ppdm_net import Run
from ppdm_net.config.schema import POOLED
from ppdm_net.files import REPORT_FILE, format_json
from ppdm_net.net.transcript import TRANSCRIPT_FILE, read_transcript
from ppdm_net.runtime.credentials import assign_ephemeral_identities
from ppdm_net.runtime.jobs import Failed, Job, combine_failures
from ppdm_net.runtime.plan import load_session, resolve_plan
from ppdm_net.runtime.process import capture_failure
from ppdm_net.runtime.report import LaunchSummary, build_report
from ppdm_net.runtime.roles import run_job
from ppdm_net.serialization import decode_message


class Network:
    """`fault_injector(sender, receiver, packet)` returns the (delay, packet) pairs that arrive instead."""

    def __init__(self, fault_injector=lambda sender, receiver, packet: [(0, packet)]):
        self.fault_injector = fault_injector
        self.transports = {}

    def create_transport(self, role):
        self.transports[role] = MemoryTransport(self, role)
        return self.transports[role]

    def deliver_packet(self, sender, receiver, packet):
        transport = self.transports.get(receiver)
        if transport and not transport.connection_error:
            transport.on_packet(sender, packet)

    def disconnect_role(self, role, seconds):
        self.transports[role].connection_error = "There is no connection to the broker."
        asyncio.get_running_loop().call_later(seconds, self.transports[role].restore_connection)


class MemoryTransport:
    sent_bytes = received_bytes = published_bytes = 0
    connection_error = "There is no connection yet."

    def __init__(self, network, role):
        self.network = network
        self.role = role
        self.closed = asyncio.Event()

    async def run(self, on_connect, on_packet):
        self.on_connect = on_connect
        self.on_packet = on_packet
        self.restore_connection()
        await self.closed.wait()

    def restore_connection(self):
        if not self.closed.is_set():
            self.connection_error = None
            self.on_connect()

    def publish(self, peer, packet):
        loop = asyncio.get_running_loop()
        for delay, data in [] if self.connection_error else self.network.fault_injector(self.role, peer, packet):
            schedule_call = partial(loop.call_later, delay) if delay else loop.call_soon
            schedule_call(self.network.deliver_packet, self.role, peer, data)

    def close(self):
        self.connection_error = "The transport is closed."
        self.closed.set()

    async def diagnose_connection(self):
        return self.connection_error

    def get_wire_size(self, peer, packet_size):
        return packet_size


async def run_all_roles(
    path,
    settings=None,
    network=None,
    absent=(),
    overrides_by_role=None,
    pooled=False,
    record=False,
    on_progress=lambda event: None,
    writes_report=False,
    is_dry_run=False,
):
    """Return the session, the output directory, and each role's final event."""
    session, private_keys = assign_ephemeral_identities(load_session(Path(path), settings))
    output_directory = Path(tempfile.mkdtemp(dir="."))
    network = network or Network()
    job = Job(
        session=session,
        role=POOLED,
        broker="",
        session_directory=str(Path(path).parent),
        output_directory=str(output_directory),
        records_transcript=record,
        writes_report=writes_report,
        is_dry_run=is_dry_run,
        returns_predictions=True,
    )

    def run_role(role):
        role_session = copy.replace(session, **(overrides_by_role or {}).get(role, {}))
        role_job = copy.replace(job, role=role, private_key=private_keys.get(role), session=role_session)
        return capture_failure(role, run_job(role_job, on_progress, network.create_transport(role)))

    events = await asyncio.gather(
        *(run_role(role) for role in ([POOLED] if pooled else session.roles) if role not in absent)
    )
    return session, output_directory, {event.role: event for event in events}


def run_and_collect_events(path, settings=None, **options):
    return asyncio.run(run_all_roles(path, settings, **options))[2]


def run_session(path, settings=None, **options):
    """The equivalent of `ppdm_net.run`, without processes or a broker."""
    session, output_directory, events = asyncio.run(run_all_roles(path, settings, **options))
    failures = [event for event in events.values() if isinstance(event, Failed)]
    if failures:
        raise combine_failures(failures, session)
    records = {role: event.record for role, event in events.items()}
    summary = LaunchSummary("local", is_recorded=options.get("record", False))
    report = format_json(build_report(resolve_plan(session), records, 0.0, summary))
    (output_directory / REPORT_FILE).write_bytes(report)
    return Run(output_directory, json.loads(report), {**event.predictions for event in events.values()})


def read_messages(run, receiver, message_type, sender=None):
    """Return messages from the transcript of a recorded run."""
    return [
        decode_message(entry.data, message_type)
        for entry in read_transcript(run.folder / receiver / TRANSCRIPT_FILE)
        if entry.message_type == message_type.__name__ and sender in (None, entry.sender)
    ]


def read_received_bytes(run, receiver):
    return b"".join(entry.data for entry in read_transcript(run.folder / receiver / TRANSCRIPT_FILE))
