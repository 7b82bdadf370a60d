"""A session with a container for each role and one for Mosquitto, on an internal network."""

import copy
import csv
import hashlib
import io
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path

import msgspec

from ppdm_net.config.locations import resolve_location
from ppdm_net.errors import InputError, SessionError
from ppdm_net.files import PACKAGE_DIRECTORY, RESULT_FILES, read_project_file, write_file
from ppdm_net.launch.brokers import create_mosquitto_config
from ppdm_net.launch.supervisor import ProcessSpec, summarize_stderr
from ppdm_net.runtime.credentials import assign_ephemeral_identities
from ppdm_net.runtime.jobs import Job

_BROKER_IMAGE = "eclipse-mosquitto:2"
_NOBODY_ID = 65534
_INPUT_DIRECTORY = "/site"
_SANDBOX_OPTIONS = ("--rm", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none")
_BUILD_STEPS = f"""COPY requirements.txt /
RUN pip install --no-cache-dir -r /requirements.txt
COPY ppdm_net /app/ppdm_net
RUN chmod -R a+rX /app && python3 -m compileall -q /app
ENV PYTHONPATH=/app
USER {_NOBODY_ID}
ENTRYPOINT ["python3", "-m", "ppdm_net"]
"""


def _run_docker(*arguments: str, check: bool = True) -> bool:
    if not shutil.which("docker"):
        raise InputError("Docker is not installed on this machine.")
    result = subprocess.run(
        ["docker", *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
    )
    if check and result.returncode:
        raise SessionError(f"`docker {arguments[0]}` failed: {summarize_stderr(result.stderr)}")
    return result.returncode == 0


def _build_image(extra: str | None) -> str:
    """Return the tag of an image of this installation. It is built once for each version of the source."""
    entries = (line.partition(";") for line in metadata.requires("ppdm-net") or [])
    requirements = "\n".join(
        name for name, _, marker in entries if not marker or marker.split()[-1].strip("'\"") == extra
    )
    source = b"".join(path.read_bytes() for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")))
    from_line = next(line for line in read_project_file("Dockerfile").splitlines() if line.startswith("FROM "))
    dockerfile = f"{from_line}\n{_BUILD_STEPS}"
    tag = "ppdm-net:" + hashlib.sha256((dockerfile + requirements).encode() + source).hexdigest()[:12]
    if not _run_docker("image", "inspect", tag, check=False):
        with tempfile.TemporaryDirectory() as context:
            shutil.copytree(PACKAGE_DIRECTORY, Path(context, "ppdm_net"), ignore=shutil.ignore_patterns("__pycache__"))
            write_file(Path(context, "requirements.txt"), requirements)
            write_file(Path(context, "Dockerfile"), dockerfile)
            _run_docker("build", "-t", tag, context)
    return tag


def _format_mount_option(source: Path, target: str) -> str:
    fields = io.StringIO()  # Docker parses the option as CSV.
    csv.writer(fields, lineterminator="").writerow(["type=bind", f"source={source}", f"target={target}", "readonly"])
    return f"--mount={fields.getvalue()}"


def _format_user_option(paths: Iterable[Path]) -> str:
    """Select the caller, who can read `paths`. For root, select their owner or else nobody."""
    candidates = [(os.getuid(), os.getgid())] if hasattr(os, "getuid") else []
    candidates += [(path.stat().st_uid, path.stat().st_gid) for path in paths]
    user_id, group_id = next((ids for ids in candidates if ids[0]), (_NOBODY_ID, _NOBODY_ID))
    return f"--user={user_id}:{group_id}"


def _find_input_files(job: Job) -> dict[str, dict[str, Path]]:
    """Return each role's files by session key."""
    files: dict[str, dict[str, Path]] = {role: {} for role in job.session.roles}
    for party in job.session.party:
        names = {"model": party.model} if job.session.uses_stored_model else {"data": party.data}
        for key, name in (names | {"predict": party.predict}).items():
            if name:
                path = resolve_location(Path(job.session_directory), name)
                if not isinstance(path, Path) or not path.exists():
                    raise InputError(
                        f"{party.name}: There is no file {path}. Docker mounts only a file or a directory."
                    )
                files[party.name][key] = path.absolute()
    return files


def _start_broker(network: str, container_name: str, config_directory: Path) -> None:
    config_path = config_directory / "mosquitto.conf"
    write_file(config_path, create_mosquitto_config("listener 1883", "allow_anonymous true"))
    config_path.chmod(0o644)
    options = [f"--network={network}", f"--name={container_name}", _format_user_option([])]
    mount = _format_mount_option(config_path, "/mosquitto/config/mosquitto.conf")
    _run_docker("run", "--detach", *_SANDBOX_OPTIONS, *options, mount, _BROKER_IMAGE)


@contextmanager
def prepare_containers(job: Job) -> Iterator[list[ProcessSpec]]:
    """Start the network and the broker, and yield the roles' commands. Remove all containers on exit."""
    host_paths = _find_input_files(job)
    container_paths = {
        role: {key: f"{_INPUT_DIRECTORY}/{key}/{path.name}" for key, path in paths.items()}
        for role, paths in host_paths.items()
    }
    session, private_keys = assign_ephemeral_identities(job.session.replace_role_keys(container_paths))
    image = _build_image("dp" if job.session.is_differentially_private else None)
    network = f"ppdm-{secrets.token_hex(4)}"
    broker_name = f"{network}-broker"
    container_names = {role: f"{network}-{index}" for index, role in enumerate(session.roles)}
    job = copy.replace(
        job,
        session=session,
        broker=f"mqtt://{broker_name}",
        session_directory=_INPUT_DIRECTORY,
        output_directory=None,
        returned_files=RESULT_FILES,
    )
    specs = []
    for role, paths in host_paths.items():
        mounts = [_format_mount_option(path, container_paths[role][key]) for key, path in paths.items()]
        options = [f"--network={network}", f"--name={container_names[role]}", _format_user_option(paths.values())]
        command = [
            "docker",
            "run",
            "--interactive",
            "--tmpfs=/tmp",
            *_SANDBOX_OPTIONS,
            *options,
            *mounts,
            image,
            "role",
        ]
        role_job = copy.replace(job, role=role, private_key=private_keys[role])
        specs.append(ProcessSpec([role], command, msgspec.json.encode(role_job)))
    with ExitStack() as cleanup:
        config_directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        cleanup.callback(_run_docker, "network", "rm", network, check=False)
        cleanup.callback(_run_docker, "rm", "--force", broker_name, *container_names.values(), check=False)
        _run_docker("network", "create", "--internal", network)
        _start_broker(network, broker_name, config_directory)
        yield specs
