"""The signed and encrypted packets between an analyst and a node.

Each process has an ephemeral X25519 key. A packet names both keys and a counter, and is signed with the sender's
identity. A node answers a packet for any other key with only its present key. So the broker reads nothing, and a packet
is useless to another process, or to the same node after a restart.
"""

from ppdm_net.config.federation import Federation
from ppdm_net.crypto.aead import decrypt_padded, encrypt_padded
from ppdm_net.crypto.identity import SIGNATURE_SIZE, Identity, verify_signature
from ppdm_net.crypto.key_exchange import EphemeralKeyPair
from ppdm_net.errors import InputError
from ppdm_net.net.address import MANAGED_BROKERS
from ppdm_net.net.mqtt import MqttTransport
from ppdm_net.net.topics import compute_topic_root
from ppdm_net.runtime.credentials import CredentialLocation, load_broker_address, load_key_file
from ppdm_net.serialization import Message, decode_message, encode_message

_SIGNATURE_DOMAIN = b"ppdm-net node 1 "
_CONTROL_NAME = "\0control"


class Envelope(Message, frozen=True):
    sender: str
    receiver: str
    sender_key: bytes
    receiver_key: bytes
    counter: int  # It increases with each request, and a response repeats it.
    ciphertext: bytes


def create_control_transport(federation: Federation, location: CredentialLocation) -> MqttTransport:
    topic_root = compute_topic_root(federation.server.public_key, _CONTROL_NAME)
    return MqttTransport(load_broker_address(location), topic_root, location.role, timeout=30)


def load_member_identity(federation: Federation, location: CredentialLocation) -> Identity:
    if location.broker in ("", *MANAGED_BROKERS):
        raise InputError("The federation file needs `broker`, the URL of a running broker.")
    return load_key_file(location, federation.roles)


class EnvelopeCodec:
    def __init__(self, name: str, identity: Identity) -> None:
        self._name = name
        self._identity = identity
        self._key_pair = EphemeralKeyPair()

    def _derive_key(self, peer_key: bytes, sender: str, receiver: str) -> bytes:
        return self._key_pair.compute_shared_secret(peer_key, _SIGNATURE_DOMAIN).derive_key(f"{sender} to {receiver}")

    def seal_message(self, peer: str, peer_key: bytes, counter: int, message: Message | None) -> bytes:
        """Without `message`, the packet only announces this process's key."""
        ciphertext = b""
        if message is not None:
            ciphertext = encrypt_padded(self._derive_key(peer_key, self._name, peer), encode_message(message))
        body = encode_message(Envelope(self._name, peer, self._key_pair.public_key, peer_key, counter, ciphertext))
        return self._identity.sign(_SIGNATURE_DOMAIN + body) + body

    def verify_packet(self, peer: str, public_key: str, packet: bytes) -> Envelope:
        """Raise `ValueError` unless `peer` signed the packet for this role."""
        signature, body = packet[:SIGNATURE_SIZE], packet[SIGNATURE_SIZE:]
        if not verify_signature(public_key, _SIGNATURE_DOMAIN + body, signature):
            raise ValueError("its signature does not match the sender's `public_key`")
        envelope = decode_message(body, Envelope)
        if (envelope.sender, envelope.receiver) != (peer, self._name):
            raise ValueError("it was signed for another receiver")
        return envelope

    def is_for_this_process(self, envelope: Envelope) -> bool:
        return envelope.receiver_key == self._key_pair.public_key

    def open_envelope[M: Message](self, envelope: Envelope, *message_types: type[M]) -> M:
        """Raise `ValueError` unless it contains one of `message_types`."""
        key = self._derive_key(envelope.sender_key, envelope.sender, self._name)
        return decode_message(decrypt_padded(key, envelope.ciphertext), *message_types)
