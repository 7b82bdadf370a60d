"""The MQTT broker that needs no installation: amqtt, without TLS or authentication."""

import asyncio
import logging
import socket
from functools import lru_cache

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker

_READ_BUFFER_SIZE = 1 << 20


class _YieldingReader(StreamReaderAdapter):  # type: ignore[misc]
    """amqtt drops undelivered messages when it reads a DISCONNECT, so each read first lets the deliveries run."""

    async def read(self, n: int = -1) -> bytes:
        await asyncio.sleep(0)
        return bytes(await super().read(n))


class _PrefixMatchingBroker(Broker):  # type: ignore[misc]
    """amqtt compares each message with every filter, level by level. A comparison of prefixes excludes most faster."""

    def _matches(self, topic: str, a_filter: str) -> bool:
        return topic.startswith(_get_literal_prefix(a_filter)) and bool(super()._matches(topic, a_filter))


@lru_cache(maxsize=4096)
def _get_literal_prefix(topic_filter: str) -> str:
    """Return the levels before the first wildcard, without the last separator: "a/#" also matches "a"."""
    return topic_filter.partition("+")[0].partition("#")[0].removesuffix("/")


async def run_embedded_broker(listener: socket.socket) -> None:
    logging.disable()
    broker = _PrefixMatchingBroker(
        {
            "listeners": {"default": {"type": "external"}},
            "session_expiry_interval": 60,
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await broker.external_connected(_YieldingReader(reader), StreamWriterAdapter(writer), "default")

    server = await asyncio.start_server(handle_connection, sock=listener, limit=_READ_BUFFER_SIZE)
    await server.serve_forever()
