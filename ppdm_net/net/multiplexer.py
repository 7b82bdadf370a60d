"""Several logical channels over one channel. Their messages travel in batches, and so share rounds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import override

import numpy as np

from ppdm_net.arrays import split_by_cost
from ppdm_net.generators import suspend_coroutine
from ppdm_net.net.channel import Channel
from ppdm_net.net.metrics import Phase
from ppdm_net.serialization import Message, encode_message

_MAX_BATCH_BYTES = 1 << 25


class MessageBatch(Message, frozen=True):
    messages: list[tuple[int, bytes]]  # Each with the index of its logical channel.
    is_last: bool  # Whether this batch completes the round.


class LogicalChannel(Channel):
    """Its user must run under `run_coroutines_in_lockstep`."""

    def __init__(self, parent: Channel, phase: Phase, transmit: Callable[[bytes], object]) -> None:
        super().__init__(parent.peer_name, parent.meter, transmit, parent.get_wire_size, parent.transcript)
        self._phase = phase

    @property
    @override
    def phase(self) -> Phase:
        return self._phase

    @override
    async def send(self, message: Message) -> None:
        data = encode_message(message)
        self.meter.reassign_bytes(self._phase, sent_bytes=len(data))
        self.transmit(data)

    @override
    async def _receive_bytes(self) -> bytes:
        while self.inbox.empty():
            await suspend_coroutine()
        data = self.inbox.get_nowait()
        self.meter.reassign_bytes(self._phase, received_bytes=len(data))
        return data


class Multiplexer:
    def __init__(self, channel: Channel, phases: Sequence[Phase]) -> None:
        """Create a logical channel for each of `phases`, under which its bytes are counted."""
        self._channel = replace(channel, transcript=None)
        self._outbox: list[tuple[int, bytes]] = []
        self.channels = [
            LogicalChannel(channel, phase, partial(self._queue_message, index)) for index, phase in enumerate(phases)
        ]

    def _queue_message(self, channel_index: int, data: bytes) -> None:
        self._outbox.append((channel_index, data))

    @property
    def has_queued_messages(self) -> bool:
        return bool(self._outbox)

    async def send_batch(self) -> None:
        messages, self._outbox = self._outbox, []
        sizes = np.array([len(data) for _, data in messages], np.int64)
        for part in list(split_by_cost(sizes, _MAX_BATCH_BYTES)) or [slice(0, 0)]:
            await self._channel.send(MessageBatch(messages[part], part.stop == len(messages)))

    async def receive_batch(self) -> None:
        while True:
            batch = await self._channel.receive(MessageBatch)
            for channel_index, data in batch.messages:
                self.channels[channel_index].inbox.put_nowait(data)
            if batch.is_last:
                return
