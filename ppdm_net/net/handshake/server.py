"""The server's side of the handshake."""

import secrets
from typing import override

from ppdm_net import __version__
from ppdm_net.config.schema import SERVER
from ppdm_net.config.validation import is_valid_role_name
from ppdm_net.errors import InputError, PpdmError, SessionError
from ppdm_net.net.handshake.base import (
    HELLO_PACKET,
    MISMATCH_TIMEOUT,
    Handshake,
    HandshakeConfig,
    Init,
    Ready,
    Rejection,
    SignedPartyKey,
    Start,
    get_signature,
)

_RESPONSE_TTL_ROUNDS = 10  # A party counts as present for this many `Init`s after its last response.
_MAX_UNAUTHENTICATED_SENDERS = 100


class ServerHandshake(Handshake):
    def __init__(self, config: HandshakeConfig, now: float) -> None:
        super().__init__(config, now)
        self._nonce = secrets.token_bytes(16)
        self._sequence_number = 0
        self._init_packet = self._create_init_packet()
        self._start_packet = b""
        self._last_send_time = now
        self._responses: dict[str, SignedPartyKey] = {}  # The latest of each party.
        self._names_by_ephemeral_key: dict[bytes, str] = {}  # Of every process that responded.
        self._unauthenticated_senders: set[str] = set()

    def _create_init_packet(self) -> bytes:
        fingerprint = self._compute_fingerprint(self._nonce)
        return self._sign_message(Init(__version__, self._nonce, self._sequence_number, fingerprint))

    def _advance_sequence(self) -> None:
        self._sequence_number += 1
        self._init_packet = self._create_init_packet()

    @override
    def handle_connect(self, now: float) -> None:
        if not self.result:
            for name in self._config.session.party_names:
                self._config.send_packet(name, self._init_packet)

    @override
    def handle_packet(self, sender: str, packet: bytes, now: float) -> None:
        if not is_valid_role_name(sender) or sender == SERVER:
            return
        if packet == HELLO_PACKET:
            self._config.send_packet(sender, self._init_packet)
            return
        ready = self._verify_message(sender, packet, Ready)
        if not ready:
            if len(self._unauthenticated_senders) < _MAX_UNAUTHENTICATED_SENDERS:
                self._unauthenticated_senders.add(sender)
        elif ready.nonce == self._nonce and ready.name == sender:
            self._names_by_ephemeral_key[ready.ephemeral_key] = sender
            if self._check_parameters(sender, ready, now):
                response = SignedPartyKey(sender, ready.ephemeral_key, ready.sequence_number, get_signature(packet))
                self._handle_response(response)

    def _handle_response(self, response: SignedPartyKey) -> None:
        name = response.name
        previous = self._responses.get(name)
        is_same_process = previous is not None and previous.ephemeral_key == response.ephemeral_key
        duplicate_reason = (
            f'Two processes claim to be "{name}". Stop one or, if these are two sessions, give each a `name`.'
        )
        if self.result and not is_same_process:
            reason = duplicate_reason if previous else f"The session has started without {name}."
            self._send_rejection(response.ephemeral_key, SessionError(reason))
        elif self.result:
            if response.sequence_number == self._sequence_number:  # It answers an `Init` issued after `Start`.
                self._config.send_packet(name, self._start_packet)
        elif previous and not is_same_process and previous.sequence_number == response.sequence_number:
            raise SessionError(duplicate_reason)  # A restarted party would answer a later `Init`.
        elif not previous or response.sequence_number > previous.sequence_number:
            self._responses[name] = response
            if not self._get_absent_parties():
                self._start_session()

    def _get_absent_parties(self) -> list[str]:
        expiry = self._sequence_number - _RESPONSE_TTL_ROUNDS
        present = {name for name, response in self._responses.items() if response.sequence_number > expiry}
        return [name for name in self._config.session.party_names if name not in present]

    def _start_session(self) -> None:
        absent = self._get_absent_parties()
        names = [name for name in self._config.session.party_names if name not in absent]
        self._responses = {name: self._responses[name] for name in names}
        start = Start(self._nonce, self._key_pair.public_key, list(self._responses.values()))
        self._start_packet = self._sign_message(start)
        for name in names:
            self._config.send_packet(name, self._start_packet)
        self._derive_secrets(start)
        self._advance_sequence()

    @override
    def handle_timer(self, now: float) -> None:
        session = self._config.session
        is_timed_out = now - self._wait_start > self._config.timeout
        absent = self._get_absent_parties()
        for name, mismatch in self._mismatches.items():
            if name in absent and (is_timed_out or now - mismatch.first_seen > MISMATCH_TIMEOUT):
                raise InputError(mismatch.description)
        if is_timed_out and len(session.party) - len(absent) >= session.min_party_count:
            self._start_session()
        elif is_timed_out:
            raise self._create_timeout_error(absent)
        elif now - self._last_send_time >= self.retry_interval:
            self._last_send_time = now
            self._advance_sequence()
            self.handle_connect(now)

    def _create_timeout_error(self, absent: list[str]) -> SessionError:
        hints = []
        for name in sorted(self._unauthenticated_senders):
            if name in absent:
                hints.append(
                    f" Messages from {name} were not signed with its `public_key` in the server's session file."
                )
            elif name not in self._public_keys:
                hints.append(f' A client responded as "{name}", which is not a party in the server\'s session file.')
        return SessionError(
            f"{', '.join(absent)} did not respond within {self._config.timeout:g} s.{''.join(hints[:3])}"
        )

    def _send_rejection(self, ephemeral_key: bytes, error: PpdmError) -> None:
        packet = self._sign_message(Rejection(ephemeral_key, error.exit_status, str(error)))
        self._config.send_packet(self._names_by_ephemeral_key[ephemeral_key], packet)

    @override
    def send_abort(self, error: PpdmError) -> None:
        for ephemeral_key in self._names_by_ephemeral_key:
            self._send_rejection(ephemeral_key, error)
