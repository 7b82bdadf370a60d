import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ppdm_net.net.stream import ReliableStream


@given(st.lists(st.integers(1, 150_000), max_size=6), st.randoms(use_true_random=False))
def test_each_message_is_delivered_once_and_in_order(message_sizes, generator):
    in_flight, delivered = [], []
    keys = (b"a" * 32, b"b" * 32)
    sender = ReliableStream("receiver", keys, lambda packet: in_flight.append((receiver, packet)), None, 1e9, 0.0)
    receiver = ReliableStream(
        "sender", keys[::-1], lambda packet: in_flight.append((sender, packet)), delivered.append, 1e9, 0.0
    )
    messages = [bytes([index]) * size for index, size in enumerate(message_sizes)]
    for message in messages:
        sender.send(message, 0.0)
    for now in np.arange(0.1, 40, 0.1):
        sender.handle_timer(now)
        receiver.handle_timer(now)
        is_faulty = now < 1
        for _ in range(len(in_flight)):
            stream, packet = in_flight.pop(generator.randrange(len(in_flight)) if is_faulty else 0)
            for _ in range(generator.randrange(3) if is_faulty else 1):
                stream.handle_packet(packet, now)
    assert delivered == messages
    assert sender.is_flushed


def test_no_status_is_sent_within_the_ack_delay():
    requests, statuses = [], []
    keys = (b"a" * 32, b"b" * 32)
    sender = ReliableStream("receiver", keys, requests.append, None, 60, 0.0, ack_delay=0.8)
    receiver = ReliableStream("sender", keys[::-1], statuses.append, lambda message: None, 60, 0.0, ack_delay=0.8)
    sender.send(b"x", 0.0)
    receiver.handle_packet(requests[0], 0.0)
    for now, expected_status_count in ((0.7, 0), (0.9, 1)):
        sender.handle_timer(now)
        receiver.handle_timer(now)
        assert (len(requests), len(statuses)) == (1, expected_status_count)
