"""The contents of a provisioned Mosquitto's files."""

import base64
import hashlib
import ipaddress
import re
import secrets
from collections.abc import Iterable

from ppdm_net.errors import InputError
from ppdm_net.launch.brokers import create_mosquitto_config
from ppdm_net.net.topics import get_topic_acl

CONFIG_FILE = "mosquitto.conf"
PASSWORD_FILE = "passwords"
ACL_FILE = "acl"
CERTIFICATE_FILE = "broker.crt"
KEY_FILE = "broker.key"
START_FILE = "start.sh"
START_SCRIPT = r"""#!/bin/sh
# Starts Mosquitto with the files in this directory.
set -eu
cd "$(dirname "$0")"
PATH=$PATH:/usr/sbin:/usr/local/sbin
program=$(command -v mosquitto) || { echo "Mosquitto is not installed." >&2; exit 1; }

# Mosquitto 2.1 deprecates password_file and acl_file in favour of two plugins, which 2.0 does not have.
substitution=
for directory in "$(dirname "$program")"/../lib*/ "$(dirname "$program")"/../lib/*/; do
    if [ -e "${directory}mosquitto_password_file.so" ] && [ -e "${directory}mosquitto_acl_file.so" ]; then
        substitution="s#^(password_file|acl_file) #global_plugin ${directory}mosquitto_\\1.so\\
plugin_opt_\\1 #"
    fi
done

# Started as root, Mosquitto would switch to its own account, which cannot read the secrets here.
{ sed -E "$substitution" mosquitto.conf; echo "user $(id -un)"; } >.running.conf
exec "$program" -c .running.conf
"""
_PBKDF2_ITERATIONS = 101  # Mosquitto's default. The passwords are random, so they need no stretching.
_LISTENER_LINE = re.compile(r"^listener \d+(.*)$", re.MULTILINE)


def create_config() -> str:
    return create_mosquitto_config(
        "listener 8883",
        f"certfile {CERTIFICATE_FILE}",
        f"keyfile {KEY_FILE}",
        "allow_anonymous false",
        f"password_file {PASSWORD_FILE}",
        f"acl_file {ACL_FILE}",
    )


def set_listener(config: str, port: int, bind_address: str | None) -> str:
    """Set the port of the first listener, and its address if one is given."""
    if bind_address is not None:
        try:
            ipaddress.ip_address(bind_address)
        except ValueError:
            raise InputError(f'--bind must be an IP address of the broker\'s machine, got "{bind_address}".') from None
    return _LISTENER_LINE.sub(
        lambda match: f"listener {port}" + (f" {bind_address}" if bind_address else match[1]), config, count=1
    )


def hash_password(password: str) -> str:
    """Return a hash in Mosquitto's PBKDF2-SHA512 format."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _PBKDF2_ITERATIONS)
    return f"$7${_PBKDF2_ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def format_password_file(hashes_by_user: dict[str, str]) -> str:
    return "".join(f"{user}:{password_hash}\n" for user, password_hash in hashes_by_user.items())


def parse_password_file(text: str) -> dict[str, str]:
    return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)


def format_acl_file(roles: Iterable[str], *, is_federated: bool) -> str:
    lines = []
    for role in roles:
        lines += [
            f"user {role}",
            *(f"topic {access} {topic}" for access, topic in get_topic_acl(role, is_federated=is_federated)),
            "",
        ]
    return "\n".join(lines)
