"""`perturbed`: class-conditional moments of a vertical partition, by input perturbation. It hardens paper 2."""

from typing import Annotated, override

from msgspec import Meta

from ppdm_net.config.schema import Options, Partition, Session
from ppdm_net.protocols.base import TrainingProtocol, UnsafeSetting
from ppdm_net.queries.kinds import QueryKind
from ppdm_net.tasks.base import AdditiveScoreTask, Task
lazy from ppdm_net.mpc.context import ServerContext
lazy from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership, Trainer
lazy from ppdm_net.protocols.perturbed import protocol

_DEFAULT_NOISE = 0.25


class PerturbationOptions(Options, frozen=True, kw_only=True):
    privacy_keys = ("noise",)

    noise: Annotated[float, Meta(ge=0, le=100)] = _DEFAULT_NOISE


class PerturbedProtocol(TrainingProtocol):
    name = "perturbed"
    partition = Partition.VERTICAL
    query_kinds = QueryKind.MOMENTS
    options_type = PerturbationOptions
    options: PerturbationOptions
    task: AdditiveScoreTask

    @classmethod
    @override
    def supports_task(cls, task_type: type[Task]) -> bool:
        return issubclass(task_type, AdditiveScoreTask) and super().supports_task(task_type)

    @override
    def get_unsafe_settings(self) -> list[UnsafeSetting]:
        disclosure = "a party without the target may solve its means for the rows' labels"
        is_unsafe = self.options.noise < _DEFAULT_NOISE
        noise_settings = (
            [UnsafeSetting("noise", f"options.noise below {_DEFAULT_NOISE}", disclosure)] if is_unsafe else []
        )
        return [*super().get_unsafe_settings(), *noise_settings]

    @override
    def describe_leakage(self) -> list[str]:
        return [
            "For each class, the server learns counts, means and variances of your columns, with `noise`, and "
            "without their names or scales.",
            "A party without the target learns the class names, and noisy means and variances of its own numbers by "
            "class. When it helps to classify rows, the server sees how often each of its categories occurs, unnamed.",
        ]

    @override
    def create_trainer(self, session: Session, dataset: AlignedDataset) -> Trainer:
        return protocol.create_trainer(session, self.task, dataset, self.options.noise)

    @override
    async def run_server(self, server: ServerContext, labels: LabelOwnership) -> None:
        await protocol.run_server(server, self.task, labels, self.options.noise)
