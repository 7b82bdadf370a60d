"""Loading a session, and resolving its task, protocol and options through the registries."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import msgspec

from ppdm_net.config.document import Settings, apply_settings, read_document
from ppdm_net.config.loader import convert_section, convert_session
from ppdm_net.config.schema import EvaluationConfig, Options, Session
from ppdm_net.config.validation import validate_session
from ppdm_net.errors import InputError
from ppdm_net.protocols.base import TrainingProtocol
from ppdm_net.protocols.registry import PROTOCOL_TYPES, get_protocol_type
from ppdm_net.tasks.base import Task
from ppdm_net.tasks.registry import get_task_type, get_task_types

_LOCAL_KEYS = (
    "broker",
    "options",
    "evaluation",
    "privacy",
    "server",
    "party",
)  # Excluded from, or expanded in, the agreement.


@dataclass(frozen=True)
class SessionPlan:
    session: Session
    task: Task
    protocol: TrainingProtocol

    def get_effective_options(self) -> dict[str, object]:
        """Return the options that the task and the protocol read, with their defaults."""
        options = {
            key: value
            for section in (self.task.options, self.protocol.options)
            for key, value in msgspec.structs.asdict(section).items()
            if not (self.session.is_differentially_private and key in section.exact_keys)
        }
        return options | {"bins": self.task.bin_count} if "bins" in options else options

    def get_ignored_options(self) -> list[str]:
        effective_options = self.get_effective_options()
        return [key for key in self.session.options if key not in effective_options]

    def get_warnings(self) -> list[str]:
        return [f"{self._describe_ignored_option(key)}." for key in self.get_ignored_options()]

    def check_epsilon(self) -> None:
        if not self.task.supports_epsilon:
            raise InputError(f'task "{self.task.name}" does not support `privacy.epsilon`.')
        if self.protocol.unsafe_disclosure:
            raise InputError(f'`privacy.epsilon` cannot cover protocol "{self.protocol.name}". Remove `protocol`.')
        if not find_spec("opendp"):
            raise InputError("`privacy.epsilon` needs OpenDP. Install it: python -m pip install 'opendp>=0.16'")

    def _describe_ignored_option(self, key: str) -> str:
        method = "`privacy.epsilon`" if self.session.is_differentially_private else f'protocol "{self.protocol.name}"'
        return f'`options.{key}` has no effect on task "{self.task.name}" with {method}'

    def check_privacy_options(self) -> None:
        privacy_keys = {*options_type.privacy_keys for options_type in _get_options_types()}
        for key in self.get_ignored_options():
            if key in privacy_keys:
                raise InputError(f"{self._describe_ignored_option(key)}, so it would protect nothing. Remove it.")

    def get_public_parameters(self) -> dict[str, object]:
        """Return those that the handshake needs, which a listener can see anyway."""
        roles = self.session.roles
        return {"party.name": list(roles), "public_key": [role.public_key for role in roles.values()]}

    def get_agreed_parameters(self) -> dict[str, object]:
        """Return all that the roles must agree on, by key. Paths, hosts and the broker's address are local."""
        session = self.session
        evaluation = msgspec.structs.asdict(session.evaluation or EvaluationConfig())
        options = self.get_effective_options()
        return {
            **{key: value for key, value in msgspec.structs.asdict(session).items() if key not in _LOCAL_KEYS},
            **{f"evaluation.{key}": value for key, value in evaluation.items()},
            "protocol": self.protocol.name,
            "party.model": session.uses_stored_model,
            **{f"privacy.{key}": value for key, value in session.privacy.get_effective_values().items()},
            **{f"options.{key}": value for key, value in options.items()},
        }


def _get_options_types() -> list[type[Options]]:
    task_options = [task_type.options_type for task_type in get_task_types().values()]
    return [*task_options, *(protocol_type.options_type for protocol_type in PROTOCOL_TYPES)]


def get_option_keys() -> list[str]:
    return list(dict.fromkeys([*options_type.__struct_fields__ for options_type in _get_options_types()]))


def _convert_options(session: Session, options_type: type[Options]) -> Options:
    table = {key: value for key, value in session.options.items() if key in options_type.__struct_fields__}
    return convert_section(table, options_type, "options.")


def resolve_plan(session: Session) -> SessionPlan:
    """Raise `InputError` unless `session` is valid."""
    task_type = get_task_type(session.task)
    protocol_type = get_protocol_type(session.protocol, task_type, session.partition)
    task = task_type(_convert_options(session, task_type.options_type))
    task.validate_session(session)
    validate_session(session)
    plan = SessionPlan(session, task, protocol_type(task, _convert_options(session, protocol_type.options_type)))
    plan.check_privacy_options()
    if session.is_differentially_private:
        plan.check_epsilon()
    return plan


def build_session(document: Mapping[str, object], settings: Settings | None = None) -> Session:
    """Return a valid session. Its options are in canonical order, without those that equal their default."""
    session = convert_session(apply_settings(document, settings or {}), get_option_keys())
    options: dict[str, object] = {}
    for options_type in _get_options_types():
        options |= msgspec.to_builtins(_convert_options(session, options_type))
    resolve_plan(session)
    return copy.replace(session, options=options)


def load_session(path: Path, settings: Settings | None = None) -> Session:
    document = read_document(path)
    try:
        return build_session(document, settings)
    except InputError as error:
        raise InputError(f"{path}{', as overridden' if settings else ''}: {error}") from None
