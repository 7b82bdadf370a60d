"""The workflow's steps for a vertical partition. Testing and prediction are joint, unless the model is whole."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import override

import msgspec
import numpy as np

from ppdm_net.arrays import BoolArray, IntArray
from ppdm_net.errors import InputError
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.mpc.psi import run_psi_party, run_psi_server
from ppdm_net.mpc.relay import RelayComplete, relay_until
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.net.metrics import Phase
from ppdm_net.privacy.categories import find_large_class_rows, format_class_notes
from ppdm_net.privacy.contribution import check_split_sizes
from ppdm_net.privacy.tables import suppress_vertical_table
from ppdm_net.protocols.dataset import Trainer
from ppdm_net.protocols.ground_truth import InputTable
from ppdm_net.protocols.joint_evaluation import (
    SplitShares,
    open_evaluation_summary,
    share_split_results,
)
from ppdm_net.protocols.joint_prediction import JointPredictor
from ppdm_net.protocols.label_alignment import align_labels_party, align_labels_server
from ppdm_net.runtime.checkpoint import serve_checkpoint
from ppdm_net.runtime.party_files import PartyFiles
from ppdm_net.runtime.plan import SessionPlan
from ppdm_net.runtime.workflow import ProtocolPartySteps, ServerSteps
from ppdm_net.serialization import Message
from ppdm_net.tasks.evaluation import assign_folds
from ppdm_net.tasks.model import Field, Model, ModelShardInfo, get_fields
from ppdm_net.tasks.prediction import get_unseen_category_warnings
from ppdm_net.tasks.storage import deserialize_model, serialize_model


class PredictionRequest(Message, frozen=True):
    has_rows: bool
    stored_shard: ModelShardInfo | None
    hides_labels: bool


class PredictionPlan(Message, frozen=True):
    is_joint: bool  # The parties classify together, with their shards.
    reveals_model: bool  # The parties merge their shards, and then each classifies on its own.
    reveals_fields: bool  # They need each other's column names and types first, to validate their files.


def check_joint_prediction_files(party_names: Sequence[str], has_rows: Sequence[bool]) -> None:
    missing_names = [name for name, party_has_rows in zip(party_names, has_rows, strict=True) if not party_has_rows]
    if missing_names:
        raise InputError(
            f"Joint prediction needs a `predict` file at every party, and there is none at {', '.join(missing_names)}."
        )


class VerticalPartySteps(ProtocolPartySteps):
    _prediction_plan: PredictionPlan
    _prediction_row_indices: IntArray
    _repeat_index: int

    def __init__(self, plan: SessionPlan, files: PartyFiles) -> None:
        super().__init__(plan, files)
        self._split_shares: dict[tuple[int, int], SplitShares] = {}  # By repeat and fold.

    @override
    async def align_inputs(self) -> None:
        party = self.party
        party.meter.start_phase(Phase.MATCHING)
        await party.establish_group_secret()
        await self._inspect_prediction_inputs()
        if not self.session.uses_stored_model:
            await self._match_training_rows()
        await self.pass_checkpoint()
        if self._prediction_plan.is_joint:
            assert self.prediction_table is not None
            self._prediction_row_indices, warnings = await run_psi_party(party, self.prediction_table)
            self.result.warnings += warnings

    async def _match_training_rows(self) -> None:
        party = self.party
        can_filter_rows = self.table.target is not None and self.min_count > 1
        row_indices, warnings = await run_psi_party(
            party, self.table, self._find_large_class_rows if can_filter_rows else None
        )
        check_split_sizes(self.session, len(row_indices))
        fold_ids = self.table.normalized_ids if self.session.evaluation else None
        self.table = replace(self.table, raw_ids={}, normalized_ids=fold_ids)
        self.table = self.table.select_rows(row_indices).remove_unused_categories()
        party.record_local_value(lambda: InputTable.from_table(self.table))
        self.table, notes = suppress_vertical_table(self.table, self.min_count)
        self.result.suppression_notes += notes
        self.dataset = await align_labels_party(party, self.table)
        self.table = self.dataset.table
        self.result.matched_row_count = self.table.row_count
        self.result.warnings += warnings

    def _find_large_class_rows(self, row_indices: IntArray) -> BoolArray:
        is_retained = find_large_class_rows(self.table.labels.select_rows(row_indices), self.min_count)
        self.result.suppression_notes += format_class_notes(int(np.count_nonzero(~is_retained)))
        return is_retained

    async def _inspect_prediction_inputs(self) -> None:
        party = self.party
        stored_model = self.model if self.session.uses_stored_model else None
        await party.server.send(
            PredictionRequest(
                bool(self.files.config.predict),
                stored_model.shard if stored_model else None,
                bool(stored_model and stored_model.hides_labels),
            )
        )
        self._prediction_plan = plan = await party.server.receive(PredictionPlan)
        fields = stored_model.get_input_fields() if stored_model else get_fields(self.table)
        if plan.reveals_fields:
            encoded_fields = await party.all_gather(msgspec.json.encode(fields))
            fields = [*msgspec.json.decode(text, type=list[Field]) for text in encoded_fields]
        self.inspect_prediction_file(fields, is_joint=plan.is_joint)

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        self._repeat_index = repeat_index
        permute = self.party.shared_randomness.next_permutation
        self.fold_indices = assign_folds(self.evaluation_config, repeat_index, self.table.id_keys, permute)

    @cached_property
    def _trainer(self) -> Trainer:
        return self.plan.protocol.create_trainer(self.session, self.dataset)

    @override
    async def train_model(self, party: PartyContext, fold_index: int | None) -> Model:
        model = await self._trainer(party, self.get_training_rows(fold_index))
        return copy.replace(model, shard=self._create_shard_info()) if fold_index is None else model

    @override
    async def score_model(self, party: PartyContext, model: Model, fold_index: int) -> None:
        self._split_shares[self._repeat_index, fold_index] = await share_split_results(
            SharedArithmetic(party), model, self.get_test_table(fold_index), self.dataset.labels.holder_indices[0]
        )
        await party.server.send(RelayComplete())

    @override
    async def aggregate_evaluation(self) -> None:
        self.evaluation = await open_evaluation_summary(
            SharedArithmetic(self.party),
            self.evaluation_config,
            [shares for _, shares in sorted(self._split_shares.items())],
            self.dataset.class_names,
            self.plan.task.get_model_type(),
        )
        await self.party.server.send(RelayComplete())

    def _create_shard_info(self) -> ModelShardInfo:
        party = self.party
        labels = self.dataset.labels
        receiver = party.party_names[labels.get_receiver_index(self.session)]
        label_holder = party.party_names[labels.holder_indices[0]] if labels.holder_indices else None
        return ModelShardInfo(party.name, party.party_names, receiver, party.handshake.run_id, label_holder)

    @override
    async def predict_new_rows(self) -> None:
        if self._prediction_plan.is_joint:
            await self._predict_jointly()
            return
        if self._prediction_plan.reveals_model:
            self.party.meter.start_phase(Phase.REVEAL)
            shards = await self.party.all_gather(serialize_model(self.model.extract_revealed_fields()))
            self.model = self.model.merge_shards([deserialize_model(text, type(self.model)) for text in shards])
        if self.prediction_table:
            self.party.meter.start_phase(Phase.RESULTS)
            self.result.add_local_predictions(self.model, self.prediction_table)

    async def _predict_jointly(self) -> None:
        table = self.prediction_table
        assert table is not None
        assert self.model.shard is not None
        self.party.meter.start_phase(Phase.PREDICTION)
        receiver_index = self.party.party_names.index(self.session.receiver or self.model.shard.receiver)
        row_indices = self._prediction_row_indices
        label_holder_index = self.party.party_names.index(self.model.shard.label_holder or self.model.shard.receiver)
        score_receiver_index = receiver_index if self.session.privacy.reveal_scores else None
        predictor = JointPredictor(SharedArithmetic(self.party), self.model, label_holder_index, score_receiver_index)
        predictions = await predictor.open_predictions(table.select_rows(row_indices), receiver_index)
        await self.party.server.send(RelayComplete())
        self.result.warnings += get_unseen_category_warnings(self.model, table)
        if predictions:
            self.result.add_joint_predictions(self.model, table, row_indices, predictions)


class VerticalServerSteps(ServerSteps):
    _prediction_plan: PredictionPlan

    @override
    async def align_inputs(self) -> None:
        server = self.server
        server.meter.start_phase(Phase.MATCHING)
        await server.relay_group_secret()
        await self._plan_prediction()
        if not self.session.uses_stored_model:
            await run_psi_server(server, self.min_count)
            self.labels = await align_labels_server(server, self.plan.task)
        await serve_checkpoint(server)
        if self._prediction_plan.is_joint:
            await run_psi_server(server)

    async def _plan_prediction(self) -> None:
        session = self.session
        requests = await self.server.gather(PredictionRequest)
        if len({request.stored_shard and request.stored_shard.run_id for request in requests}) > 1:
            raise InputError("The parties' stored models come from different runs. Use the shards of one run.")
        if session.reveal and any(request.hides_labels for request in requests):
            raise InputError(
                "`reveal` cannot merge shards that hide the labels from a party. Train again with `reveal`."
            )
        has_rows = [request.has_rows for request in requests]
        has_shards = bool(requests[0].stored_shard) or not session.uses_stored_model
        is_joint = has_shards and not session.reveal and (any(has_rows) or session.uses_stored_model)
        if is_joint:
            check_joint_prediction_files(session.party_names, has_rows)
        reveals_model = has_shards and session.reveal
        self._prediction_plan = PredictionPlan(is_joint, reveals_model, reveals_model and any(has_rows))
        await self.server.broadcast(self._prediction_plan)
        if self._prediction_plan.reveals_fields:
            await self.server.relay_all_gather()

    @override
    async def assign_folds(self, repeat_index: int) -> None:
        """The parties derive the folds from the group secret."""

    @override
    async def serve_training(self, server: ServerContext, *, is_for_evaluation: bool) -> None:
        await super().serve_training(server, is_for_evaluation=is_for_evaluation)
        if is_for_evaluation:
            await relay_until(server, RelayComplete)

    @override
    async def aggregate_evaluation(self) -> None:
        await relay_until(self.server, RelayComplete)

    @override
    async def predict_new_rows(self) -> None:
        if self._prediction_plan.is_joint:
            self.server.meter.start_phase(Phase.PREDICTION)
            await relay_until(self.server, RelayComplete)
        if self._prediction_plan.reveals_model:
            self.server.meter.start_phase(Phase.REVEAL)
            await self.server.relay_all_gather()
