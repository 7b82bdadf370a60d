"""Writing a deployment: a directory for each role, and one for Mosquitto."""

import copy
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from ppdm_net.config.document import Settings, apply_settings, read_document, serialize_session
from ppdm_net.config.federation import (
    FEDERATION_FILE,
    Federation,
    is_federation_document,
    load_federation,
    serialize_federation,
)
from ppdm_net.config.schema import Session
from ppdm_net.crypto.identity import Identity
from ppdm_net.deploy import mosquitto
from ppdm_net.deploy.certificates import issue_certificates
from ppdm_net.errors import InputError
from ppdm_net.files import SESSION_FILE, StagingDirectory, check_paths_absent, read_text, write_file, write_secret
from ppdm_net.net.address import BrokerAddress
from ppdm_net.runtime.credentials import CA_FILE, check_public_keys
from ppdm_net.runtime.plan import load_session

BROKER_DIRECTORY = "broker"

type Roster = Session | Federation  # Either names a broker and the roles with their keys.


@dataclass(frozen=True)
class ProvisionResult:
    is_update: bool
    added_roles: list[str]  # These got a password.
    removed_roles: list[str]
    roles_with_generated_keys: list[str]


@dataclass(frozen=True)
class _ExistingDeployment:
    """What is retained when a deployment is provisioned again."""

    roster: Roster
    password_hashes: dict[str, str]
    ca_certificate: str
    broker_config: str


def load_roster(path: Path, settings: Settings | None = None) -> Roster:
    is_federation = is_federation_document(apply_settings(read_document(path), settings or {}))
    return load_federation(path, settings) if is_federation else load_session(path, settings)


def get_roster_file_name(roster: Roster) -> str:
    return FEDERATION_FILE if isinstance(roster, Federation) else SESSION_FILE


def _load_deployment(directory: Path, file_name: str) -> _ExistingDeployment | None:
    broker_directory = directory / BROKER_DIRECTORY
    if not (broker_directory / mosquitto.PASSWORD_FILE).exists():
        return None
    ca_path = min(directory.glob(f"*/{CA_FILE}"), default=broker_directory / CA_FILE)
    return _ExistingDeployment(
        load_roster(directory / file_name),
        mosquitto.parse_password_file(read_text(broker_directory / mosquitto.PASSWORD_FILE, "the password file")),
        read_text(ca_path, "the CA certificate"),
        read_text(broker_directory / mosquitto.CONFIG_FILE, "the broker's configuration"),
    )


def _parse_broker_url(url: str | None, existing: _ExistingDeployment | None) -> BrokerAddress:
    broker = BrokerAddress.parse_url(url) if url else None
    if not broker or not broker.uses_tls or broker.user:
        raise InputError("Provisioning needs the URL at which the roles reach the broker: --broker mqtts://HOST:8883.")
    certified_host = BrokerAddress.parse_url(existing.roster.broker or "").host if existing else broker.host
    if broker.host != certified_host:
        raise InputError(
            f'This deployment\'s certificate is for the host "{certified_host}", not "{broker.host}". '
            "Provision into a new --out to move the broker."
        )
    return broker


def _assign_public_keys(roster: Roster, existing: _ExistingDeployment | None) -> tuple[Roster, dict[str, Identity]]:
    """Give each role without a `public_key` its existing one, or else a new identity."""
    existing_keys = {name: role.public_key for name, role in existing.roster.roles.items()} if existing else {}
    public_keys = {name: role.public_key or existing_keys.get(name) for name, role in roster.roles.items()}
    identities = {name: Identity() for name, public_key in public_keys.items() if not public_key}
    public_keys |= {name: identity.public_key for name, identity in identities.items()}
    roster = roster.replace_role_keys({name: {"public_key": public_key} for name, public_key in public_keys.items()})
    check_public_keys(roster.roles)
    return roster, identities


def _write_broker_identity(broker_directory: Path, host: str) -> str:
    """Write the files that an update leaves unchanged. Return the CA certificate."""
    certificates = issue_certificates(host)
    write_secret(broker_directory / mosquitto.KEY_FILE, certificates.private_key)
    write_file(broker_directory / mosquitto.CERTIFICATE_FILE, certificates.certificate)
    write_file(broker_directory / CA_FILE, certificates.ca_certificate)
    return certificates.ca_certificate


def provision_deployment(
    roster: Roster, broker_url: str | None, bind_address: str | None, output_directory: Path
) -> ProvisionResult:
    """Write a deployment. If `output_directory` has one, update it and keep the credentials of its roles."""
    file_name = get_roster_file_name(roster)
    existing = _load_deployment(output_directory, file_name)
    broker_url = broker_url or roster.broker or (existing.roster.broker if existing else None)
    broker = _parse_broker_url(broker_url, existing)
    roster, identities = _assign_public_keys(cast("Roster", copy.replace(roster, broker=broker_url)), existing)
    config = existing.broker_config if existing else mosquitto.create_config()
    config = mosquitto.set_listener(config, broker.port, bind_address)
    existing_hashes = existing.password_hashes if existing else {}
    passwords = {role: secrets.token_urlsafe(24) for role in roster.roles if role not in existing_hashes}
    hashes = {role: existing_hashes.get(role) or mosquitto.hash_password(passwords[role]) for role in roster.roles}
    check_paths_absent(output_directory / role / f"{role}.key" for role in identities)

    text = serialize_federation(roster) if isinstance(roster, Federation) else serialize_session(roster)
    new_entries = [] if existing else [file_name, BROKER_DIRECTORY, *roster.roles]
    with StagingDirectory(output_directory, new_entries) as staging:
        broker_directory = staging.path / BROKER_DIRECTORY
        ca_certificate = existing.ca_certificate if existing else _write_broker_identity(broker_directory, broker.host)
        write_file(broker_directory / mosquitto.CONFIG_FILE, config)
        write_file(broker_directory / mosquitto.START_FILE, mosquitto.START_SCRIPT, permissions=0o777)
        write_secret(broker_directory / mosquitto.PASSWORD_FILE, mosquitto.format_password_file(hashes))
        write_secret(
            broker_directory / mosquitto.ACL_FILE,
            mosquitto.format_acl_file(roster.roles, is_federated=isinstance(roster, Federation)),
        )
        for directory in ["", *roster.roles]:
            write_file(staging.path / directory / file_name, text)
        for role, password in passwords.items():
            write_secret(staging.path / role / f"{role}.password", password + "\n")
            write_file(staging.path / role / CA_FILE, ca_certificate)
        for role, identity in identities.items():
            write_secret(staging.path / role / f"{role}.key", identity.private_key + "\n")
        staging.commit_with_overwrite()
    removed_roles = [role for role in existing_hashes if role not in hashes]
    return ProvisionResult(existing is not None, list(passwords), removed_roles, list(identities))
