"""Starts Flower's SuperLink and three SuperNodes on loopback, and runs flower_app.py: flower_sum.py LENGTH"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

PROJECT = f"""[project]
name = "sums"
version = "1.0.0"
dependencies = []
[tool.flwr.app]
publisher = "benchmark"
components = {{ serverapp = "flower_app:server", clientapp = "flower_app:client" }}
config = {{ length = {sys.argv[1]} }}
"""

with ExitStack() as cleanup:
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    (app := home / "sums").mkdir()
    (app / "pyproject.toml").write_text(PROJECT)
    shutil.copy(Path(__file__).with_name("flower_app.py"), app)
    (home / "config.toml").write_text('[superlink.trial]\naddress = "127.0.0.1:8000"\ninsecure = true\n')
    os.environ |= {"FLWR_HOME": str(home), "FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def start_service(*command: str) -> None:
        cleanup.callback(cleanup.enter_context(subprocess.Popen([*command, "--insecure"])).terminate)

    start_service("flower-superlink", "--disable-runtime-dependency-installation")
    while socket.socket().connect_ex(("127.0.0.1", 8000)):
        time.sleep(0.05)
    for port in ("9094", "9095", "9096"):
        start_service("flower-supernode", "--superlink", "127.0.0.1:8000", "--port", port)
    log = subprocess.run(["flwr", "run", app, "trial", "--stream"], capture_output=True, text=True, timeout=300)
    assert "received 3 results and 0 failures" in log.stdout + log.stderr, log
