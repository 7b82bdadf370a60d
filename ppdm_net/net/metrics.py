"""Counting a role's bytes, messages, rounds and seconds, by phase."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum

import msgspec

_MAX_TIMELINE_LENGTH = 1000


class Phase(StrEnum):
    """The values are stored in reports, which list them in this order."""

    READING = "reading"
    HANDSHAKE = "roll call"
    SCHEMA = "schema"
    MATCHING = "matching"
    EVALUATION = "evaluation"
    TRAINING = "training"
    PREDICTION = "prediction"
    REVEAL = "reveal"
    RESULTS = "results"
    OVERHEAD = "upkeep"  # Acknowledgements, heartbeats, retransmissions and reconnections.


class PhaseMetrics(msgspec.Struct):
    wire_sent: int = 0
    wire_received: int = 0
    payload_sent: int = 0
    payload_received: int = 0
    messages_sent: int = 0
    messages_received: int = 0
    round_count: int = msgspec.field(default=0, name="rounds")
    compute_seconds: float = msgspec.field(default=0.0, name="computing")
    wait_seconds: float = msgspec.field(default=0.0, name="waiting")


def sum_metrics(metrics: Iterable[PhaseMetrics]) -> PhaseMetrics:
    total = PhaseMetrics()
    for summand in metrics:
        for name in PhaseMetrics.__struct_fields__:
            setattr(total, name, getattr(total, name) + getattr(summand, name))
    return total


class SentMessage(msgspec.Struct, frozen=True, array_like=True):
    timestamp: float
    receiver: str
    message_type: str
    payload_size: int
    phase: Phase


class TrafficMeter:
    def __init__(self, on_phase: Callable[[str], object]) -> None:
        self._on_phase = on_phase
        self._interval_start = time.monotonic()
        self._sent_since_receive = False
        self.phase = Phase.HANDSHAKE
        self.phases: defaultdict[Phase, PhaseMetrics] = defaultdict(PhaseMetrics)
        self.timeline: list[SentMessage] = []

    @property
    def payload_received(self) -> int:
        return sum(metrics.payload_received for metrics in self.phases.values())

    def _end_interval(self) -> float:
        now = time.monotonic()
        elapsed = now - self._interval_start
        self._interval_start = now
        return elapsed

    def start_phase(self, phase: Phase, detail: str = "") -> None:
        self.phases[self.phase].compute_seconds += self._end_interval()
        self.phase = phase
        self._on_phase(f"{phase} {detail}".strip())

    @contextmanager
    def measure_wait(self) -> Iterator[None]:
        self.phases[self.phase].compute_seconds += self._end_interval()
        yield
        self.phases[self.phase].wait_seconds += self._end_interval()

    def count_sent(self, receiver: str, message_type: str, payload_size: int, wire_size: int) -> None:
        metrics = self.phases[self.phase]
        metrics.payload_sent += payload_size
        metrics.wire_sent += wire_size
        metrics.messages_sent += 1
        self._sent_since_receive = True
        if len(self.timeline) < _MAX_TIMELINE_LENGTH:
            self.timeline.append(SentMessage(round(time.time(), 4), receiver, message_type, payload_size, self.phase))

    def count_received(self, payload_size: int, wire_size: int) -> None:
        """The first message received after one was sent completes a round."""
        metrics = self.phases[self.phase]
        metrics.payload_received += payload_size
        metrics.wire_received += wire_size
        metrics.messages_received += 1
        metrics.round_count += self._sent_since_receive
        self._sent_since_receive = False

    def reassign_bytes(self, phase: Phase, sent_bytes: int = 0, received_bytes: int = 0) -> None:
        """Count payload that travels in the current phase under `phase` instead."""
        for metrics, sign in ((self.phases[self.phase], -1), (self.phases[phase], 1)):
            metrics.payload_sent += sign * sent_bytes
            metrics.wire_sent += sign * sent_bytes
            metrics.payload_received += sign * received_bytes
            metrics.wire_received += sign * received_bytes

    def get_snapshot(self, socket_sent_bytes: int, socket_received_bytes: int) -> dict[Phase, PhaseMetrics]:
        """Return the metrics so far. Socket bytes that belong to no phase are overhead."""
        self.phases[self.phase].compute_seconds += self._end_interval()
        total = sum_metrics(self.phases.values())
        overhead = PhaseMetrics(
            wire_sent=max(0, socket_sent_bytes - total.wire_sent),
            wire_received=max(0, socket_received_bytes - total.wire_received),
        )
        return {**self.phases, Phase.OVERHEAD: overhead}
