"""The workflow's steps under `privacy.epsilon`. The parties run the learner, and the server only adds and deals."""

from dataclasses import replace
from typing import override

from ppdm_net.data.alignment import align_tables
from ppdm_net.mpc.noisy_aggregation import SecureNoiseChannel
from ppdm_net.mpc.relay import RelayComplete, relay_until
from ppdm_net.net.metrics import Phase
from ppdm_net.privacy.private_oracle import PooledChannel
from ppdm_net.protocols.ground_truth import GroundTruthTable, InputTable
from ppdm_net.protocols.schema_alignment import align_schema_party, align_schema_server
from ppdm_net.runtime.checkpoint import serve_checkpoint
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.runtime.pooled import PooledSteps
from ppdm_net.runtime.pooled_tables import check_problems, prefix_errors
from ppdm_net.runtime.private_study import PrivateStudy, adopt_names, remove_values
from ppdm_net.runtime.site_comparison import SiteComparer
from ppdm_net.runtime.workflow import FoldIndices, PartySteps, ServerSteps
from ppdm_net.tasks.model import get_known_fields
from ppdm_net.tasks.scored_rows import PartyScores


class PrivatePartySteps(PartySteps):
    _study: PrivateStudy

    def __init__(self, plan: SessionPlan, files: PartyFiles) -> None:
        super().__init__(plan, files)
        self._comparer = SiteComparer(plan)
        self._scores = PartyScores()

    @override
    async def align_inputs(self) -> None:
        """It spends nothing, so that a dry run is free."""
        party = self.party
        party.meter.start_phase(Phase.SCHEMA)
        party.record_local_value(lambda: InputTable.from_table(self.table))
        await party.establish_group_secret()
        names_table = await align_schema_party(party, remove_values(self.table))
        self.table = replace(self.table, problems=names_table.problems)
        self.inspect_prediction_file(get_known_fields(self.table), is_joint=False)
        await self.pass_checkpoint()
        self.table = adopt_names(self.table, names_table)

    @override
    async def prepare_training(self) -> None:
        self.party.meter.start_phase(Phase.TRAINING)
        self._study = PrivateStudy(self.plan, SecureNoiseChannel(self.party))
        await self._study.learn_schema([self.table], len(self.party.party_names))
        await self.party.server.send(RelayComplete())
        self.result.add_site_warnings(self._study.find_site_problems(self.table), self.session, self.party.name)
        self.table = self._study.tables[0]
        self.result.warnings += self._study.get_warnings()

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        self._study.assign_folds()

    async def _evaluate_folds(self) -> None:
        await self._study.evaluate_folds()
        (table,) = self._study.tables
        self._scores.add_repeat(self._study.fold_models, table)
        await self._comparer.score_local_models(table, len(self._study.fold_models))

    @override
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        if None in fold_indices:
            self.party.record_local_value(lambda: GroundTruthTable.from_table(self.table))
            self.model = await self._study.train_final_model()
        else:
            await self._evaluate_folds()
        await self.party.server.send(RelayComplete())

    @override
    async def aggregate_evaluation(self) -> None:
        self.evaluation = self._study.summarize_evaluation()
        self.result.comparison = self._comparer.compare_models(self._scores.get_rows(), len(self.table.class_names))

    @override
    async def predict_new_rows(self) -> None:
        if table := self.files.read_prediction_table(self.model.get_input_fields(), is_joint=False):
            self.result.add_local_predictions(self.model, table)


class PrivateServerSteps(ServerSteps):
    @override
    async def align_inputs(self) -> None:
        self.server.meter.start_phase(Phase.SCHEMA)
        await self.server.relay_group_secret()
        await align_schema_server(self.server)
        await serve_checkpoint(self.server)

    @override
    async def prepare_training(self) -> None:
        self.server.meter.start_phase(Phase.TRAINING)
        await relay_until(self.server, RelayComplete)

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        """Each party draws its own."""

    @override
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        await relay_until(self.server, RelayComplete)

    @override
    async def aggregate_evaluation(self) -> None:
        """The parties already have the counts."""

    @override
    async def predict_new_rows(self) -> None:
        """The parties predict without the server."""


class PrivatePooledSteps(PooledSteps):
    """One process adds the same noise, so the model has the distribution of a private session's."""

    _study: PrivateStudy

    @override
    async def align_inputs(self) -> None:
        names_tables = align_tables(
            {name: remove_values(table) for name, table in self.party_tables.items()}, self.session
        )
        for name, problems in check_problems(self.session, names_tables).items():
            self.results[name].add_site_warnings(problems, self.session, name)
            self.party_tables[name] = adopt_names(self.party_tables[name], names_tables[name])

    @override
    async def prepare_training(self) -> None:
        self._study = PrivateStudy(self.plan, PooledChannel())
        await self._study.learn_schema(list(self.party_tables.values()), len(self.party_tables))
        for name, result in self.results.items():
            result.add_site_warnings(self._study.find_site_problems(self.party_tables[name]), self.session, name)
            result.warnings += self._study.get_warnings()

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        self._study.assign_folds()

    @override
    async def run_trainings(self, fold_indices: FoldIndices) -> None:
        if None in fold_indices:
            self.model = await self._study.train_final_model()
        else:
            await self._study.evaluate_folds()

    @override
    async def aggregate_evaluation(self) -> None:
        self.evaluation = self._study.summarize_evaluation()

    @override
    async def predict_new_rows(self) -> None:
        for name, files in self.files.items():
            with prefix_errors(self.session, name):
                table = files.read_prediction_table(self.model.get_input_fields(), is_joint=False)
            if table:
                self.results[name].add_local_predictions(self.model, table)
