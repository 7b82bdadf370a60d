"""Sessions over a network that drops, duplicates, delays, alters and forges packets."""

import asyncio
import random
import re

import pytest

import ppdm_net
from ppdm_net.net.stream import PacketType
from ppdm_net.runtime.jobs import Failed
from tests.support import memory
from tests.support.environment import TASK_NAMES, VOTE
from tests.support.sessions import assert_same_model, get_exact_settings, split_dataset, write_session

TABLE = {"x": list("uvuvuu"), "class": list("ababab")}
SCHEDULE_COUNT = 120
BATCH_SIZE = 20


def create_faulty_network(seed):
    """One seed in five gives fault rates that stop most sessions."""
    generator = random.Random(seed)
    is_severe = seed % 5 == 0
    drop_rate, duplicate_rate, delay_rate, corrupt_rate, outage_rate = (
        generator.random() * (0.6 if is_severe else 0.1) for _ in range(5)
    )

    def inject_faults(sender, receiver, packet):
        if generator.random() < outage_rate / 5:
            seconds = generator.choice([0.05, 0.4, 20] if is_severe else [0.05, 0.4])
            network.disconnect_role(generator.choice([sender, receiver]), seconds)
        if generator.random() < corrupt_rate:
            index = generator.randrange(len(packet))
            flipped_byte = bytes([packet[index] ^ 1 << generator.randrange(8)])
            packet = packet[:index] + flipped_byte + packet[index + generator.choice([1, 1, 9]) :]
        copy_count = (generator.random() > drop_rate) + (generator.random() < duplicate_rate)
        return [(generator.random() * 0.5 * (generator.random() < delay_rate), packet) for _ in range(copy_count)]

    network = memory.Network(inject_faults)
    return network


@pytest.mark.parametrize(
    "batch_index",
    [0, *(pytest.param(index, marks=pytest.mark.slow) for index in range(1, SCHEDULE_COUNT // BATCH_SIZE))],
)
@pytest.mark.slow
async def test_each_fault_schedule_gives_the_exact_result_or_a_clear_failure(batch_index):
    task, partition = TASK_NAMES[batch_index % 3], ["horizontal", "vertical"][batch_index % 2]
    settings = {"timeout": 4, "options.max_depth": 2, "options.support": 0.5} | get_exact_settings(task, partition)
    path = split_dataset(VOTE, task, partition, target="Class", settings=settings)
    expected = ppdm_net.load_model((await memory.run_all_roles(path, pooled=True))[1] / "party-1")
    seeds = range(batch_index * BATCH_SIZE, (batch_index + 1) * BATCH_SIZE)
    sessions = (memory.run_all_roles(path, network=create_faulty_network(seed)) for seed in seeds)
    success_count = 0
    for _, output_directory, events in await asyncio.wait_for(asyncio.gather(*sessions), 180):
        failures = [event for event in events.values() if isinstance(event, Failed)]
        for failure in failures:
            assert re.search("silent|no connection|did not|do not arrive", failure.message)
        for party_directory in (output_directory / name for name in ("party-1", "party-2")):
            if party_directory.exists() or len(failures) < len(events):
                assert_same_model(ppdm_net.load_model(party_directory), expected)
        success_count += not failures
    assert success_count >= BATCH_SIZE // 2


def test_forged_altered_replayed_and_reflected_packets_change_nothing():
    path = write_session({"a": TABLE, "b": TABLE}, task="c45", options__min_leaf=1)
    earlier_packets = {}
    generator = random.Random(1)

    def record_packet(sender, receiver, packet):
        earlier_packets.setdefault((sender, receiver), []).append(packet)
        return [(0, packet)]

    def inject_forgeries(sender, receiver, packet):
        loop = asyncio.get_running_loop()
        for claimed_sender in {"mallory", "a", "b", "server", "", "../x"} - {sender}:
            loop.call_soon(network.deliver_packet, claimed_sender, receiver, packet[:-1] + b"?")
        if packet[0] != PacketType.HANDSHAKE:
            loop.call_soon(network.deliver_packet, receiver, sender, packet)
        altered = [
            packet[:-1],
            packet + b"x",
            bytes([PacketType.ABORT]) + packet[1:],
            packet[:1] + generator.randbytes(99),
            b"",
        ]
        replayed = generator.sample(earlier_packets[sender, receiver], 4)
        return [*((0, data) for data in [*altered, *replayed, packet, packet]), (0.01, packet)]

    expected = memory.run_session(path, network=memory.Network(record_packet)).model()
    network = memory.Network(inject_forgeries)
    assert_same_model(memory.run_session(path, network=network).model(), expected)
