"""An analyst's connection to the nodes."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from ppdm_net.config.federation import Federation, load_federation
from ppdm_net.crypto.identity import Identity
from ppdm_net.errors import InputError, SessionError, format_suggestion
from ppdm_net.net.transport import Transport
from ppdm_net.node.envelope import EnvelopeCodec, create_control_transport, load_member_identity
from ppdm_net.node.messages import Request, Response
from ppdm_net.runtime.credentials import CredentialLocation
from ppdm_net.runtime.jobs import CredentialPaths

_RESPONSE_TIMEOUT = 1.0  # After that the caller asks again, and may still get the earlier response.
_RESPONSE_TYPES = get_args(Response.__value__)


class NodeClient:
    def __init__(self, federation: Federation, name: str, identity: Identity, transport: Transport) -> None:
        self.federation = federation
        self.name = name
        self.transport = transport
        self._codec = EnvelopeCodec(name, identity)
        self._counters = itertools.count(1)
        self._node_keys: dict[str, bytes] = {}
        self._pending: dict[str, tuple[Request, int]] = {}  # By role, with the first counter under which it was sent.
        self._responses: defaultdict[str, asyncio.Queue[Response]] = defaultdict(asyncio.Queue)
        self._last_counters: dict[str, int] = {}

    def _send_request(self, role: str) -> None:
        node_key = self._node_keys.get(role, b"")
        request = self._pending[role][0] if node_key else None
        self.transport.publish(role, self._codec.seal_message(role, node_key, next(self._counters), request))

    def handle_connect(self) -> None:
        for role in self._pending:
            self._send_request(role)

    def handle_packet(self, sender: str, packet: bytes) -> None:
        if sender not in self._pending:
            return
        with suppress(ValueError):
            envelope = self._codec.verify_packet(sender, self.federation.roles[sender].public_key or "", packet)
            min_counter = max(self._pending[sender][1], self._last_counters.get(sender, 0) + 1)
            if not self._codec.is_for_this_process(envelope) or envelope.counter < min_counter:
                return
            self._last_counters[sender] = envelope.counter
            if envelope.ciphertext:
                self._responses[sender].put_nowait(self._codec.open_envelope(envelope, *_RESPONSE_TYPES))
                del self._pending[sender]
            else:
                self._node_keys[sender] = envelope.sender_key
                self._send_request(sender)

    async def call_node(self, role: str, request: Request) -> Response | None:
        """Return None if the node does not respond in time."""
        if self._pending.get(role, [None])[0] != request:
            self._pending[role] = request, next(self._counters)
            self._responses.pop(role, None)
        self._send_request(role)
        try:
            return await asyncio.wait_for(self._responses[role].get(), _RESPONSE_TIMEOUT)
        except TimeoutError:
            return None

    async def wait_for_response(self, role: str, request: Request, timeout: float) -> Response | None:
        deadline = time.monotonic() + timeout
        while (response := await self.call_node(role, request)) is None and time.monotonic() < deadline:
            pass
        return response

    async def call_nodes(self, roles: Sequence[str], request: Request, timeout: float) -> dict[str, Response | None]:
        responses = await asyncio.gather(*(self.wait_for_response(role, request, timeout) for role in roles))
        if not any(responses) and self.transport.connection_error:
            raise SessionError(self.transport.connection_error)
        return dict(zip(roles, responses, strict=True))


def run_as_analyst[Result](
    federation_path: Path,
    name: str,
    paths: CredentialPaths,
    broker: str | None,
    act: Callable[[NodeClient], Awaitable[Result]],
) -> Coroutine[object, None, Result]:
    """Return a coroutine that connects, and runs `act`."""
    federation = load_federation(federation_path, {"broker": broker} if broker else None)
    if name not in federation.analyst_names:
        raise InputError(
            f'{federation_path} has no analyst "{name}".{format_suggestion(name, federation.analyst_names)}'
        )
    location = CredentialLocation(name, str(federation_path.parent), paths, federation.broker or "")
    identity = load_member_identity(federation, location)

    async def connect_and_act() -> Result:
        client = NodeClient(federation, name, identity, create_control_transport(federation, location))
        connection = asyncio.ensure_future(client.transport.run(client.handle_connect, client.handle_packet))
        action = asyncio.ensure_future(act(client))
        try:
            await asyncio.wait([connection, action], return_when=asyncio.FIRST_COMPLETED)
            if not action.done():
                connection.result()  # The broker refused the login.
            return action.result()
        finally:
            action.cancel()
            await asyncio.wait([action])  # It may still tell the nodes.
            connection.cancel()
            await asyncio.gather(connection, action, return_exceptions=True)

    return connect_and_act()
