"""A federation file: the broker, and the names and public keys of the server, the sites and the analysts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import msgspec
import tomli_w

from ppdm_net.config.document import Document, Settings, apply_settings, read_document
from ppdm_net.config.loader import convert_section
from ppdm_net.config.schema import SERVER, Section
from ppdm_net.config.validation import validate_roles
from ppdm_net.errors import InputError

FEDERATION_FILE = "federation.toml"


class Member(Section, frozen=True, kw_only=True):
    name: str
    public_key: str | None = None


class ServerMember(Section, frozen=True, kw_only=True):
    public_key: str | None = None


class Federation(Section, frozen=True, kw_only=True):
    format: Literal[1] = 1
    broker: str | None = None
    server: ServerMember = ServerMember()
    party: tuple[Member, ...]
    analyst: tuple[Member, ...] = ()

    @property
    def party_names(self) -> list[str]:
        return [party.name for party in self.party]

    @property
    def analyst_names(self) -> list[str]:
        return [analyst.name for analyst in self.analyst]

    @property
    def roles(self) -> dict[str, Member | ServerMember]:
        return {SERVER: self.server, **{member.name: member for member in (*self.party, *self.analyst)}}

    def replace_role_keys(self, keys_by_role: Mapping[str, Mapping[str, str | None]]) -> Self:
        def replace_keys[M: Section](name: str, member: M) -> M:
            return msgspec.structs.replace(member, **keys_by_role.get(name, {}))

        return msgspec.structs.replace(
            self,
            server=replace_keys(SERVER, self.server),
            party=tuple(replace_keys(party.name, party) for party in self.party),
            analyst=tuple(replace_keys(analyst.name, analyst) for analyst in self.analyst),
        )


def is_federation_document(document: Document) -> bool:
    return document.keys().isdisjoint(["task", "partition"])


def load_federation(path: Path, settings: Settings | None = None) -> Federation:
    document = read_document(path, "the federation file")
    try:
        federation = convert_section(apply_settings(document, settings or {}), Federation)
        validate_roles([member.name for member in (*federation.party, *federation.analyst)], federation.roles.values())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return federation


def serialize_federation(federation: Federation) -> str:
    top_level = {
        "format": federation.format,
        "broker": federation.broker or "",
        "server": msgspec.to_builtins(federation.server),
    }
    tables = [
        f"\n[[{key}]]\n{tomli_w.dumps(msgspec.to_builtins(member))}"
        for key, members in (("party", federation.party), ("analyst", federation.analyst))
        for member in members
    ]
    return "".join([tomli_w.dumps(top_level), *tables])
