"""A PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.environment import create_requirement_mark
from tests.support.processes import get_free_port

PASSWORD = "correct-horse-17"
_PROGRAM_DIRECTORY = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
needs_postgresql = create_requirement_mark("PostgreSQL", _PROGRAM_DIRECTORY)


@contextmanager
def start_postgresql():
    """Yield a URL without the password. The server refuses to run as root."""
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:

        def run_program(name, *arguments):
            command = [_PROGRAM_DIRECTORY / name, "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, capture_output=True)

        Path(directory, "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)
        port = get_free_port()
        run_program(
            "initdb",
            "-U",
            "ppdm",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--locale=C.UTF-8",
            "--no-sync",
        )
        options = f"-p {port} -h 127.0.0.1 -k {directory} -F"
        run_program("pg_ctl", "start", "-l", f"{directory}/log", "-o", options)
        try:
            yield f"postgresql://ppdm@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")
