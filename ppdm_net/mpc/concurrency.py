"""Running several protocol instances in the same rounds. Each has its own channels, keys and randomness.

A party sends one batch of messages at the start, and one in response to each batch from the server. The server sends
only when it has all responses, so the instances stay in lockstep.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager

from ppdm_net.errors import SessionError
from ppdm_net.generators import run_coroutines_in_lockstep, suspend_coroutine
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.net.metrics import Phase
from ppdm_net.net.multiplexer import Multiplexer

MEMORY_BUDGET_BYTES = 640 << 20  # For all instances that a party runs at a time.

type Instance[Context, Result] = tuple[Phase, Callable[[Context], Coroutine[object, None, Result]]]


class MemoryBudget:
    """Lets the server delay an instance whose size only it knows. An instance that runs alone never waits."""

    def __init__(self) -> None:
        self._reserved_bytes = 0

    @asynccontextmanager
    async def reserve_bytes(self, byte_count: int) -> AsyncIterator[None]:
        while self._reserved_bytes and self._reserved_bytes + byte_count > MEMORY_BUDGET_BYTES:
            await suspend_coroutine()
        self._reserved_bytes += byte_count
        yield
        self._reserved_bytes -= byte_count


async def run_party_instances[Result](
    party: PartyContext, instances: Sequence[Instance[PartyContext, Result]], instance_bytes: int
) -> list[Result]:
    """`instance_bytes` limits how many run at a time. The parties may differ in it."""
    if len(instances) == 1:
        return [await instances[0][1](party)]
    multiplexer = Multiplexer(party.server, [phase for phase, _ in instances])

    async def exchange_batches() -> None:
        await multiplexer.send_batch()
        await multiplexer.receive_batch()

    coroutines = [
        run_instance(party.create_child(channel))
        for (_, run_instance), channel in zip(instances, multiplexer.channels, strict=True)
    ]
    max_concurrency = max(1, MEMORY_BUDGET_BYTES // max(1, instance_bytes))
    results = await run_coroutines_in_lockstep(coroutines, exchange_batches, max_concurrency)
    await multiplexer.send_batch()
    return results


async def run_server_instances(server: ServerContext, instances: Sequence[Instance[ServerContext, None]]) -> None:
    if len(instances) == 1:
        await instances[0][1](server)
        return
    multiplexers = [Multiplexer(party, [phase for phase, _ in instances]) for party in server.parties]

    async def exchange_batches() -> None:
        receivers = [multiplexer for multiplexer in multiplexers if multiplexer.has_queued_messages]
        for multiplexer in receivers:
            await multiplexer.send_batch()
        for multiplexer in receivers:
            await multiplexer.receive_batch()

    async def continue_instances() -> None:
        if not any(multiplexer.has_queued_messages for multiplexer in multiplexers):
            raise SessionError("The server and the parties are waiting for each other's messages.")
        await exchange_batches()

    for multiplexer in multiplexers:
        await multiplexer.receive_batch()
    coroutines = [
        run_instance(server.create_child([multiplexer.channels[index] for multiplexer in multiplexers]))
        for index, (_, run_instance) in enumerate(instances)
    ]
    await run_coroutines_in_lockstep(coroutines, continue_instances)
    await exchange_batches()
