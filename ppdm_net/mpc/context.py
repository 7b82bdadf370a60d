"""The channels, keys and randomness of a party and of the server."""

import copy
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import override

from ppdm_net.config.schema import SERVER, Session
from ppdm_net.crypto.aead import decrypt_padded, decrypt_with_random_nonce, encrypt_padded, encrypt_with_random_nonce
from ppdm_net.crypto.key_exchange import KEY_SIZE, SharedSecret
from ppdm_net.crypto.prg import KeystreamSequence, PairwiseMasks
from ppdm_net.net.channel import Channel
from ppdm_net.net.handshake.base import HandshakeResult
from ppdm_net.net.metrics import Phase, TrafficMeter
from ppdm_net.net.transcript import TranscriptEntry, TranscriptWriter
from ppdm_net.serialization import Message, encode_message

_DEALER_LABEL = "dealer"


class GroupCiphertexts(Message, frozen=True):
    """Encrypted among the parties. The server only relays them."""

    ciphertexts: list[bytes]


class Barrier(Message, frozen=True):
    pass


@dataclass
class RoleContext(ABC):
    session: Session
    name: str
    meter: TrafficMeter
    transcript: TranscriptWriter | None
    handshake: HandshakeResult
    _child_count: int = field(default=0, init=False)

    @property
    @abstractmethod
    def phase(self) -> Phase: ...

    def _derive_child_handshake(self) -> HandshakeResult:
        self._child_count += 1
        shared_secrets = self.handshake.shared_secrets
        return copy.replace(
            self.handshake,
            shared_secrets={peer: self._derive_child_secret(secret) for peer, secret in shared_secrets.items()},
        )

    def _derive_child_secret(self, secret: SharedSecret) -> SharedSecret:
        return secret.derive_secret(f"child {self._child_count}")

    def record_local_value(self, create_message: Callable[[], Message]) -> None:
        """Under `--record`, add ground truth for the audit to this role's transcript."""
        if self.transcript:
            message = create_message()
            entry = TranscriptEntry(self.name, self.phase, type(message).__name__, encode_message(message))
            self.transcript.append_entry(entry)


@dataclass
class PartyContext(RoleContext):
    server: Channel
    group_secret: SharedSecret = field(init=False)  # All parties have it, and the server does not.
    private_randomness: KeystreamSequence = field(default_factory=KeystreamSequence)

    @property
    @override
    def phase(self) -> Phase:
        return self.server.phase

    def create_child(self, server: Channel) -> PartyContext:
        """Return a context with independent keys. Every role must create its children in the same order."""
        handshake = self._derive_child_handshake()
        child = PartyContext(self.session, self.name, self.meter, self.transcript, handshake, server)
        child.group_secret = self._derive_child_secret(self.group_secret)
        return child

    @property
    def party_names(self) -> list[str]:
        return self.handshake.party_names

    @cached_property
    def index(self) -> int:
        return self.party_names.index(self.name)

    @cached_property
    def pairwise_masks(self) -> PairwiseMasks:
        peer_secrets = [self.handshake.shared_secrets[name] for name in self.party_names if name != self.name]
        keys = [secret.derive_key("masks") for secret in peer_secrets]
        return PairwiseMasks(keys[: self.index], keys[self.index :])

    @cached_property
    def shared_randomness(self) -> KeystreamSequence:
        """Keystreams that every party reads, in the same order."""
        return KeystreamSequence(self.group_secret.derive_key("shared randomness"))

    @cached_property
    def indexed_randomness(self) -> KeystreamSequence:
        """Keystreams whose index the server assigns, for queries that involve only some parties."""
        return KeystreamSequence(self.group_secret.derive_key("indexed randomness"))

    @cached_property
    def dealer_randomness(self) -> KeystreamSequence:
        """Keystreams that only this party and the server have, from which it reads its shares."""
        return KeystreamSequence(self.handshake.shared_secrets[SERVER].derive_key(_DEALER_LABEL))

    def encrypt_for_group(self, plaintext: bytes) -> bytes:
        return encrypt_padded(self.group_secret.derive_key("group encryption"), plaintext)

    def decrypt_from_group(self, ciphertext: bytes) -> bytes:
        return decrypt_padded(self.group_secret.derive_key("group encryption"), ciphertext)

    async def establish_group_secret(self) -> None:
        """The first party generates the secret, and encrypts it to each other party."""
        first_name, *other_names = self.party_names

        def get_transport_key(peer_name: str) -> bytes:
            return self.handshake.shared_secrets[peer_name].derive_key("group secret")

        if self.name == first_name:
            material = secrets.token_bytes(KEY_SIZE)
            await self.server.send(
                GroupCiphertexts([encrypt_with_random_nonce(get_transport_key(name), material) for name in other_names])
            )
        else:
            message = await self.server.receive(GroupCiphertexts)
            material = decrypt_with_random_nonce(get_transport_key(first_name), message.ciphertexts[0])
        self.group_secret = SharedSecret(material, self.handshake.run_id.encode())

    async def all_gather(self, plaintext: bytes) -> list[bytes]:
        """Return every party's `plaintext`, in party order. The server cannot read them."""
        await self.server.send(GroupCiphertexts([self.encrypt_for_group(plaintext)]))
        message = await self.server.receive(GroupCiphertexts)
        return [self.decrypt_from_group(ciphertext) for ciphertext in message.ciphertexts]

    async def wait_at_barrier(self) -> None:
        """Return once every role has reached its barrier."""
        await self.server.send(Barrier())
        await self.server.receive(Barrier)


@dataclass
class ServerContext(RoleContext):
    parties: list[Channel]
    _next_stream_index: int = 0
    _dealer_randomness: dict[str, KeystreamSequence] = field(default_factory=dict)

    @property
    @override
    def phase(self) -> Phase:
        return self.parties[0].phase

    def create_child(self, parties: list[Channel]) -> ServerContext:
        handshake = self._derive_child_handshake()
        return ServerContext(self.session, self.name, self.meter, self.transcript, handshake, parties)

    def get_dealer_randomness(self, party_name: str) -> KeystreamSequence:
        if party_name not in self._dealer_randomness:
            key = self.handshake.shared_secrets[party_name].derive_key(_DEALER_LABEL)
            self._dealer_randomness[party_name] = KeystreamSequence(key)
        return self._dealer_randomness[party_name]

    async def broadcast(self, message: Message) -> None:
        for party in self.parties:
            await party.send(message)

    async def gather[M: Message](self, *message_types: type[M]) -> list[M]:
        return [await party.receive(*message_types) for party in self.parties]

    async def relay_group_secret(self) -> None:
        first_party, *other_parties = self.parties
        message = await first_party.receive(GroupCiphertexts)
        for party, ciphertext in zip(other_parties, message.ciphertexts, strict=True):
            await party.send(GroupCiphertexts([ciphertext]))

    async def relay_all_gather(self) -> None:
        messages = await self.gather(GroupCiphertexts)
        await self.broadcast(GroupCiphertexts([message.ciphertexts[0] for message in messages]))

    async def wait_at_barrier(self) -> None:
        await self.gather(Barrier)
        await self.broadcast(Barrier())

    def reserve_stream_indices(self, count: int) -> int:
        """Return the first of `count` unused indices of the parties' `indexed_randomness`."""
        first_index = self._next_stream_index
        self._next_stream_index += count
        return first_index
