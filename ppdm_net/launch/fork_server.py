"""The process that imports the libraries once, forks the broker and each role, and relays the roles' events."""

import asyncio
import copy
import gc
import importlib
import multiprocessing
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from ppdm_net.errors import InputError, PpdmError, SessionError
from ppdm_net.launch.child_process import EMBEDDED_BROKER_FLAG
from ppdm_net.launch.forking import import_library, preload_modules, preload_runtime, run_until_parent_exits
lazy from ppdm_net.config.schema import BROKER, POOLED, Session
lazy from ppdm_net.launch import brokers
lazy from ppdm_net.launch.embedded_broker import run_embedded_broker
lazy from ppdm_net.launch.link_emulation import run_link_proxies
lazy from ppdm_net.launch.local import LocalRequest
lazy from ppdm_net.net.address import EMBEDDED_BROKER, MOSQUITTO_BROKER, BrokerAddress
lazy from ppdm_net.net.link_profile import LinkProfile
lazy from ppdm_net.runtime.credentials import assign_ephemeral_identities
lazy from ppdm_net.runtime.jobs import Event, Failed, Job, Progress, call_on_stdin_close, read_request, write_event
lazy from ppdm_net.runtime.plan import resolve_plan
lazy from ppdm_net.runtime.process import execute_job

if sys.platform == "linux":
    _CONTEXT = multiprocessing.get_context("fork")
else:
    _CONTEXT = multiprocessing.get_context("spawn")


def _run_broker(listener: socket.socket) -> None:
    import_library("amqtt.broker", "amqtt.plugins.authentication", deferred_packages=("pwdlib", "websockets", "yaml"))
    gc.freeze()
    asyncio.run(run_embedded_broker(listener))


def _run_proxies(listeners: list[tuple[socket.socket, LinkProfile]], broker: BrokerAddress) -> None:
    asyncio.run(run_link_proxies(listeners, broker))


def _run_role(job: Job, pipe: Connection) -> None:
    lock = threading.Lock()

    def send_event(event: Event) -> None:
        with lock:
            pipe.send(event)

    send_event(execute_job(job, send_event))


def _preload_session(session: Session) -> None:
    plan = resolve_plan(session)
    if session.is_differentially_private:
        importlib.import_module("ppdm_net.runtime.private_steps")
        importlib.import_module("ppdm_net.runtime.private_study").get_total_rho(session.privacy)  # It is cached.
    unused_names = ["sql"] if session.is_differentially_private else ["sql", "private_learner"]
    preload_modules([type(plan.task), type(plan.protocol)], unused_names)


def _get_loopback_url(port: int) -> str:
    return str(BrokerAddress(brokers.LOOPBACK, port))


class _ProcessGroup:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._services_by_sentinel: dict[int, BaseProcess] = {}
        self._roles_by_pipe: dict[Connection, BaseProcess] = {}
        self._embedded_broker: tuple[BaseProcess, str] | None = None  # With its URL.

    def _start_process(self, name: str, target: Callable[[], None]) -> BaseProcess:
        process = _CONTEXT.Process(target=run_until_parent_exits, args=(target,), name=name)
        process.start()
        self._cleanup.callback(process.join)
        self._cleanup.callback(process.kill)
        return process

    def _start_service(self, name: str, target: Callable[[], None]) -> BaseProcess:
        process = self._start_process(name, target)
        self._services_by_sentinel[process.sentinel] = process
        return process

    def start_embedded_broker(self) -> None:
        with brokers.create_listener() as listener:
            process = self._start_service(BROKER, partial(_run_broker, listener))
            self._embedded_broker = process, _get_loopback_url(listener.getsockname()[1])

    def select_broker(self, broker: str) -> str:
        """Return the URL of the broker, which is `broker` itself if it is not a managed one."""
        if self._embedded_broker:
            embedded_process, url = self._embedded_broker
            if broker == EMBEDDED_BROKER:
                return url
            del self._services_by_sentinel[embedded_process.sentinel]
            embedded_process.kill()
            embedded_process.join()
        if broker == MOSQUITTO_BROKER:
            with tempfile.TemporaryDirectory() as directory:
                process, port = brokers.start_mosquitto(Path(directory))
            self._cleanup.callback(process.wait)
            self._cleanup.callback(process.kill)
            return _get_loopback_url(port)
        return broker

    def start_link_proxies(self, broker_url: str, links: dict[str, LinkProfile]) -> dict[str, str]:
        """Return the URL through which each role in `links` reaches the broker."""
        broker = BrokerAddress.parse_url(broker_url)
        if broker.uses_tls or broker.user:
            raise InputError("--link needs a plain mqtt://HOST:PORT broker.")
        listeners = {role: self._cleanup.enter_context(brokers.create_listener()) for role in links}
        self._start_service("links", partial(_run_proxies, [(listeners[role], links[role]) for role in links], broker))
        return {role: _get_loopback_url(listener.getsockname()[1]) for role, listener in listeners.items()}

    def start_role(self, job: Job) -> None:
        read_end, write_end = _CONTEXT.Pipe(duplex=False)
        self._roles_by_pipe[read_end] = self._start_process(job.role, partial(_run_role, job, write_end))
        write_end.close()

    def relay_events(self) -> None:
        """Return when every role has ended, or when the launcher closes standard input."""
        stop_signal, stop_trigger = _CONTEXT.Pipe(duplex=False)
        call_on_stdin_close(stop_trigger.close)
        while self._roles_by_pipe:
            for ready in wait([stop_signal, *self._roles_by_pipe, *self._services_by_sentinel]):
                if ready is stop_signal:
                    return
                if isinstance(ready, int):
                    write_event(_create_death_event(self._services_by_sentinel.pop(ready)))
                elif isinstance(ready, Connection):
                    self._relay_role_event(ready)

    def _relay_role_event(self, pipe: Connection) -> None:
        try:
            event: Event = pipe.recv()
        except EOFError, OSError:
            event = _create_death_event(self._roles_by_pipe[pipe])
        write_event(event)
        if not isinstance(event, Progress):
            del self._roles_by_pipe[pipe]


def _create_death_event(process: BaseProcess) -> Failed:
    process.join()
    return Failed.from_error(process.name, SessionError(f"The process died (exit status {process.exitcode})."))


def _start_session(group: _ProcessGroup, request: LocalRequest) -> None:
    os.environ.update(request.plugin_environment)
    job = request.job
    if job.role == POOLED:
        gc.freeze()
        group.start_role(job)
        return
    broker_url = group.select_broker(job.broker)
    proxy_urls = group.start_link_proxies(broker_url, request.links) if request.links else {}
    _preload_session(job.session)
    session, private_keys = assign_ephemeral_identities(job.session)
    for role, private_key in private_keys.items():
        url = proxy_urls.get(role, broker_url)
        group.start_role(copy.replace(job, session=session, role=role, broker=url, private_key=private_key))


def main() -> None:
    gc.disable()  # Imports create little garbage. Each child enables it again.
    with ExitStack() as cleanup:
        group = _ProcessGroup(cleanup)
        try:
            if EMBEDDED_BROKER_FLAG in sys.argv:
                group.start_embedded_broker()
            preload_runtime()
            _start_session(group, read_request(LocalRequest))
            gc.enable()
            group.relay_events()
        except PpdmError as error:
            write_event(Failed.from_error(BROKER, error))
    os._exit(0)


if __name__ == "__main__":
    main()
