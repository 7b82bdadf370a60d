"""A party's side of the handshake."""

from typing import override

from ppdm_net import __version__
from ppdm_net.config.schema import SERVER
from ppdm_net.crypto.identity import verify_signature
from ppdm_net.errors import InputError, PpdmError, SessionError, create_error
from ppdm_net.net.handshake.base import (
    HELLO_PACKET,
    MISMATCH_TIMEOUT,
    SIGNATURE_DOMAIN,
    Handshake,
    HandshakeConfig,
    Init,
    Ready,
    Rejection,
    Start,
)
from ppdm_net.serialization import encode_message


class PartyHandshake(Handshake):
    """Answers every valid `Init` until it has a `Start`, so that a replayed `Init` cannot capture it."""

    def __init__(self, config: HandshakeConfig, now: float) -> None:
        super().__init__(config, now)
        self._last_init_packet = b""
        self._last_init_time = 0.0
        self._sequence_numbers: dict[bytes, int] = {}  # By nonce. Only a higher one shows that the server is alive.

    @override
    def handle_connect(self, now: float) -> None:
        if not self.result:
            self._last_send_time = now
            self._config.send_packet(SERVER, HELLO_PACKET)

    @override
    def handle_packet(self, sender: str, packet: bytes, now: float) -> None:
        is_duplicate = packet == self._last_init_packet and now - self._last_init_time < self.retry_interval
        if self.result or sender != SERVER or is_duplicate:
            return
        local_key = self._key_pair.public_key
        match self._verify_message(SERVER, packet, Init, Start, Rejection):
            case Init() as init:
                self._last_init_packet = packet
                self._last_init_time = now
                self._send_ready(init, now)
            case Rejection() as rejection if rejection.ephemeral_key == local_key:
                raise create_error(rejection.exit_status, rejection.reason, is_relayed=True)
            case Start() as start if any(party.ephemeral_key == local_key for party in start.party_keys):
                self._verify_start(start)
                self._derive_secrets(start)

    def _send_ready(self, init: Init, now: float) -> None:
        is_new = init.sequence_number > self._sequence_numbers.get(init.nonce, -1)
        if self._check_parameters(SERVER, init, now) and is_new:
            self._sequence_numbers[init.nonce] = init.sequence_number
            self._wait_start = now
        fingerprint = self._compute_fingerprint(init.nonce)
        name = self._config.local_role
        ready = Ready(__version__, init.nonce, init.sequence_number, fingerprint, name, self._key_pair.public_key)
        self._last_send_time = now
        self._config.send_packet(SERVER, self._sign_message(ready))

    def _verify_start(self, start: Start) -> None:
        """Keep the server from omitting a party, and from substituting its own key for a party's."""
        session = self._config.session
        names = [party.name for party in start.party_keys]
        if names != [name for name in session.party_names if name in names] or len(names) < session.min_party_count:
            raise SessionError("The server started the session with other parties than the session file allows.")
        fingerprint = self._compute_fingerprint(start.nonce)
        for name, ephemeral_key, sequence_number, signature in start.party_keys:
            ready = Ready(__version__, start.nonce, sequence_number, fingerprint, name, ephemeral_key)
            if not verify_signature(self._public_keys[name], SIGNATURE_DOMAIN + encode_message(ready), signature):
                raise SessionError(f"The server relayed a key for {name} that {name} did not sign.")

    @override
    def handle_timer(self, now: float) -> None:
        timeout = self._config.timeout
        is_timed_out = now - self._wait_start > timeout
        has_matching_server = bool(self._sequence_numbers)
        mismatch = self._mismatches.get(SERVER)
        mismatch_timeout = MISMATCH_TIMEOUT + 1 + self.retry_interval  # The server's rejection should arrive first.
        if mismatch and not has_matching_server and (is_timed_out or now - mismatch.first_seen > mismatch_timeout):
            raise InputError(mismatch.description)
        if is_timed_out and has_matching_server:
            raise SessionError(f"The server has been silent for {timeout:g} s.")
        if is_timed_out:
            raise SessionError(
                f"The server did not respond within {timeout:g} s. Check that it is running on the same broker, and "
                "that both session files have the same `name` and server `public_key`."
            )
        if now - self._last_send_time > 2 * self.retry_interval:
            self.handle_connect(now)

    @override
    def send_abort(self, error: PpdmError) -> None:
        """Send nothing: a party that leaves before `Start` is reported as absent."""
