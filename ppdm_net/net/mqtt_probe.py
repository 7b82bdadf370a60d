"""A short MQTT 5 connection that reads a broker's limits and tests its ACL.

Sessions use MQTT 3.1.1, in which a broker reports neither: it disconnects, or silently drops the message.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from ppdm_net.net.address import BrokerAddress
from ppdm_net.net.tls import create_tls_context

_RESPONSE_TIMEOUT = 3.0


class BrokerProbe:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._publish_results: dict[int, ReasonCode] = {}
        self._received_topics: set[str] = set()
        self.is_connected = False
        self.max_packet_size: int | None = None
        client.on_connect = self._on_connect
        client.on_publish = self._on_publish
        client.on_message = lambda _client, _data, message: self._received_topics.add(message.topic)

    def _on_connect(
        self, _client: Client, _data: object, _flags: object, reason: ReasonCode, properties: Properties | None
    ) -> None:
        self.is_connected = not reason.is_failure
        self.max_packet_size = getattr(properties, "MaximumPacketSize", None)

    def _on_publish(self, _client: Client, _data: object, message_id: int, reason: ReasonCode, _extra: object) -> None:
        self._publish_results[message_id] = reason

    def wait_until(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _RESPONSE_TIMEOUT
        while not condition():
            if self._client.loop(0.05) or time.monotonic() > deadline:
                break
        return condition()

    def can_publish(self, topic: str) -> bool:
        """Publish an empty message, which roles ignore, and return whether the broker accepts it."""
        message_id = self._client.publish(topic, qos=1).mid
        is_acknowledged = self.wait_until(lambda: message_id in self._publish_results)
        return is_acknowledged and not self._publish_results[message_id].is_failure

    def can_receive(self, topic_filter: str, topic: str) -> bool | None:
        """Return whether a message to `topic` arrives, or None if this client may not publish one."""
        self._client.subscribe(topic_filter)
        if not self.can_publish(topic):
            return None
        return self.wait_until(lambda: topic in self._received_topics)


@contextmanager
def open_probe(broker: BrokerAddress, role: str) -> Iterator[BrokerProbe]:
    """Connect, blocking. The probe's `is_connected` is False if the broker is down or has no MQTT 5."""
    client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
    client.connect_timeout = _RESPONSE_TIMEOUT
    client.username_pw_set(broker.get_login(role), broker.password)
    if broker.uses_tls:
        client.tls_set_context(create_tls_context(broker))
    probe = BrokerProbe(client)
    with suppress(OSError):
        client.connect(broker.host, broker.port, keepalive=5)
        probe.wait_until(lambda: probe.is_connected)
    try:
        yield probe
    finally:
        client.disconnect()
