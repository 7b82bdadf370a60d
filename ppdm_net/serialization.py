"""Typed messages and their MessagePack encoding. Arrays are sent as raw bytes, and nothing is unpickled."""

import math
from compression import zstd
from functools import cache, reduce
from operator import or_
from typing import Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

MAX_MESSAGE_BYTES = 2**30
_MAX_DECOMPRESSED_BYTES = 2**33
_COMPRESSION_LEVEL = 1


class Message(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """The base of all that roles send to each other. The class name is the tag on the wire."""


def _encode_array(array: NDArray[np.generic]) -> tuple[str, tuple[int, ...], memoryview]:
    return array.dtype.str, array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _decode_array(_array_type: type, fields: tuple[str, tuple[int, ...], bytes]) -> NDArray[np.generic]:
    dtype, shape, data = fields
    return np.frombuffer(data, dtype).reshape(shape)


@cache
def _get_decoder(message_types: tuple[type[Message], ...]) -> msgspec.msgpack.Decoder[Message]:
    return msgspec.msgpack.Decoder(reduce(or_, message_types), dec_hook=_decode_array)


def encode_message(message: Message) -> bytes:
    return msgspec.msgpack.encode(message, enc_hook=_encode_array)


def decode_message[M: Message](data: bytes, *message_types: type[M]) -> M:
    """Raise `msgspec.DecodeError` unless `data` encodes one of `message_types`."""
    return cast("M", _get_decoder(message_types).decode(data))


class CompressedArray(Message, frozen=True):
    """An integer array, compressed with Zstandard."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def from_array(cls, array: NDArray[np.integer]) -> Self:
        dtype, shape, data = _encode_array(array)
        return cls(dtype, shape, zstd.compress(data, _COMPRESSION_LEVEL))

    def to_array(self) -> NDArray[np.integer]:
        """Decompress at most the bytes that `shape` declares, so that a short message cannot exhaust the memory."""
        byte_count = min(math.prod(self.shape) * np.dtype(self.dtype).itemsize, _MAX_DECOMPRESSED_BYTES)
        data = zstd.ZstdDecompressor().decompress(self.data, max_length=byte_count)
        return np.frombuffer(data, self.dtype).reshape(self.shape)
