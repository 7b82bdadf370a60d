"""A session whose roles run on their own hosts, through the user's OpenSSH client and its configuration."""

import copy
import shlex
from functools import partial
from pathlib import PurePosixPath

import msgspec

from ppdm_net.config.schema import RoleConfig
from ppdm_net.errors import InputError, PpdmError, SessionError
from ppdm_net.files import COMMON_RESULT_FILES
from ppdm_net.launch.supervisor import ProcessSpec
from ppdm_net.net.address import MANAGED_BROKERS
from ppdm_net.runtime.credentials import assign_ephemeral_identities, check_public_keys
from ppdm_net.runtime.jobs import Job

_COMMAND_NOT_FOUND_STATUSES = (126, 127)
_SSH_ERROR_STATUS = 255


def _create_exit_error(role: RoleConfig, exit_status: int, stderr_text: str) -> PpdmError:
    if exit_status in _COMMAND_NOT_FOUND_STATUSES:
        return InputError(
            f"ppdm-net is not installed on {role.host}, or `{role.command}` is not on the PATH that ssh gives it. "
            "Copy the project or its wheel there and run `python3 -m pip install` on it; for a virtual "
            'environment, set the role\'s `command`, as in command = "/opt/ppdm/bin/ppdm".'
        )
    if exit_status == _SSH_ERROR_STATUS:
        return SessionError(f"ssh to {role.host} failed. {stderr_text}")
    return SessionError(f"The process on {role.host} ended with exit status {exit_status}. {stderr_text}".strip())


def _build_command(name: str, role: RoleConfig) -> list[str]:
    if not role.host or role.host.startswith("-") or not role.host.isprintable() or " " in role.host:
        raise InputError(f"--on ssh needs a `host` for {name}: a name that ssh knows, or USER@HOST.")
    prefix = "./" if role.command.startswith("~/") else ""  # ssh starts in the home directory.
    executable = prefix + shlex.quote(role.command.removeprefix("~/"))
    return ["ssh", "-T", "-o", "ServerAliveInterval=15", "--", role.host, f"{executable} role --remote"]


def create_ssh_processes(job: Job, output_subdirectory: str) -> list[ProcessSpec]:
    """If the session has public keys, each host uses its own private key. Otherwise ssh carries an ephemeral one."""
    if job.broker in MANAGED_BROKERS:
        raise InputError(
            "--on ssh needs a broker that every host reaches. Set `broker` in the session file, or --broker URL."
        )
    session = job.session
    private_keys: dict[str, str] = {}
    if any(role.public_key for role in session.roles.values()):
        check_public_keys(session.roles)
    else:
        session, private_keys = assign_ephemeral_identities(session)
    specs = []
    for name, role in session.roles.items():
        role_job = copy.replace(
            job,
            session=session,
            role=name,
            session_directory=role.directory,
            output_directory=str(PurePosixPath(role.directory, output_subdirectory)),
            returned_files=COMMON_RESULT_FILES,
            returns_predictions=False,
            private_key=private_keys.get(name),
            writes_report=True,
            is_launcher_remote=True,
        )
        request = msgspec.json.encode(role_job)
        specs.append(
            ProcessSpec(
                [name], _build_command(name, role), request, partial(_create_exit_error, role), needs_terminal=True
            )
        )
    return specs
