"""MQTT topic names. A topic is ppdm/SESSION/RECEIVER/SENDER."""

import hashlib

from ppdm_net.config.schema import SERVER, Session


def get_topic_root(session: Session) -> str:
    """Sessions with different server keys or different `name`s get different roots."""
    return compute_topic_root(session.server.public_key, session.name)


def compute_topic_root(server_key: str | None, name: str | None) -> str:
    digest = hashlib.sha256(f"{server_key} {name}".encode()).hexdigest()
    return f"ppdm/{digest[:10]}"


def format_topic(root: str, receiver: str, sender: str) -> str:
    return f"{root}/{receiver}/{sender}"


def get_topic_acl(role: str, *, is_federated: bool = False) -> list[tuple[str, str]]:
    """Return a role's (access, topic filter) pairs. Its topic to itself lets `ppdm check` test read access."""
    receivers = ["+"] if role == SERVER or is_federated else [SERVER, role]
    write_rules = [("write", format_topic("ppdm/+", receiver, role)) for receiver in receivers]
    return [("read", format_topic("ppdm/+", role, "+")), *write_rules]
