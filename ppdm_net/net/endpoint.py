"""A role's network endpoint. The protocol runs in its own thread, so heartbeats continue while it computes."""

import asyncio
import concurrent.futures
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial

from ppdm_net.config.schema import SERVER
from ppdm_net.errors import DataError, PpdmError, SessionError, create_error
from ppdm_net.net.channel import Channel
from ppdm_net.net.handshake.base import Handshake, HandshakeResult
from ppdm_net.net.metrics import Phase, TrafficMeter
from ppdm_net.net.stream import PacketType, ReliableStream, get_packet_sizes
from ppdm_net.net.transport import PacketHandler, Transport

type Connection = tuple[HandshakeResult, list[Channel]]
type RoleMain[Result] = Callable[[Awaitable[Connection]], Coroutine[object, object, Result]]

_TIMER_TICKS_PER_RETRY = 5
_ABORT_RETRY_INTERVAL = 0.3
_SHUTDOWN_TIMEOUT = 5.0  # Seconds for each step of delivering a last message.
_LOCAL_ERROR_TIMEOUT = 2.0  # Seconds for the protocol to process the messages that preceded a peer's abort.


def format_role(role: str) -> str:
    return "The server" if role == SERVER else role


def redact_error(error: BaseException, role: str) -> PpdmError:
    """Return the error that other roles receive. It contains no cell, ID or key."""
    if isinstance(error, PpdmError) and error.is_relayed:
        return error
    if isinstance(error, DataError):
        reason = f"{error.redacted_message} Its own message has the details."
    elif isinstance(error, PpdmError):
        reason = str(error)
    else:
        reason = "It had an internal error." if isinstance(error, Exception) else "It was interrupted."
    exit_status = error.exit_status if isinstance(error, PpdmError) else SessionError.exit_status
    return create_error(exit_status, f"{format_role(role)} stopped the session. {reason}")


class Endpoint:
    """Runs the handshake and a `ReliableStream` for each peer over one transport."""

    def __init__(
        self, role: str, handshake: Handshake, transport: Transport, meter: TrafficMeter, timeout: float
    ) -> None:
        self._role = role
        self._handshake = handshake
        self._transport = transport
        self._meter = meter
        self._timeout = timeout
        # The interval grows with the number of parties, as a round does, or status packets would outnumber the data.
        self._timer_interval = handshake.retry_interval / _TIMER_TICKS_PER_RETRY
        self._streams: dict[str, ReliableStream] = {}
        self._channels: list[Channel] = []
        self._network_loop = asyncio.get_running_loop()
        self._protocol_loop = asyncio.SelectorEventLoop()
        self._connection: concurrent.futures.Future[Connection] = concurrent.futures.Future()
        self._packet_handled = asyncio.Event()
        self._failure: asyncio.Future[BaseException] = self._network_loop.create_future()
        self.packet_observer: PacketHandler | None = None  # Receives what the broker sees.

    async def run[Result](self, role_main: RoleMain[Result]) -> Result:
        """Run `role_main`, which may do local work before it awaits its connection. Report a failure to the peers."""
        transport_task = asyncio.create_task(self._run_transport())
        timer_task = asyncio.create_task(self._run_timer())
        main_future = self._start_protocol_thread(role_main)
        try:
            return await self._wait_for_result(main_future)
        except BaseException as error:
            timer_task.cancel()
            await self._broadcast_abort(redact_error(error, self._role))
            if isinstance(error, PpdmError) and error.is_relayed:
                await self._raise_local_error(main_future)
            raise
        finally:
            timer_task.cancel()
            main_future.cancel()
            self._transport.close()
            await asyncio.wait([transport_task], timeout=0 if self._transport.connection_error else _SHUTDOWN_TIMEOUT)
            transport_task.cancel()
            await asyncio.gather(transport_task, timer_task, return_exceptions=True)

    async def _wait_for_result[Result](self, main_future: asyncio.Future[Result]) -> Result:
        futures: list[asyncio.Future[Result] | asyncio.Future[BaseException]] = [main_future, self._failure]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if not main_future.done():
            raise self._failure.result()
        if main_future.exception():  # An abort needs a stream, so finish the handshake first.
            await self._wait_until(lambda: bool(self._streams) or self._failure.done(), _SHUTDOWN_TIMEOUT)
        result = main_future.result()
        if self._role != SERVER:
            self._streams[SERVER].send_status(time.monotonic())
        await self._wait_until(lambda: all(stream.is_flushed for stream in self._streams.values()), self._timeout)
        return result

    async def _wait_until(self, condition: Callable[[], bool], timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(timeout, self._timeout)):
                while not condition():
                    self._packet_handled.clear()
                    await self._packet_handled.wait()

    async def _broadcast_abort(self, error: PpdmError) -> None:
        """Repeat the abort until each peer has acknowledged it, or for at most `_SHUTDOWN_TIMEOUT`."""

        def is_complete() -> bool:
            return all(stream.is_closed for stream in self._streams.values())

        if not self._streams:
            self._handshake.send_abort(error)
        deadline = time.monotonic() + min(_SHUTDOWN_TIMEOUT, self._timeout)
        while not is_complete() and time.monotonic() < deadline:
            for stream in self._streams.values():
                if not stream.is_closed:
                    stream.send_abort(error)
            await self._wait_until(is_complete, _ABORT_RETRY_INTERVAL)

    async def _raise_local_error[Result](self, main_future: asyncio.Future[Result]) -> None:
        """If the messages received so far make this role fail too, raise its own error, which has the details."""
        if not self._channels:
            return
        for channel in self._channels:
            self._call_in_protocol_thread(channel.inbox.shutdown)
        await asyncio.wait([main_future], timeout=_LOCAL_ERROR_TIMEOUT)
        local_error = main_future.exception() if main_future.done() else None
        if isinstance(local_error, PpdmError):
            raise local_error

    def _start_protocol_thread[Result](self, role_main: RoleMain[Result]) -> asyncio.Future[Result]:
        """The thread is a daemon, so that a failed session does not wait for a computation to end."""
        loop = self._protocol_loop

        def run_loop() -> None:
            loop.run_forever()
            loop.close()

        async def run_main() -> Result:
            try:
                return await role_main(asyncio.wrap_future(self._connection))
            finally:
                loop.call_soon(loop.call_soon, loop.stop)  # Stop after the result has reached the future.

        future = asyncio.run_coroutine_threadsafe(run_main(), loop)
        threading.Thread(target=run_loop, daemon=True).start()
        return asyncio.wrap_future(future)

    def _call_in_protocol_thread(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The protocol has ended, and its loop is closed.
            self._protocol_loop.call_soon_threadsafe(callback)

    def _set_failure(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)
        self._packet_handled.set()

    def _dispatch_callback(self, callback: Callable[[float], None]) -> None:
        """Call `callback` with the current time. An exception fails the session."""
        try:
            callback(time.monotonic())
            self._open_streams()
        except Exception as error:
            self._set_failure(error)
        self._packet_handled.set()

    async def _run_transport(self) -> None:
        try:
            await self._transport.run(
                lambda: self._dispatch_callback(self._handle_connect),
                lambda sender, packet: self._dispatch_callback(partial(self._handle_packet, sender, packet)),
            )
        except Exception as error:
            self._set_failure(error)

    async def _run_timer(self) -> None:
        try:
            while True:
                await asyncio.sleep(self._timer_interval)
                if not self._streams:
                    self._handshake.handle_timer(time.monotonic())
                    self._open_streams()
                for stream in self._streams.values():
                    stream.handle_timer(time.monotonic())
        except SessionError as error:  # A peer seems silent also when the broker is.
            self._set_failure(SessionError(await self._transport.diagnose_connection() or str(error)))
        except Exception as error:
            self._set_failure(error)

    def _handle_connect(self, now: float) -> None:
        self._handshake.handle_connect(now)
        for stream in self._streams.values():
            stream.send_status(now)

    def _handle_packet(self, sender: str, packet: bytes, now: float) -> None:
        if self.packet_observer:
            self.packet_observer(sender, packet)
        if packet and packet[0] == PacketType.HANDSHAKE:
            self._handshake.handle_packet(sender, packet, now)
        elif sender in self._streams:
            self._streams[sender].handle_packet(packet, now)

    def _open_streams(self) -> None:
        """Open the streams if the handshake has just completed."""
        handshake_result = self._handshake.result
        if not handshake_result or self._streams:
            return
        metrics = self._meter.phases[Phase.HANDSHAKE]
        metrics.wire_sent = self._transport.published_bytes
        metrics.wire_received = self._transport.received_bytes
        peer_names = handshake_result.party_names if self._role == SERVER else [SERVER]
        self._channels = [self._open_stream(name, handshake_result) for name in peer_names]
        if self._connection.set_running_or_notify_cancel():
            self._connection.set_result((handshake_result, self._channels))

    def _open_stream(self, name: str, handshake_result: HandshakeResult) -> Channel:
        def send_message(message: bytes) -> None:
            self._network_loop.call_soon_threadsafe(self._dispatch_callback, partial(stream.send, message))

        def deliver_message(message: bytes) -> None:
            self._call_in_protocol_thread(partial(channel.inbox.put_nowait, message))

        def get_wire_size(message_size: int) -> int:
            return sum(self._transport.get_wire_size(name, size) for size in get_packet_sizes(message_size))

        channel = Channel(name, self._meter, send_message, get_wire_size)
        secret = handshake_result.shared_secrets[name]
        keys = secret.derive_key(f"channel from {self._role}"), secret.derive_key(f"channel from {name}")
        publish = partial(self._transport.publish, name)
        stream = ReliableStream(
            format_role(name), keys, publish, deliver_message, self._timeout, time.monotonic(), self._timer_interval
        )
        self._streams[name] = stream
        return channel
