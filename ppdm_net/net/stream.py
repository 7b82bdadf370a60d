"""An encrypted, ordered and reliable message stream between two roles. It does no I/O and reads no clock.

A packet is a header (type and counter) followed by AES-GCM ciphertext; the header is the nonce. A status packet
carries the numbers of data packets sent and received. A receiver that has fewer than were sent reports the gap, and
only that triggers a retransmission. So a slow link without loss never causes one.
"""

import struct
from collections import deque
from collections.abc import Callable
from enum import IntEnum

from ppdm_net.crypto.aead import TAG_SIZE, aead_decrypt, aead_encrypt
from ppdm_net.errors import InputError, PpdmError, SessionError, create_error
from ppdm_net.serialization import MAX_MESSAGE_BYTES


class PacketType(IntEnum):
    HANDSHAKE = 0
    DATA = 1
    STATUS = 2
    ABORT = 3


_CHUNK_SIZE = 60_000  # Keeps a packet under the limit of 64 KiB that some brokers have.
_HEADER = struct.Struct(">BI")  # Packet type, counter.
_DATA_FIELDS = struct.Struct(">I?")  # Packets received, whether this chunk ends a message.
_STATUS_FIELDS = struct.Struct(">III")  # Packets received, packets sent, counter of the status that revealed a gap.
_PACKET_OVERHEAD = _HEADER.size + _DATA_FIELDS.size + TAG_SIZE
_MAX_ABORT_MESSAGE_SIZE = 4000
_MIN_WINDOW, _INITIAL_WINDOW, _MAX_WINDOW = 3, 16, 128
_TARGET_RTT = 0.5  # Above this many seconds the window shrinks, so that heartbeats do not queue for long.
_MIN_PROBE_ACK_DELAYS = 3  # The shortest probe timeout, in multiples of `ack_delay`.
_MAX_HEARTBEAT_INTERVAL = 5.0


def get_packet_sizes(message_size: int) -> list[int]:
    return [min(_CHUNK_SIZE, message_size - start) + _PACKET_OVERHEAD for start in range(0, message_size, _CHUNK_SIZE)]


class ReliableStream:
    def __init__(
        self,
        peer_label: str,
        keys: tuple[bytes, bytes],
        transmit: Callable[[bytes], None],
        deliver: Callable[[bytes], None],
        timeout: float,
        now: float,
        ack_delay: float = 0.1,
    ) -> None:
        """`keys` are the send key and the receive key. `transmit` takes packets, and `deliver` whole messages.

        An acknowledgement waits `ack_delay` seconds for a data packet that can carry it.
        """
        self._peer_label = peer_label
        self._send_key, self._receive_key = keys
        self._transmit = transmit
        self._deliver = deliver
        self._timeout = timeout
        self._ack_delay = ack_delay
        self.is_closed = False  # Whether the peer has aborted or timed out.

        self._backlog: deque[tuple[memoryview, bool]] = deque()  # Chunks, and whether each ends its message.
        self._in_flight: deque[tuple[bytes, float]] = deque()  # Unacknowledged packets, and their send times.
        self._window = _INITIAL_WINDOW
        self._sent_count = 0
        self._control_counter = 0  # Of the last status or abort packet sent.
        self._control_counter_at_retransmission = 0

        self._reorder_buffer: dict[int, bytes] = {}
        self._received_chunks: list[memoryview] = []
        self._received_count = 0
        self._acknowledged_count = 0
        self._peer_control_counter = 0

        self._last_receive_time = now
        self._last_send_time = now
        self._last_ack_time = now
        self._ack_pending_since = now

    @property
    def is_flushed(self) -> bool:
        return not (self._in_flight or self._backlog)

    def send(self, message: bytes, now: float) -> None:
        if len(message) > MAX_MESSAGE_BYTES:
            raise InputError(
                f"A message of {len(message) >> 20:,} MiB exceeds the limit of {MAX_MESSAGE_BYTES >> 20:,} MiB. "
                "Use fewer rows or columns."
            )
        view = memoryview(message)
        for start in range(0, len(view), _CHUNK_SIZE):
            end = start + _CHUNK_SIZE
            self._backlog.append((view[start:end], end >= len(view)))
        self._send_pending_packets(now)

    def send_abort(self, error: PpdmError) -> None:
        """Send one abort packet. The peer acknowledges with an abort of its own, which sets `is_closed`."""
        self._backlog.clear()
        self._in_flight.clear()
        body = bytes([error.exit_status]) + str(error).encode()[:_MAX_ABORT_MESSAGE_SIZE]
        self._send_control_packet(PacketType.ABORT, body)

    def send_status(self, now: float, gap_counter: int = 0) -> None:
        self._acknowledged_count = self._received_count
        self._last_send_time = now
        body = _STATUS_FIELDS.pack(self._received_count, self._sent_count, gap_counter)
        self._send_control_packet(PacketType.STATUS, body)

    def handle_packet(self, packet: bytes, now: float) -> None:
        """Process a packet, or drop it if it is forged, altered or a duplicate. Raise the peer's error on an abort."""
        try:
            packet_type, counter = _HEADER.unpack_from(packet)
            body = aead_decrypt(self._receive_key, packet[: _HEADER.size], memoryview(packet)[_HEADER.size :])
        except ValueError, struct.error:
            return
        if self.is_closed:
            return
        if packet_type == PacketType.ABORT:
            self.is_closed = True
            error = create_error(body[0], body[1:].decode(errors="replace"), is_relayed=True)
            self.send_abort(error)
            raise error
        if packet_type == PacketType.DATA and counter >= self._received_count and counter not in self._reorder_buffer:
            self._last_receive_time = now
            self._handle_data(counter, body, now)
        elif packet_type == PacketType.STATUS and counter > self._peer_control_counter:
            self._last_receive_time = now
            self._peer_control_counter = counter
            self._handle_status(counter, body, now)

    def handle_timer(self, now: float) -> None:
        if now - self._last_receive_time > self._timeout:
            self.is_closed = True
            raise SessionError(f"{self._peer_label} has been silent for {self._timeout:g} s, the session's `timeout`.")
        if self._in_flight and now - self._last_ack_time > self._timeout + 2:
            raise SessionError(f"Messages to {self._peer_label} do not arrive. The broker must allow packets of 64 KB.")
        is_ack_pending = self._acknowledged_count < self._received_count
        is_ack_due = is_ack_pending and now - self._ack_pending_since > self._ack_delay
        # The timeout doubles with each probe, so that probes do not overload a slow broker.
        probe_timeout = max(_MIN_PROBE_ACK_DELAYS * self._ack_delay, self._last_send_time - self._last_ack_time)
        is_probe_due = self._in_flight and now - max(self._last_ack_time, self._last_send_time) > probe_timeout
        is_heartbeat_due = now - self._last_send_time > min(_MAX_HEARTBEAT_INTERVAL, self._timeout / 6)
        if is_ack_due or is_probe_due or is_heartbeat_due:
            self.send_status(now)

    def _encrypt_packet(self, packet_type: PacketType, counter: int, body: bytes) -> bytes:
        header = _HEADER.pack(packet_type, counter)
        return header + aead_encrypt(self._send_key, header, body)

    def _send_control_packet(self, packet_type: PacketType, body: bytes) -> None:
        self._control_counter += 1
        self._transmit(self._encrypt_packet(packet_type, self._control_counter, body))

    def _send_pending_packets(self, now: float) -> None:
        while self._backlog and len(self._in_flight) < self._window:
            chunk, is_last = self._backlog.popleft()
            body = _DATA_FIELDS.pack(self._received_count, is_last) + chunk
            packet = self._encrypt_packet(PacketType.DATA, self._sent_count, body)
            if not self._in_flight:
                self._last_ack_time = now
            self._in_flight.append((packet, now))
            self._sent_count += 1
            self._acknowledged_count = self._received_count
            self._last_send_time = now
            self._transmit(packet)

    def _handle_ack(self, peer_received_count: int, now: float) -> None:
        previously_acknowledged_count = self._sent_count - len(self._in_flight)
        for _ in range(peer_received_count - previously_acknowledged_count):
            _, send_time = self._in_flight.popleft()
            window_change = 1 if now - send_time < _TARGET_RTT + 2 * self._ack_delay else -1
            self._window = min(_MAX_WINDOW, max(_MIN_WINDOW, self._window + window_change))
            self._last_ack_time = now

    def _handle_data(self, counter: int, body: bytes, now: float) -> None:
        self._reorder_buffer[counter] = body
        if self._acknowledged_count == self._received_count:
            self._ack_pending_since = now
        while self._received_count in self._reorder_buffer:
            next_body = self._reorder_buffer.pop(self._received_count)
            self._received_count += 1
            peer_received_count, is_last = _DATA_FIELDS.unpack_from(next_body)
            self._handle_ack(peer_received_count, now)
            self._received_chunks.append(memoryview(next_body)[_DATA_FIELDS.size :])
            if is_last:
                self._deliver(b"".join(self._received_chunks))
                self._received_chunks = []
            elif len(self._received_chunks) * _CHUNK_SIZE > MAX_MESSAGE_BYTES:
                raise SessionError(f"{self._peer_label} sent a message of over {MAX_MESSAGE_BYTES >> 20:,} MiB.")
        self._send_pending_packets(now)
        if self._received_count - self._acknowledged_count >= _MIN_WINDOW:
            self.send_status(now)

    def _handle_status(self, counter: int, body: bytes, now: float) -> None:
        peer_received_count, peer_sent_count, gap_counter = _STATUS_FIELDS.unpack(body)
        self._handle_ack(peer_received_count, now)
        if gap_counter > self._control_counter_at_retransmission:  # The gap outlasted the previous retransmission.
            self._control_counter_at_retransmission = self._control_counter
            for packet, _ in self._in_flight:
                self._transmit(packet)
        self._send_pending_packets(now)
        if peer_sent_count > self._received_count and not gap_counter:
            self.send_status(now, gap_counter=counter)
