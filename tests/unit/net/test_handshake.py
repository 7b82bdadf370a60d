import copy

import numpy as np
import pytest

from ppdm_net import SessionError
from ppdm_net.config.schema import Partition, PartyConfig, Session
from ppdm_net.crypto.identity import Identity
from ppdm_net.net.handshake.base import HandshakeConfig, Start
from ppdm_net.net.handshake.party import PartyHandshake
from ppdm_net.net.handshake.server import ServerHandshake
from ppdm_net.runtime.credentials import assign_ephemeral_identities


class Handshakes:
    """Creates the handshakes of one session, and collects their packets by receiver."""

    def __init__(self, party_names, timeout=5):
        parties = tuple(PartyConfig(name=name) for name in party_names)
        session = Session(task="c45", partition=Partition.HORIZONTAL, party=parties)
        self.session, self.private_keys = assign_ephemeral_identities(session)
        self.timeout = timeout
        self.packets = {role: [] for role in session.roles}

    def create_role(self, role):
        identity = Identity(self.private_keys[role])
        config = HandshakeConfig(
            self.session, {}, role, identity, lambda receiver, data: self.packets[receiver].append(data), self.timeout
        )
        return (ServerHandshake if role == "server" else PartyHandshake)(config, 0)


def test_replayed_packets_of_earlier_runs_do_not_reset_the_timeout():
    handshakes = Handshakes("ab")
    for _ in range(2):
        handshakes.create_role("server").handle_connect(0)
    party = handshakes.create_role("a")
    with pytest.raises(SessionError, match="silent for 5 s"):
        for now in range(10):
            party.handle_packet("server", handshakes.packets["a"][-(now % 2)], now)
            party.handle_timer(now)


def test_the_server_limits_its_retries_for_many_parties():
    handshakes = Handshakes([f"p{index}" for index in range(100)], timeout=60)
    server = handshakes.create_role("server")
    for now in np.arange(0.1, 20, 0.1):
        server.handle_timer(now)
    assert 2 <= len(handshakes.packets["p0"]) <= 5


@pytest.mark.parametrize(
    ("alter_keys", "message"),
    [
        (lambda keys: keys[:2], "other parties than the session file allows"),
        (lambda keys: keys[::-1], "other parties than the session file allows"),
        (lambda keys: [*keys[:2], keys[2]._replace(ephemeral_key=b"k" * 32)], "a key for c that c did not sign"),
    ],
    ids=["omitted party", "reordered parties", "substituted key"],
)
def test_a_party_rejects_an_altered_start(alter_keys, message):
    handshakes = Handshakes("abc")
    server = handshakes.create_role("server")
    parties = {name: handshakes.create_role(name) for name in "abc"}
    server.handle_connect(0)
    for name, party in parties.items():
        party.handle_packet("server", handshakes.packets[name][-1], 0)
        server.handle_packet(name, handshakes.packets["server"][-1], 0)
    start = server._verify_message("server", handshakes.packets["a"][-1], Start)
    packet = server._sign_message(copy.replace(start, party_keys=alter_keys(start.party_keys)))
    with pytest.raises(SessionError, match=message):
        parties["a"].handle_packet("server", packet, 0)
