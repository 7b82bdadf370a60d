"""Emulated links: a TCP proxy between each role and the broker limits the rate and adds a delay."""

import asyncio
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from ppdm_net.net.address import BrokerAddress
from ppdm_net.net.link_profile import LinkProfile

_BUFFER_SECONDS = 0.05  # The traffic that the link queues before the sender has to wait.
_CHUNK_SECONDS = 0.005
_MIN_CHUNK_SIZE = 1460  # One TCP segment.


async def _deliver_chunks(chunks: asyncio.Queue[tuple[float, bytes]], writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, asyncio.QueueShutDown):
        while True:
            arrival_time, data = await chunks.get()
            await asyncio.sleep(arrival_time - time.monotonic())
            writer.write(data)
            await writer.drain()
    writer.close()


async def _forward_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, link: LinkProfile) -> None:
    bytes_per_second = link.bits_per_second / 8
    chunks: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
    delivery = asyncio.create_task(_deliver_chunks(chunks, writer))
    idle_time = 0.0  # When the link will have sent all that it has queued.
    with suppress(OSError):
        while data := await reader.read(max(_MIN_CHUNK_SIZE, int(bytes_per_second * _CHUNK_SECONDS))):
            idle_time = max(idle_time, time.monotonic()) + len(data) / bytes_per_second
            chunks.put_nowait((idle_time + link.delay, data))
            await asyncio.sleep(idle_time - _BUFFER_SECONDS - time.monotonic())
    chunks.shutdown()
    await delivery


async def _proxy_connection(
    link: LinkProfile, broker: BrokerAddress, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        broker_reader, broker_writer = await asyncio.open_connection(broker.host, broker.port)
    except OSError:
        writer.close()
        return
    await asyncio.gather(_forward_stream(reader, broker_writer, link), _forward_stream(broker_reader, writer, link))


async def run_link_proxies(listeners: Iterable[tuple[socket.socket, LinkProfile]], broker: BrokerAddress) -> None:
    servers = [
        await asyncio.start_server(partial(_proxy_connection, link, broker), sock=listener)
        for listener, link in listeners
    ]
    await asyncio.gather(*(server.serve_forever() for server in servers))
