"""Running the command line, brokers and roles as processes."""

import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from ppdm_net.crypto.identity import Identity
from ppdm_net.launch.brokers import create_listener, find_mosquitto
from tests.support.sessions import write_file

PPDM = [sys.executable, "-m", "ppdm_net"]


def run_cli(*arguments, status=0, cwd=None):
    """Return standard output and standard error."""
    result = subprocess.run([*PPDM, *map(str, arguments)], capture_output=True, text=True, timeout=240, cwd=cwd)
    assert not re.search("Traceback|Internal error", result.stderr), result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@contextmanager
def start_process(*command, cwd=None):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, command)), cwd=cwd, **output) as process:
        try:
            yield process
        finally:
            process.kill()


def get_free_port():
    with create_listener() as listener:
        return listener.getsockname()[1]


def wait_for_port(port, process):
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def wait_for_output(process, text):
    assert any(text in line for line in iter(process.stdout.readline, "")), f"the process ended before {text!r}"


@contextmanager
def start_broker(broker, port, *config_lines):
    """Yield the URL of the embedded broker, or of a Mosquitto with default settings and `config_lines`."""
    config = "\n".join([f"listener {port} 127.0.0.1", "allow_anonymous true", *config_lines, ""])
    commands = {
        "mosquitto": [find_mosquitto(), "-c", write_file("mosquitto.conf", config)],
        "embedded": [*PPDM, "broker", "--port", port],
    }
    with start_process(*commands[broker]) as process:
        wait_for_port(port, process)
        yield f"mqtt://127.0.0.1:{port}"


def generate_key_options(url, *parties, **settings):
    """Write each role's key into `s/`. Return the `--set` options for the public keys, the broker and `settings`."""
    for role in ("server", *parties):
        identity = Identity()
        write_file(f"s/{role}.key", identity.private_key)
        settings["server.public_key" if role == "server" else f"party.{role}.public_key"] = identity.public_key
    return [f"--set={key}={value}" for key, value in (settings | {"broker": url}).items()]


def start_roles(stack, path, options, *roles):
    commands = {role: ["server"] if role == "server" else ["party", "--name", role, "--public-data"] for role in roles}
    return {
        role: stack.enter_context(start_process(*PPDM, *command, path, *options, "--out", "out"))
        for role, command in commands.items()
    }


def wait_until(get_result, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := get_result()):
        assert time.monotonic() < deadline, "The condition did not hold in time."
        time.sleep(0.02)
    return result
