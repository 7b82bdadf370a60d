"""The network as a protocol sees it: typed messages to and from one peer, complete and in order."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from ppdm_net.errors import SessionError
from ppdm_net.net.metrics import Phase, TrafficMeter
from ppdm_net.net.transcript import TranscriptEntry, TranscriptWriter
from ppdm_net.serialization import Message, decode_message, encode_message


@dataclass
class Channel:
    peer_name: str
    meter: TrafficMeter
    transmit: Callable[[bytes], object]
    get_wire_size: Callable[[int], int]
    transcript: TranscriptWriter | None = None
    inbox: asyncio.Queue[bytes] = field(default_factory=asyncio.Queue)

    @property
    def phase(self) -> Phase:
        return self.meter.phase

    async def send(self, message: Message) -> None:
        data = encode_message(message)
        self.meter.count_sent(self.peer_name, type(message).__name__, len(data), self.get_wire_size(len(data)))
        self.transmit(data)

    async def _receive_bytes(self) -> bytes:
        with self.meter.measure_wait():
            data = await self.inbox.get()
        self.meter.count_received(len(data), self.get_wire_size(len(data)))
        return data

    async def receive[M: Message](self, *message_types: type[M]) -> M:
        data = await self._receive_bytes()
        try:
            message = decode_message(data, *message_types)
        except msgspec.DecodeError:
            expected = ", ".join(message_type.__name__ for message_type in message_types)
            raise SessionError(
                f'Invalid message from {self.peer_name} in phase "{self.phase}": expected {expected}.'
            ) from None
        if self.transcript:
            self.transcript.append_entry(TranscriptEntry(self.peer_name, self.phase, type(message).__name__, data))
        return message
