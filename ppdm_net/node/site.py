"""A node's files. It reads them again for each request, so that an edit needs no restart."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ppdm_net.config.federation import Federation, load_federation
from ppdm_net.config.policy import Policy, load_policy
from ppdm_net.config.schema import SERVER
from ppdm_net.errors import DataError, InputError
from ppdm_net.node.store import Store, get_state_directory, open_store
from ppdm_net.runtime.credentials import CredentialLocation


@lru_cache(maxsize=4)
def _load_version[Config](load: Callable[[Path], Config], path: Path, version: bytes | None) -> Config:
    return load(path)


def _load_current[Config](load: Callable[[Path], Config], path: Path) -> Config:
    config: Config = _load_version(load, path, path.read_bytes() if path.is_file() else None)
    return config


@dataclass(frozen=True)
class Site:
    federation_path: Path
    policy_path: Path
    location: CredentialLocation

    @property
    def name(self) -> str:
        return self.location.role

    @property
    def state_directory(self) -> Path:
        return get_state_directory(self.policy_path)

    def load_federation(self) -> Federation:
        return _load_current(load_federation, self.federation_path)

    def load_policy(self) -> Policy:
        """The server has no data. Without a policy, it serves every analyst of the federation."""
        if self.name == SERVER and not self.policy_path.exists():
            return Policy(approval="auto", analysts=tuple(self.load_federation().analyst_names), max_studies=8)
        try:
            return _load_current(load_policy, self.policy_path)
        except InputError as error:
            raise DataError(str(error), "The site's policy cannot be read.") from None

    def open_store(self) -> AbstractContextManager[Store]:
        return open_store(self.state_directory)
