"""Drivers for generators that yield requests and receive responses, and for coroutines that run in lockstep."""

import types
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from functools import partial
from typing import cast


def run_generator[Request, Response, Result](
    generator: Generator[Request, Response, Result], respond: Callable[[Request], Response]
) -> Result:
    try:
        request = next(generator)
        while True:
            request = generator.send(respond(request))
    except StopIteration as stop:
        return cast("Result", stop.value)


def run_generators_in_lockstep[Request, Response, Result](
    generators: Sequence[Generator[Request, Response, Result]], respond: Callable[[list[Request]], Sequence[Response]]
) -> list[Result]:
    """Every generator must yield equally often. `respond` answers one request of each."""
    results: list[Result] = []
    steps: list[Callable[[], Request]] = [generator.__next__ for generator in generators]
    while True:
        requests = []
        for step in steps:
            try:
                requests.append(step())
            except StopIteration as stop:
                results.append(stop.value)
        if not requests:
            return results
        steps = [
            partial(generator.send, response) for generator, response in zip(generators, respond(requests), strict=True)
        ]


async def run_generator_async[Request, Response, Result](
    generator: Generator[Request, Response, Result], respond: Callable[[Request], Awaitable[Response]]
) -> Result:
    try:
        request = next(generator)
        while True:
            request = generator.send(await respond(request))
    except StopIteration as stop:
        return cast("Result", stop.value)


@types.coroutine
def suspend_coroutine() -> Generator[None]:
    """Return control to `run_coroutines_in_lockstep`."""
    yield


async def run_coroutines_in_lockstep[Result](
    coroutines: Sequence[Coroutine[object, None, Result]],
    on_suspended: Callable[[], Awaitable[None]],
    max_concurrency: int | None = None,
) -> list[Result]:
    """Resume each coroutine in turn, and call `on_suspended` whenever all have called `suspend_coroutine`.

    Unlike that of asyncio tasks, the order does not depend on timing, so it is the same at every role.
    """
    results: dict[int, Result] = {}
    pending_indices = deque(range(len(coroutines)))
    try:
        while pending_indices:
            suspended_indices: list[int] = []
            while pending_indices and len(suspended_indices) != max_concurrency:
                index = pending_indices.popleft()
                try:
                    coroutines[index].send(None)
                    suspended_indices.append(index)
                except StopIteration as stop:
                    results[index] = stop.value
            if suspended_indices:
                pending_indices.extendleft(reversed(suspended_indices))
                await on_suspended()
    finally:
        for coroutine in coroutines:
            coroutine.close()
    return [results[index] for index in range(len(coroutines))]
