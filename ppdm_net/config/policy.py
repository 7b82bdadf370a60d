"""A site's policy file, which never leaves the site. docs/nodes.md describes each key."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ppdm_net.config.document import read_document
from ppdm_net.config.loader import convert_section
from ppdm_net.config.locations import resolve_location
from ppdm_net.config.schema import DEFAULT_MIN_COUNT, FileFormat, Section
from ppdm_net.errors import InputError

POLICY_FILE = "policy.toml"


class DatasetConfig(FileFormat, frozen=True, kw_only=True):
    data: str
    columns: tuple[str, ...] = ()  # Empty for all.
    ignore: tuple[str, ...] = ()


class Policy(Section, frozen=True, kw_only=True):
    format: Literal[1] = 1
    approval: Literal["manual", "auto"] = "manual"
    analysts: tuple[str, ...] = ()
    tasks: tuple[str, ...] | None = None
    min_count: Annotated[int, Meta(ge=1)] = DEFAULT_MIN_COUNT
    min_parties: Annotated[int, Meta(ge=2)] | None = None
    epsilon_budget: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    allow: tuple[str, ...] = ()
    max_seconds: Annotated[float, Meta(gt=0, le=604_800)] = 3600
    max_memory_mb: Annotated[int, Meta(ge=1)] = 8000
    max_studies: Annotated[int, Meta(ge=1, le=64)] = 2
    dataset: dict[str, DatasetConfig] = msgspec.field(default_factory=dict)


def load_policy(path: Path) -> Policy:
    document = read_document(path, "the policy")
    try:
        policy = convert_section(document, Policy)
        for dataset in policy.dataset.values():
            resolve_location(path.parent, dataset.data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return policy
