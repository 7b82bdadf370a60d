"""The interface to an unreliable network, whose packets may be lost, duplicated, reordered or forged."""

from collections.abc import Callable
from typing import Protocol

type PacketHandler = Callable[[str, bytes], None]  # Receives the claimed sender and the packet.


class Transport(Protocol):
    sent_bytes: int
    received_bytes: int
    connection_error: str | None  # Why there is no connection at present.

    @property
    def published_bytes(self) -> int:
        """`sent_bytes`, plus the bytes in the send queue."""

    async def run(self, on_connect: Callable[[], None], on_packet: PacketHandler) -> None:
        """Stay connected until `close`. Raise only for an error that a retry cannot fix."""

    def publish(self, peer: str, packet: bytes) -> None:
        """Queue a packet. Without a connection it is dropped."""

    async def diagnose_connection(self) -> str | None:
        """Return why the broker is unusable, or None if it responds."""

    def close(self) -> None:
        """Make `run` return once the broker has the queued packets."""

    def get_wire_size(self, peer: str, packet_size: int) -> int:
        """Return the bytes on the wire for a packet of `packet_size` bytes."""
