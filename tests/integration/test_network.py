"""Real brokers and sockets: metering, links, restarts and killed sites."""

import asyncio
import socket
from contextlib import ExitStack
from pathlib import Path

import aiomqtt
import numpy as np
import polars as pl
import pytest

import ppdm_net
from tests.support import memory
from tests.support.clinic import CLINIC_WORDS, contains_class_counts, write_clinic_session
from tests.support.environment import BROKERS, CREDIT, PAPER_1_SESSION, VOTE, needs_mosquitto
from tests.support.processes import (
    generate_key_options,
    get_free_port,
    run_cli,
    start_broker,
    start_roles,
    wait_for_output,
)
from tests.support.sessions import assert_same_model, split_dataset, write_session


@pytest.mark.parametrize("broker", BROKERS)
@pytest.mark.slow
async def test_reported_wire_bytes_equal_the_count_of_a_proxy(broker):
    chunk_sizes = []
    port = get_free_port()

    async def forward_stream(reader, writer):
        while data := await reader.read(1 << 16):
            chunk_sizes.append(len(data))
            writer.write(data)
        writer.close()

    async def handle_connection(reader, writer):
        broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            forward_stream(reader, broker_writer), forward_stream(broker_reader, writer), return_exceptions=True
        )

    path = split_dataset(CREDIT, partition="vertical", parties=3)
    with start_broker(broker, port):
        async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as proxy:
            run = await ppdm_net.run_async(
                path, out="o", broker=f"mqtt://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            )
    assert run.report["traffic"]["wire_bytes"] == pytest.approx(sum(chunk_sizes), rel=0.01)


@pytest.mark.parametrize("broker", BROKERS)
@pytest.mark.slow
def test_100_mb_cross_a_slow_link_and_a_64_kb_packet_limit(broker):
    row_count = 50_000
    generator = np.random.default_rng(7)
    numbers = {f"x{index}": generator.integers(0, 9, row_count) for index in range(84)}  # 24 bytes are sent for each.
    ids = {"id": np.arange(row_count)}
    tables = {"holder": ids | {"y": 1, "class": generator.integers(0, 2, row_count)}, "sender": ids | numbers}
    path = write_session(tables, partition="vertical", options__noise=0, timeout=20, reveal=True)
    with start_broker(broker, get_free_port(), "max_packet_size 65536") as url:
        run = ppdm_net.run(path, out="o", broker=url, link="sender=200mbit,5ms")
    traffic = run.report["traffic"]["roles"]["sender"]
    assert 100e6 < traffic["payload_sent"] < traffic["wire_sent"] < 1.02 * traffic["payload_sent"]
    assert run.report["seconds"] > traffic["wire_sent"] * 8 / 200e6
    assert_same_model(run.model(), memory.run_session(path, pooled=True).model())


@pytest.mark.parametrize("broker", BROKERS)
@pytest.mark.slow
def test_a_broker_restart_counts_nothing_twice(broker):
    path = split_dataset(CREDIT)
    port = get_free_port()
    options = generate_key_options(f"mqtt://127.0.0.1:{port}", "party-1", "party-2", **{"evaluation.folds": 8})
    with ExitStack() as stack:
        with start_broker(broker, port):
            roles = start_roles(stack, path, options, "party-2", "server", "party-1")
            wait_for_output(roles["server"], "evaluation")
        assert [process.poll() for process in roles.values()] == [None] * 3
        with start_broker(broker, port):
            assert [process.wait(90) for process in roles.values()] == [0, 0, 0]
    assert_same_model(ppdm_net.load_model("out/party-1"), memory.run_session(path, pooled=True).model())


@pytest.mark.parametrize("broker", BROKERS)
@pytest.mark.slow
def test_every_role_names_a_party_that_was_killed(broker):
    path = split_dataset(VOTE, partition="vertical")
    with start_broker(broker, get_free_port()) as url, ExitStack() as stack:
        options = generate_key_options(
            url, "party-1", "party-2", timeout=3, **{"evaluation.folds": 100, "evaluation.repeats": 9}
        )
        roles = start_roles(stack, path, [*options, "--wait=60"], "server", "party-1", "party-2")
        wait_for_output(roles["party-2"], "evaluation")
        roles.pop("party-2").kill()
        for process in roles.values():
            assert "party-2 has been silent for 3 s" in process.communicate(timeout=30)[0]
            assert process.returncode == 1
    assert not list(Path("out").glob("[!.]*"))


def test_the_embedded_broker_delivers_all_that_preceded_a_disconnect():
    port = get_free_port()

    def connect_client(client_id, packets):
        connection = socket.create_connection(("127.0.0.1", port), timeout=10)
        connection.sendall(b"\x10\x0d\0\4MQTT\4\2\0\x3c\0\1" + client_id)  # CONNECT
        connection.recv(4)
        connection.sendall(packets)
        return connection

    subscribe, publications, disconnect = b"\x82\6\0\1\0\1t\0", b"\x30\4\0\1tx" * 400, b"\xe0\0"
    with start_broker("embedded", port), connect_client(b"a", subscribe) as subscriber:
        subscriber.recv(5)
        connect_client(b"b", publications + disconnect).close()
        assert subscriber.makefile("rb").read(len(publications)) == publications


def test_every_role_reports_two_processes_with_one_name():
    path = split_dataset(VOTE, partition="vertical")
    with start_broker("embedded", get_free_port()) as url, ExitStack() as stack:
        options = generate_key_options(url, "party-1", "party-2")
        for process in [start_roles(stack, path, options, role)[role] for role in ("party-1", "party-1", "server")]:
            assert 'Two processes claim to be "party-1"' in process.communicate(timeout=50)[0]


@needs_mosquitto
@pytest.mark.slow
async def test_two_sessions_share_a_broker():
    paths = [split_dataset(data, out=data.stem) for data in (VOTE, CREDIT)]
    with start_broker("mosquitto", get_free_port()) as url:
        runs = await asyncio.gather(*(ppdm_net.run_async(path, out=path.parent / "o", broker=url) for path in paths))
    assert [run.report["rows"] for run in runs] == [435, 1000]


def test_an_unreachable_broker_is_named():
    url = f"mqtt://127.0.0.1:{get_free_port()}"
    assert f"no connection to the broker {url}" in run_cli(
        "run", PAPER_1_SESSION, "--broker", url, "--set=timeout=1", status=1
    )


async def test_a_subscriber_to_every_topic_learns_no_name_value_or_count():
    path, tables = write_clinic_session("horizontal", protocol="published")
    packets = []

    async def collect_packets(client):
        async for message in client.messages:
            packets.append(message.topic.value.encode() + message.payload)

    port = get_free_port()
    with start_broker("embedded", port) as url:
        async with aiomqtt.Client("127.0.0.1", port) as client:
            await client.subscribe("#")
            collector = asyncio.create_task(collect_packets(client))
            await ppdm_net.run_async(path, out="out", broker=url)
            collector.cancel()
    data = b"".join(packets)
    assert len(packets) > 30
    assert [word for word in CLINIC_WORDS if word in data] == []
    assert not any(contains_class_counts(data, table) for table in [*tables.values(), pl.concat(tables.values())])
