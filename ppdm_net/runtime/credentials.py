"""A role's private key, password and certificates, from options or from files beside the session."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from ppdm_net.config.schema import KeyHolder, Session
from ppdm_net.crypto.identity import Identity, is_public_key
from ppdm_net.errors import InputError
from ppdm_net.files import read_text
from ppdm_net.net.address import PASSWORD_VARIABLE, BrokerAddress
from ppdm_net.runtime.jobs import CredentialPaths, Job

CA_FILE = "ca.crt"


class CredentialLocation(NamedTuple):
    role: str
    directory: str  # Of the default files.
    paths: CredentialPaths
    broker: str

    @classmethod
    def from_job(cls, job: Job) -> Self:
        return cls(job.role, job.session_directory, job.credential_paths, job.broker)

    @property
    def key_path(self) -> Path:
        return Path(self.paths.key_file or Path(self.directory, f"{self.role}.key"))


def check_public_keys(roles: Mapping[str, KeyHolder]) -> None:
    for name, role in roles.items():
        if not role.public_key:
            raise InputError(f"The session file has no `public_key` for {name}. Its site gets one from `ppdm keygen`.")
        if not is_public_key(role.public_key):
            raise InputError(f"The `public_key` of {name} is not one that `ppdm keygen` printed. Copy all of it.")


def load_key_file(location: CredentialLocation, roles: Mapping[str, KeyHolder]) -> Identity:
    check_public_keys(roles)
    path = location.key_path
    text = read_text(path, "the private key")
    try:
        identity = Identity(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if identity.public_key != roles[location.role].public_key:
        raise InputError(
            f"{path} is the wrong key: it does not belong to the `public_key` of {location.role}. "
            f"Its own public key is {identity.public_key}"
        )
    return identity


def load_identity(job: Job) -> Identity:
    return (
        Identity(job.private_key)
        if job.private_key
        else load_key_file(CredentialLocation.from_job(job), job.session.roles)
    )


def load_broker_address(location: CredentialLocation) -> BrokerAddress:
    def find_file(explicit_path: str | None, default_name: str) -> Path | None:
        path = Path(explicit_path or Path(location.directory, default_name))
        return path if explicit_path or path.exists() else None

    paths, role = location.paths, location.role
    password = None if paths.password_file else os.environ.get(PASSWORD_VARIABLE)
    password_path = find_file(paths.password_file, f"{role}.password")
    if not password and password_path:
        password = read_text(password_path, "the password file")
    return copy.replace(
        BrokerAddress.parse_url(location.broker),
        password=password and password.strip("\r\n"),
        ca_file=find_file(paths.ca_file, CA_FILE),
        certificate_file=find_file(paths.certificate_file, f"{role}.crt"),
        certificate_key_file=find_file(paths.certificate_key_file, f"{role}.crt.key"),
    )


def assign_ephemeral_identities(session: Session) -> tuple[Session, dict[str, str]]:
    """Return the session with a new public key for each role, and the private keys."""
    identities = {role: Identity() for role in session.roles}
    session = session.replace_role_keys(
        {role: {"public_key": identity.public_key} for role, identity in identities.items()}
    )
    return session, {role: identity.private_key for role, identity in identities.items()}
