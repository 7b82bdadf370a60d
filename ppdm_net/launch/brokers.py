"""The brokers that ppdm starts itself."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from ppdm_net.errors import InputError, SessionError
from ppdm_net.files import read_project_file

LOOPBACK = "127.0.0.1"
_LISTEN_BACKLOG = 512
_POLL_INTERVAL = 0.005


def create_listener(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    """Connections queue on the socket immediately, so no role has to wait for the broker to start."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_LISTEN_BACKLOG)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
    return listener


def create_mosquitto_config(*extra_lines: str) -> str:
    return "\n".join([read_project_file("brokers/mosquitto.conf"), *extra_lines, ""])


def find_mosquitto() -> str | None:
    return shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"]))


def start_mosquitto(config_directory: Path) -> tuple[subprocess.Popen[bytes], int]:
    """Start Mosquitto on a free loopback port. Return the process and the port."""
    executable = find_mosquitto()
    if not executable:
        raise InputError("Mosquitto is not installed. Install it (apt install mosquitto), or use --broker embedded.")
    with create_listener() as probe:
        port = probe.getsockname()[1]
    config_path = config_directory / "mosquitto.conf"
    config_path.write_text(create_mosquitto_config(f"listener {port} {LOOPBACK}", "allow_anonymous true"), "utf-8")
    devnull = subprocess.DEVNULL
    process = subprocess.Popen([executable, "-c", config_path], stdin=devnull, stdout=devnull, stderr=devnull)
    while process.poll() is None:
        with socket.socket() as client:
            if client.connect_ex((LOOPBACK, port)) == 0:
                return process, port
        time.sleep(_POLL_INTERVAL)
    raise SessionError(f"Mosquitto did not start (exit status {process.returncode}). Version 2 is required.")
