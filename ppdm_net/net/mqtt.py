"""The MQTT transport.

Packets use QoS 0, and `ReliableStream` acknowledges and retransmits end to end. QoS 1 would not replace that,
because brokers drop messages for a slow subscriber at any QoS.
"""

import asyncio
import logging
import secrets
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.client import Client as PahoClient

from ppdm_net.errors import InputError
from ppdm_net.net.address import PASSWORD_VARIABLE, BrokerAddress
from ppdm_net.net.mqtt_probe import open_probe
from ppdm_net.net.tls import create_tls_context, translate_tls_error
from ppdm_net.net.topics import format_topic
from ppdm_net.net.transport import PacketHandler

REQUIRED_PACKET_SIZE = 65_536
_SILENT_LOGGER = logging.Logger("mqtt", logging.CRITICAL)
_LOGIN_REFUSED_CODES = (4, 5, 134, 135)
_IDENTIFIER_REJECTED_CODES = (2, 133)  # Also Mosquitto's response to a keepalive above its `max_keepalive`.
_MIN_KEEPALIVE, _MAX_KEEPALIVE = 5, 60
_MIN_RETRY_DELAY, _MAX_RETRY_DELAY = 0.05, 1.0
_RESPONSE_TIMEOUT = 3.0


def create_packet_limit_error(broker: BrokerAddress, max_packet_size: int) -> InputError:
    return InputError(
        f"The broker {broker} limits packets to {max_packet_size:,} bytes. "
        f"Raise its `max_packet_size` to {REQUIRED_PACKET_SIZE}."
    )


class MqttTransport:
    """A `Transport` that reconnects to its broker until it is closed."""

    def __init__(self, broker: BrokerAddress, topic_root: str, role: str, timeout: float) -> None:
        self._broker = broker
        self._topic_root = topic_root
        self._role = role
        self._timeout = timeout
        self._subscription = format_topic(topic_root, role, "+")
        self._tls_context = create_tls_context(broker)
        self._keepalive = min(_MAX_KEEPALIVE, max(_MIN_KEEPALIVE, round(timeout / 3)))
        self._client: aiomqtt.Client | None = None
        self._send_queue: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._queued_bytes = 0
        self._max_packet_size: int | None = None  # Known only after the broker has closed a connection.
        self._is_closing = False
        self.sent_bytes = 0
        self.received_bytes = 0
        self.connection_error: str | None = (
            f"The broker {broker} has not responded. Check its port, and whether it expects mqtt or mqtts."
        )

    @property
    def published_bytes(self) -> int:
        return self.sent_bytes + self._queued_bytes

    def get_wire_size(self, peer: str, packet_size: int) -> int:
        topic_size = len(format_topic(self._topic_root, peer, self._role).encode())
        remaining_length = 2 + topic_size + packet_size
        length_field_size = (remaining_length.bit_length() + 6) // 7
        return 1 + length_field_size + remaining_length

    def publish(self, peer: str, packet: bytes) -> None:
        wire_size = self.get_wire_size(peer, len(packet))
        if self._max_packet_size and wire_size > self._max_packet_size:
            raise create_packet_limit_error(self._broker, self._max_packet_size)
        if not self.connection_error and not self._is_closing:
            self._queued_bytes += wire_size
            self._send_queue.put_nowait((peer, packet))

    def close(self) -> None:
        self._is_closing = True
        self._send_queue.shutdown()

    async def diagnose_connection(self) -> str | None:
        if self._client and not self.connection_error:
            try:
                await self._client.subscribe(self._subscription, timeout=_RESPONSE_TIMEOUT)
            except aiomqtt.MqttError:
                self.connection_error = f"The broker {self._broker} has stopped responding."
        return self.connection_error

    async def run(self, on_connect: Callable[[], None], on_packet: PacketHandler) -> None:
        retry_delay = _MIN_RETRY_DELAY
        while not self._is_closing:
            try:
                await self.connect_once(on_connect, on_packet)
            except aiomqtt.MqttError as error:
                was_connected = self.connection_error is None
                self.connection_error = f"There is no connection to the broker {self._broker}: {error}."
                self._discard_queued_packets()
                if was_connected and not self._is_closing:  # Brokers disconnect the sender of an oversized packet.
                    self._max_packet_size = await asyncio.to_thread(self._read_max_packet_size)
                retry_delay = _MIN_RETRY_DELAY if was_connected else min(2 * retry_delay, _MAX_RETRY_DELAY)
                await asyncio.sleep(retry_delay)

    def _discard_queued_packets(self) -> None:
        self._queued_bytes = 0
        while not self._send_queue.empty():
            self._send_queue.get_nowait()

    def _read_max_packet_size(self) -> int | None:
        with open_probe(self._broker, self._role) as probe:
            return probe.max_packet_size

    async def connect_once(self, on_connect: Callable[[], None], on_packet: PacketHandler) -> None:
        """Run one connection. Raise `aiomqtt.MqttError` if a retry may succeed, and `InputError` otherwise."""
        tls_errors: list[InputError] = []

        def on_tls_error(error: ssl.SSLError) -> None:
            # Under TLS 1.3 a client certificate is rejected after the handshake, in a read whose error paho discards.
            translated_error = translate_tls_error(error, self._broker, self._role)
            if translated_error and self.connection_error:
                tls_errors.append(translated_error)
                interruption.reschedule(0)

        try:
            async with asyncio.timeout(None) as interruption, self._create_client(on_tls_error) as client:
                await self._exchange_packets(client, on_connect, on_packet)
        except TimeoutError:
            raise tls_errors[0] from None
        except aiomqtt.MqttError as error:
            code = getattr(error.rc, "value", error.rc) if isinstance(error, MqttConnectError) else None
            if code in _IDENTIFIER_REJECTED_CODES and self._keepalive > _MIN_KEEPALIVE:
                self._keepalive = _MIN_KEEPALIVE
                await self.connect_once(on_connect, on_packet)
                return
            raise self._translate_error(error, code) or error from None

    async def _exchange_packets(
        self, client: aiomqtt.Client, on_connect: Callable[[], None], on_packet: PacketHandler
    ) -> None:
        reason_codes = await client.subscribe(self._subscription)
        if any(getattr(code, "is_failure", code == 128) for code in reason_codes):
            raise InputError(f"The broker {self._broker} does not let {self._role} subscribe to its topics.")
        self._client = client
        self.connection_error = None
        on_connect()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._receive_packets(client, on_packet))
                await self._send_packets(client)
                # Closing a socket that has unread data resets the connection, and the broker then discards the
                # packets that it has not read. After UNSUBACK it has read them all, and sends no more.
                await client.unsubscribe(self._subscription)
                tasks.cancel()
        except* aiomqtt.MqttError as errors:
            raise errors.exceptions[0] from None

    async def _send_packets(self, client: aiomqtt.Client) -> None:
        with suppress(asyncio.QueueShutDown):
            while True:
                peer, packet = await self._send_queue.get()
                self._queued_bytes -= self.get_wire_size(peer, len(packet))
                await client.publish(format_topic(self._topic_root, peer, self._role), packet, timeout=self._timeout)

    async def _receive_packets(self, client: aiomqtt.Client, on_packet: PacketHandler) -> None:
        async for message in client.messages:
            on_packet(message.topic.value.rpartition("/")[2], message.payload)
            connection = client._client.socket()
            if sys.platform == "linux" and isinstance(connection, socket.socket):
                # By default Mosquitto delays its next packet until TCP acknowledges this one, which takes 40 ms.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _create_client(self, on_tls_error: Callable[[ssl.SSLError], None]) -> aiomqtt.Client:
        """Create a client for one connection. A reused client would resend stale packets."""
        client = aiomqtt.Client(
            self._broker.host,
            self._broker.port,
            username=self._broker.get_login(self._role),
            password=self._broker.password,
            identifier=f"ppdm-{secrets.token_hex(8)}",
            keepalive=self._keepalive,
            tls_context=self._tls_context,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_SILENT_LOGGER,
        )
        self._instrument_socket(client._client, on_tls_error)
        return client

    def _instrument_socket(self, paho_client: PahoClient, on_tls_error: Callable[[ssl.SSLError], None]) -> None:
        """Wrap the two private methods of paho that every byte passes. A test compares the counts with a proxy's."""
        send_bytes = paho_client._sock_send
        receive_bytes = paho_client._sock_recv

        def send_and_count(data: bytes) -> int:
            size = send_bytes(data)
            self.sent_bytes += size
            return size

        def receive_and_count(size: int) -> bytes:
            try:
                data = receive_bytes(size)
            except ssl.SSLError as error:
                on_tls_error(error)
                raise
            self.received_bytes += len(data)
            return data

        vars(paho_client).update(_sock_send=send_and_count, _sock_recv=receive_and_count)

    def _translate_error(self, error: aiomqtt.MqttError, connack_code: object) -> InputError | None:
        """Return the user's error if a retry cannot succeed."""
        broker = self._broker
        if connack_code in _LOGIN_REFUSED_CODES:
            problem = "refused the password of" if broker.password else "needs a password from"
            return InputError(
                f'The broker {broker} {problem} "{broker.user or self._role}". '
                f"It is read from --password-file, {self._role}.password or ${PASSWORD_VARIABLE}."
            )
        if connack_code in _IDENTIFIER_REJECTED_CODES:
            return InputError(
                f"The broker {broker} refused the connection: {error}. Check that it accepts any client "
                f"identifier, and that its `max_keepalive` is at least {_MIN_KEEPALIVE}."
            )
        return translate_tls_error(error.__context__, broker, self._role)
