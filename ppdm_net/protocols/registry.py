"""The protocols. Several may share a name if they serve different partitions or queries."""

from ppdm_net.config.loader import check_choice
from ppdm_net.config.schema import Partition
from ppdm_net.errors import InputError
from ppdm_net.protocols.base import TrainingProtocol
from ppdm_net.protocols.ciphered_table import CipheredTableProtocol
from ppdm_net.protocols.masked_sum import PartyLearnerMaskedSum, ServerLearnerMaskedSum
from ppdm_net.protocols.permuted_count import PermutedCountProtocol
from ppdm_net.protocols.perturbed import PerturbedProtocol
from ppdm_net.protocols.published import CellEncryptionProtocol, PlainSumProtocol, SignedPerturbedProtocol
from ppdm_net.protocols.secret_shared import HorizontalSecretSharing, VerticalSecretSharing
from ppdm_net.tasks.base import Task

# The default for a task is the first protocol that supports it.
PROTOCOL_TYPES: tuple[type[TrainingProtocol], ...] = (
    HorizontalSecretSharing,
    VerticalSecretSharing,
    PartyLearnerMaskedSum,
    ServerLearnerMaskedSum,
    PerturbedProtocol,
    PermutedCountProtocol,
    CipheredTableProtocol,
    PlainSumProtocol,
    SignedPerturbedProtocol,
    CellEncryptionProtocol,
)


def get_supported_protocols(task_type: type[Task], partition: Partition) -> dict[str, type[TrainingProtocol]]:
    """Return the protocols by name, the default first."""
    protocols: dict[str, type[TrainingProtocol]] = {}
    for protocol_type in PROTOCOL_TYPES:
        if protocol_type.partition is partition and protocol_type.supports_task(task_type):
            protocols.setdefault(protocol_type.name, protocol_type)
    return protocols


def get_protocol_type(name: str | None, task_type: type[Task], partition: Partition) -> type[TrainingProtocol]:
    protocols = get_supported_protocols(task_type, partition)
    if not protocols:
        raise InputError(f"no protocol trains {task_type.name} on {partition} data.")
    if name is None:
        return next(iter(protocols.values()))
    check_choice("protocol", name, dict.fromkeys(protocol_type.name for protocol_type in PROTOCOL_TYPES))
    if name not in protocols:
        raise InputError(
            f'`protocol` "{name}" does not train {task_type.name} on {partition} data. '
            f"Choose from: {', '.join(protocols)}."
        )
    return protocols[name]
