"""The handshake's messages, and what its two sides share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ppdm_net import __version__
from ppdm_net.config.schema import SERVER, Session
from ppdm_net.crypto.identity import SIGNATURE_SIZE, Identity, verify_signature
from ppdm_net.crypto.key_exchange import EphemeralKeyPair, SharedSecret
from ppdm_net.errors import PpdmError
from ppdm_net.net.fingerprint import compute_fingerprint, find_differing_names
from ppdm_net.net.stream import PacketType
from ppdm_net.serialization import Message, decode_message, encode_message

_PACKET_PREFIX = bytes([PacketType.HANDSHAKE])
HELLO_PACKET = _PACKET_PREFIX  # Unsigned. A party requests the current `Init` with it.
SIGNATURE_DOMAIN = b"ppdm-net roll call "
MISMATCH_TIMEOUT = 4.0  # Seconds to wait for a matching role after hearing one with other parameters.
_MIN_RETRY_INTERVAL = 0.5
_MAX_INITS_PER_SECOND = 25  # Over all parties. More would overload a slow broker.


class Init(Message, frozen=True):
    version: str
    nonce: bytes
    sequence_number: int
    fingerprint: bytes


class Ready(Message, frozen=True):
    version: str
    nonce: bytes
    sequence_number: int
    fingerprint: bytes
    name: str
    ephemeral_key: bytes


class SignedPartyKey(NamedTuple):
    """The fields from which a party reconstructs another's `Ready` to verify its signature."""

    name: str
    ephemeral_key: bytes
    sequence_number: int
    signature: bytes


class Start(Message, frozen=True):
    nonce: bytes
    ephemeral_key: bytes
    party_keys: list[SignedPartyKey]


class Rejection(Message, frozen=True):
    ephemeral_key: bytes  # Of the rejected process.
    exit_status: int
    reason: str


class Mismatch(NamedTuple):
    first_seen: float
    description: str


@dataclass(frozen=True)
class HandshakeConfig:
    session: Session
    parameters: Mapping[str, object]  # By session key. A listener can test guesses at these.
    local_role: str
    identity: Identity
    send_packet: Callable[[str, bytes], None]
    timeout: float


@dataclass(frozen=True)
class HandshakeResult:
    run_id: str
    party_names: list[str]
    shared_secrets: dict[str, SharedSecret]  # With each other role.


def format_mismatch(first_role: str, second_role: str, keys: Sequence[str]) -> str:
    key_list = ", ".join(f"`{key}`" for key in keys) or "a key"
    return (
        f"The session files of {first_role} and {second_role} differ in {key_list}. "
        "Use one file everywhere or, if these are two sessions, give each a `name`."
    )


def get_signature(packet: bytes) -> bytes:
    return packet[len(_PACKET_PREFIX) : len(_PACKET_PREFIX) + SIGNATURE_SIZE]


class Handshake(ABC):
    def __init__(self, config: HandshakeConfig, now: float) -> None:
        session = config.session
        self._config = config
        self._public_keys = {name: role.public_key or "" for name, role in session.roles.items()}
        self._key_pair = EphemeralKeyPair()
        self._wait_start = now
        self.retry_interval = max(
            _MIN_RETRY_INTERVAL, min(len(session.party) / _MAX_INITS_PER_SECOND, session.timeout / 6)
        )
        self._last_send_time = now - self.retry_interval
        self._mismatches: dict[str, Mismatch] = {}
        self.result: HandshakeResult | None = None

    @abstractmethod
    def handle_connect(self, now: float) -> None: ...

    @abstractmethod
    def handle_packet(self, sender: str, packet: bytes, now: float) -> None: ...

    @abstractmethod
    def handle_timer(self, now: float) -> None: ...

    @abstractmethod
    def send_abort(self, error: PpdmError) -> None: ...

    def _compute_fingerprint(self, nonce: bytes) -> bytes:
        key = hashlib.sha256(nonce + self._public_keys[SERVER].encode()).digest()
        return compute_fingerprint(key, self._config.parameters)

    def _check_parameters(self, sender: str, message: Init | Ready, now: float) -> bool:
        """Return whether the sender's version and parameters match. Record the difference otherwise."""
        fingerprint = self._compute_fingerprint(message.nonce)
        if (message.version, message.fingerprint) == (__version__, fingerprint):
            return True
        local_role = self._config.local_role
        if message.version != __version__:
            description = (
                f"{sender} runs ppdm-net {message.version} and {local_role} {__version__}. Install one version."
            )
        else:
            differing_keys = find_differing_names(self._config.parameters, fingerprint, message.fingerprint)
            description = format_mismatch(sender, local_role, differing_keys)
            if "party.name" in differing_keys:
                description += " A party that the server's file does not list is unknown to it."
        self._mismatches.setdefault(sender, Mismatch(now, description))
        return False

    def _sign_message(self, message: Message) -> bytes:
        body = encode_message(message)
        return _PACKET_PREFIX + self._config.identity.sign(SIGNATURE_DOMAIN + body) + body

    def _verify_message[M: Message](self, sender: str, packet: bytes, *message_types: type[M]) -> M | None:
        body = packet[len(_PACKET_PREFIX) + SIGNATURE_SIZE :]
        public_key = self._public_keys.get(sender)
        if not public_key or not verify_signature(public_key, SIGNATURE_DOMAIN + body, get_signature(packet)):
            return None
        try:
            return decode_message(body, *message_types)
        except msgspec.DecodeError:
            return None

    def _derive_secrets(self, start: Start) -> None:
        salt = hashlib.sha256(encode_message(start)).digest()
        party_keys = {party.name: party.ephemeral_key for party in start.party_keys}
        shared_secrets = {
            role: self._key_pair.compute_shared_secret(key, salt)
            for role, key in {SERVER: start.ephemeral_key, **party_keys}.items()
            if role != self._config.local_role
        }
        self.result = HandshakeResult(salt.hex()[:16], list(party_keys), shared_secrets)
