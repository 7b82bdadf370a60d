"""A broker that is restrictive, misconfigured or stopped is named as the cause."""

import signal
from contextlib import ExitStack

import psutil
import pytest

import ppdm_net
from tests.support.environment import BROKERS, VOTE, needs_mosquitto
from tests.support.processes import (
    PPDM,
    generate_key_options,
    get_free_port,
    run_cli,
    start_broker,
    start_process,
    start_roles,
    wait_for_output,
)
from tests.support.sessions import write_file, write_session


def split_vote():
    return ppdm_net.split(VOTE, task="c45", partition="vertical", parties=2, out="s")


@needs_mosquitto
def test_a_packet_limit_is_named_by_every_role():
    tables = {name: {"id": range(5000), name: 1, "class": "k"} for name in ("party-1", "party-2")}
    path = write_session(tables, partition="vertical").parent.rename("s") / "session.toml"
    with start_broker("mosquitto", get_free_port(), "max_packet_size 32768") as url, ExitStack() as stack:
        roles = start_roles(stack, path, generate_key_options(url, *tables), "server", *tables)
        for process in roles.values():
            assert "limits packets to 32,768 bytes" in process.communicate(timeout=50)[0]


@needs_mosquitto
def test_check_names_a_packet_limit():
    with start_broker("mosquitto", get_free_port(), "max_packet_size 32768") as url:
        assert "`max_packet_size` to 65536" in run_cli("check", split_vote(), "--broker", url, status=2)


@needs_mosquitto
def test_a_session_adapts_to_the_broker_s_keepalive_limit():
    with start_broker("mosquitto", get_free_port(), "max_keepalive 10") as url:
        assert ppdm_net.run(split_vote(), out="o", broker=url).report["rows"] == 435


@needs_mosquitto
@pytest.mark.parametrize(("acl", "access"), [("topic read other/#\n", "write"), ("topic write ppdm/#\n", "read")])
@pytest.mark.slow
def test_check_names_missing_topic_rights(acl, access):
    acl_path = write_file("acl", acl).absolute()
    with start_broker("mosquitto", get_free_port(), f"acl_file {acl_path}", "user root") as url:
        output = run_cli("check", split_vote(), "--broker", url, "--name", "party-1", status=2)
    assert f'"anonymous" {access} ppdm/' in output
    assert "topic rights" in output


@pytest.mark.parametrize("broker", BROKERS)
@pytest.mark.slow
def test_a_stopped_broker_is_named_by_every_role(broker):
    path = split_vote()
    with start_broker(broker, get_free_port()) as url, ExitStack() as stack:
        (broker_process,) = [child for child in psutil.Process().children() if child.net_connections("tcp")]
        options = generate_key_options(
            url, "party-1", "party-2", timeout=3, **{"evaluation.folds": 100, "evaluation.repeats": 9}
        )
        roles = start_roles(stack, path, [*options, "--wait", 60], "server", "party-1", "party-2")
        wait_for_output(roles["party-2"], "evaluation")
        broker_process.send_signal(signal.SIGSTOP)
        for process in roles.values():
            assert f"broker {url}" in process.communicate(timeout=50)[0]


def test_the_trial_broker_serves_ipv6():
    with start_process(*PPDM, "broker", "--host", "::1", "--port", 0) as broker:
        url = broker.stdout.readline().split('"')[1]
        assert url.startswith("mqtt://[::1]:")
        assert ppdm_net.run(split_vote(), out="o", broker=url).report["rows"] == 435
