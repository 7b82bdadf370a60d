"""Requests that `ppdm submit` would not send: invalid, stale, forged, replayed and oversized ones."""

import asyncio
import time

import pytest

from ppdm_net.crypto.identity import Identity
from ppdm_net.node.client import run_as_analyst
from ppdm_net.node.envelope import EnvelopeCodec
from ppdm_net.node.messages import ResultRequest, StartRequest, StopRequest, Submission
from ppdm_net.node.study import serialize_study
from ppdm_net.runtime.jobs import CredentialPaths
from tests.integration.nodes.sites import SITES, set_north_policy
from tests.support.environment import needs_mosquitto
from tests.support.federation import STUDY

pytestmark = [needs_mosquitto, pytest.mark.slow]


def act_as_analyst(federation, act, name="registry"):
    return asyncio.run(run_as_analyst(federation.get_path(name), name, CredentialPaths(), None, act))


@pytest.mark.parametrize(
    "text",
    [
        '[[party]]\nname = "north"\ndata = "/etc/passwd"\n[[party]]\nname = "south"',
        '[[party]]\nname = "north"\npredict = "d.csv"\n[[party]]\nname = "south"',
        'broker = "mqtt://127.0.0.1:1"',
        '[server]\ncommand = "sh"',
        "# " + "x" * 40_000,
        "not TOML",
    ],
    ids=["path", "predict", "broker", "command", "oversized", "malformed"],
)
def test_a_node_checks_a_study_itself(federation, text):
    submission = Submission("registry", serialize_study(STUDY) + text, SITES, time.time(), b"")
    status = act_as_analyst(federation, lambda client: client.wait_for_response("north", submission, 10))
    assert (status.state, federation.read_log("north")[-1].event) == ("refused", "refused")


def test_a_stale_request_and_a_start_without_approval_are_refused(federation):
    set_north_policy(federation, approval="manual")
    stale, fresh = (Submission("registry", serialize_study(STUDY), SITES, time.time() - age, b"") for age in (2e6, 0))

    async def send_requests(client):
        requests = [
            stale,
            fresh,
            StartRequest(fresh.study_id, 1, SITES),
            ResultRequest(fresh.study_id, 0),
            StopRequest(fresh.study_id, True),
        ]
        return [(await client.wait_for_response("north", request, 10)).state for request in requests]

    assert act_as_analyst(federation, send_requests) == ["refused", "pending", "pending", "pending", "cancelled"]


def test_forged_replayed_and_oversized_packets_are_dropped_and_logged(federation):
    submission = Submission("registry", serialize_study(STUDY), SITES, time.time(), b"")
    first_index = len(federation.read_log("north"))

    async def send_packets(client):
        packets = []
        publish = client.transport.publish
        client.transport.publish = lambda role, packet: packets.append(packet) or publish(role, packet)
        await client.wait_for_response("north", submission, 10)
        forged = EnvelopeCodec("registry", Identity()).seal_message("north", client._node_keys["north"], 1, submission)
        for packet in (packets[-1], forged, bytes(61_000)):
            publish("north", packet)
        await client.wait_for_response("north", StopRequest(submission.study_id, True), 10)
        return b"".join(packets)

    assert b"naive-bayes" not in act_as_analyst(federation, send_packets)
    entries = federation.read_log("north")[first_index:]
    assert [entry.event for entry in entries] == ["submitted", "approved", "refused", "refused", "refused", "cancelled"]
    assert all(
        reason in entry.detail
        for reason, entry in zip(["replay", "signature", "60,000 bytes"], entries[2:], strict=False)
    )
