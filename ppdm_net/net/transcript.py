"""A role's transcript for the audit: each message that it received, and local values as ground truth."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from ppdm_net.errors import InputError
from ppdm_net.net.metrics import Phase

TRANSCRIPT_FILE = "view.bin"
BROKER_TRANSCRIPT_FILE = "broker-view.bin"
_MAGIC = b"ppdm view 2\n"
_LENGTH_SIZE = 8


class TranscriptEntry(msgspec.Struct, frozen=True, array_like=True):
    sender: str  # The role itself for a local value.
    phase: Phase
    message_type: str
    data: bytes


class TranscriptWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._lock = threading.Lock()
        file.write(_MAGIC)

    def append_entry(self, entry: TranscriptEntry) -> None:
        data = msgspec.msgpack.encode(entry)
        with self._lock:
            self._file.write(len(data).to_bytes(_LENGTH_SIZE) + data)
            self._file.flush()


def read_transcript(path: Path) -> Iterator[TranscriptEntry]:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise InputError(f"{path} was not recorded by this release. Run the session again with --record.")
        while length_bytes := file.read(_LENGTH_SIZE):
            yield msgspec.msgpack.decode(file.read(int.from_bytes(length_bytes)), type=TranscriptEntry)
