"""Running a primitive among parties and a server that are connected by queues."""

import asyncio
import secrets
from collections import defaultdict
from functools import partial

import numpy as np

from ppdm_net.config.schema import Partition, PartyConfig, PrivacyConfig, Session
from ppdm_net.crypto.key_exchange import SharedSecret
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.relay import RelayComplete, relay_until
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.net.channel import Channel
from ppdm_net.net.handshake.base import HandshakeResult
from ppdm_net.net.metrics import TrafficMeter


def run_primitive(compute, inputs, min_count=3, uploads=None):
    """Call `compute(party, input)` at each party. Return the results, and the dealer's summed requests.

    `uploads` collects each party's encoded messages by its index.
    """
    names = [f"p{index}" for index in range(len(inputs))]
    parties = tuple(PartyConfig(name=name) for name in names)
    session = Session(
        task="c45", partition=Partition.VERTICAL, party=parties, privacy=PrivacyConfig(min_count=min_count)
    )
    pair_secrets = defaultdict(lambda: SharedSecret(secrets.token_bytes(32), b""))
    server_view = []

    def create_arguments(role):
        shared_secrets = {peer: pair_secrets[frozenset([role, peer])] for peer in session.roles}
        return session, role, TrafficMeter(lambda phase: None), None, HandshakeResult("run", names, shared_secrets)

    def send_upload(party_index, uplink, data):
        if uploads is not None:
            uploads.setdefault(party_index, []).append(data)
        uplink.put_nowait(data)

    async def run_party(party, local_input):
        await party.establish_group_secret()
        result = await compute(party, local_input)
        await party.server.send(RelayComplete())
        return result

    async def run_server(server):
        await server.relay_group_secret()
        await relay_until(server, RelayComplete)

    async def run_roles():
        server = ServerContext(*create_arguments("server"), [])
        server.record_local_value = lambda create_message: server_view.append(create_message())
        coroutines = []
        for name, local_input in zip(names, inputs, strict=True):
            uplink, downlink = asyncio.Queue(), asyncio.Queue()
            server.parties.append(Channel(name, server.meter, downlink.put_nowait, int, inbox=uplink))
            arguments = create_arguments(name)
            channel = Channel(
                "server", arguments[2], partial(send_upload, names.index(name), uplink), int, inbox=downlink
            )
            coroutines.append(run_party(PartyContext(*arguments, channel), local_input))
        return await asyncio.gather(*coroutines, run_server(server))

    return asyncio.run(run_roles())[:-1], server_view


def compute_on_shares(compute, values, party_count=3, uploads=None):
    """Share signed integers, apply `compute(arithmetic, share)`, and return the opened result and the dealer's view."""

    async def run_party(party, summand):
        arithmetic = SharedArithmetic(party)
        result = await compute(arithmetic, await arithmetic.share_sum(Ring.INTEGERS, summand))
        return await arithmetic.open_values(Ring.INTEGERS, result, [0])

    summands = [np.zeros(np.shape(values), np.uint64)] * (party_count - 1) + [
        np.array(values, np.int64).view(np.uint64)
    ]
    results, server_view = run_primitive(run_party, summands, uploads=uploads)
    return results[0].view(np.int64).tolist(), server_view
