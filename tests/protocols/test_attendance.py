"""Roles that are absent or that disagree about the session."""

import asyncio
import copy
import secrets

import pytest

from ppdm_net.net.handshake.party import PartyHandshake
from ppdm_net.runtime.credentials import assign_ephemeral_identities
from ppdm_net.runtime.jobs import Job
from ppdm_net.runtime.plan import load_session
from ppdm_net.runtime.process import capture_failure
from ppdm_net.runtime.roles import run_job
from tests.support import memory
from tests.support.sessions import write_session

TABLE = {"x": list("uvuvuu"), "class": list("ababab")}


def assert_every_role_reports(events, text):
    assert [role for role, event in events.items() if text not in event.message] == []


def test_every_role_names_a_party_that_never_starts():
    events = memory.run_and_collect_events(write_session({"a": TABLE, "late": TABLE}, timeout=2), absent=["late"])
    assert_every_role_reports(events, "late did not respond within 2 s")


def test_min_parties_lets_the_others_continue():
    path = write_session({"a": TABLE, "late": TABLE, "c": TABLE}, timeout=2, min_parties=2)
    record = memory.run_and_collect_events(path, absent=["late"])["c"].record
    assert (record.party_names, record.model_row_count) == (["a", "c"], 12)


def test_every_role_names_the_key_in_which_session_files_differ():
    path = write_session({"a": TABLE, "b": TABLE}, timeout=2)
    assert_every_role_reports(
        memory.run_and_collect_events(path, overrides_by_role={"b": {"target": "x"}}), "differ in `target`"
    )


def test_every_role_names_differing_versions(monkeypatch):
    sign_message = PartyHandshake._sign_message
    monkeypatch.setattr(
        PartyHandshake, "_sign_message", lambda self, ready: sign_message(self, copy.replace(ready, version="0.0.9"))
    )
    events = memory.run_and_collect_events(write_session({"a": TABLE, "b": TABLE}, timeout=2))
    assert_every_role_reports(events, "a runs ppdm-net 0.0.9 and server")


def test_the_handshake_does_not_depend_on_the_secret_keys_of_the_session():
    """With its nonce fixed, a listener could otherwise test guesses at `target` against the server's `Init`."""
    session, private_keys = assign_ephemeral_identities(load_session(write_session({"a": TABLE, "b": TABLE})))

    async def capture_init(target):
        packets = asyncio.Queue()
        network = memory.Network(lambda sender, receiver, packet: packets.put_nowait(packet) or [])
        job = Job(
            session=copy.replace(session, target=target),
            role="server",
            broker="",
            session_directory=".",
            private_key=private_keys["server"],
        )
        server = asyncio.create_task(
            capture_failure("server", run_job(job, lambda progress: None, network.create_transport("server")))
        )
        packet = await packets.get()
        server.cancel()
        await server
        return packet

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(secrets, "token_bytes", bytes)
        assert asyncio.run(capture_init("hiv")) == asyncio.run(capture_init("diabetes"))
