"""Training at the server over a vertical partition: attribute ownership, and the distribution of model shards."""

import copy
from collections import Counter
from functools import partial

import numpy as np

from ppdm_net.arrays import IntArray
from ppdm_net.config.schema import Session
from ppdm_net.crypto.prg import KeystreamSequence
from ppdm_net.data.encoding import EncodedSchema, TableEncoder
from ppdm_net.errors import InputError
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership
from ppdm_net.protocols.ground_truth import GroundTruthTable
from ppdm_net.protocols.server_learner import TrainedModel, ask_owner, run_server_learner
from ppdm_net.queries.local import LocalOracle
from ppdm_net.queries.oracle import QueryOracle
from ppdm_net.queries.types import REMOTE_ATTRIBUTE, ClassCountQuery, OwnerQuery
from ppdm_net.serialization import Message, encode_message
from ppdm_net.tasks.base import EMPTY_TRAINING_SET_MESSAGE, SymbolicTask
from ppdm_net.tasks.conditions import ConditionModel, EncodedModel
from ppdm_net.tasks.model import TrainingInput
from ppdm_net.tasks.score_histograms import encode_outcomes

TARGET_OWNER = -1  # In place of a party index, for the target and its classes.


class AttributeOwnership:
    """Maps the server's attribute and item indices, which run over all parties, to each party's own."""

    def __init__(self, party_schemas: list[EncodedSchema], labels: LabelOwnership) -> None:
        attribute_counts = [len(schema.attributes) for schema in party_schemas]
        self.party_schemas = party_schemas
        self.labels = labels
        self.schema = EncodedSchema([*schema.attributes for schema in party_schemas], labels.class_count)
        self.attribute_owners = np.append(np.repeat(np.arange(len(party_schemas)), attribute_counts), TARGET_OWNER)
        self._first_attributes = np.cumsum([0, *attribute_counts])
        self._item_offsets = self.schema.get_item_offsets()
        self.item_owners = np.repeat(self.attribute_owners, np.diff(self._item_offsets))

    def get_local_attributes(self, party_index: int, attribute_indices: IntArray) -> IntArray:
        owners = self.attribute_owners[attribute_indices]
        local_indices: IntArray = (attribute_indices - self._first_attributes[party_index]).astype(np.int32)
        local_indices[owners != party_index] = REMOTE_ATTRIBUTE
        local_indices[owners == TARGET_OWNER] = len(self.party_schemas[party_index].attributes)
        return local_indices

    def get_local_items(self, party_index: int, items: IntArray) -> IntArray:
        """The result is meaningful only for the party's own items and for classes."""
        first_item, end_item = self._item_offsets[self._first_attributes[party_index : party_index + 2]].tolist()
        class_shift = int(self._item_offsets[-2]) - (end_item - first_item)
        local_items: IntArray = items - np.where(self.item_owners[items] == TARGET_OWNER, class_shift, first_item)
        return local_items


def encode_local_columns(party: PartyContext, task: SymbolicTask, dataset: AlignedDataset) -> TrainingInput:
    """Bin the party's numbers, and give its categories codes in a secret order."""
    if not dataset.table.row_count:
        raise InputError(EMPTY_TRAINING_SET_MESSAGE)
    party.record_local_value(lambda: GroundTruthTable.from_table(dataset.table))
    encoder = TableEncoder.from_table(
        dataset.table, task.bin_count, party.session.privacy.min_count, party.private_randomness.next_permutation
    )
    return dataset.create_training_input(party.session, encoder)


class PartyMetadata(Message, frozen=True):
    schema: EncodedSchema
    class_counts: IntArray


async def send_local_schema(party: PartyContext, oracle: LocalOracle) -> None:
    await party.server.send(PartyMetadata(oracle.table.schema, await oracle.count_classes(ClassCountQuery())))


async def gather_local_schemas(server: ServerContext, labels: LabelOwnership) -> tuple[AttributeOwnership, IntArray]:
    """Also return the class counts."""
    metadata = await server.gather(PartyMetadata)
    ownership = AttributeOwnership([party_metadata.schema for party_metadata in metadata], labels)
    return ownership, metadata[labels.holder_indices[0] if labels.holder_indices else 0].class_counts


def decode_shard(
    party: PartyContext, task: SymbolicTask, message: TrainedModel, training_input: TrainingInput
) -> ConditionModel:
    """Decode the party's own conditions, and label each condition with its owner and its number."""
    model = message.get_model(task).decode(training_input)
    condition_counts: Counter[int] = Counter()
    conditions = []
    for condition, owner_index in zip(model.conditions, message.condition_owners, strict=True):
        if owner_index is not None:
            condition_counts[owner_index] += 1
            condition = copy.replace(
                condition, party=party.party_names[owner_index], number=condition_counts[owner_index]
            )
        conditions.append(condition)
    return copy.replace(
        model, conditions=conditions, hides_labels=message.hides_labels, label_shares=message.label_shares
    )


def hides_counts(labels: LabelOwnership, session: Session) -> bool:
    """Return whether the present training's shards have no counts and no itemsets, as those of a split do."""
    return labels.is_for_evaluation and session.privacy.min_count > 1


async def train_and_distribute(
    server: ServerContext,
    task: SymbolicTask,
    ownership: AttributeOwnership,
    count_oracle: QueryOracle,
    *,
    are_queries_visible: bool,
) -> None:
    """Send each party the model, with the attribute and the codes of the other parties' conditions removed.

    Of a split's model, no party gets a count, and the classes are XOR-shared.
    """
    resolve_query = partial(_ask_owners, server, ownership)
    labels = ownership.labels
    hides_labels = any(labels.hides_labels_from(index, server.session) for index in range(len(server.parties)))
    model = await run_server_learner(
        server,
        task,
        ownership.schema,
        count_oracle,
        resolve_query,
        are_queries_visible=are_queries_visible,
        hides_labels=hides_labels,
    )
    shares_labels = hides_counts(labels, server.session)
    label_shares = _share_outcomes(model, labels.class_count, len(server.parties)) if shares_labels else None
    owners = ownership.attribute_owners[model.conditions[:, 0]]
    for party_index, party in enumerate(server.parties):
        conditions = model.conditions.copy()
        conditions[:, 0] = ownership.get_local_attributes(party_index, model.conditions[:, 0])
        conditions[conditions[:, 0] == REMOTE_ATTRIBUTE, 1:] = 0
        shard = copy.replace(model, conditions=conditions)
        hides_labels = shares_labels or labels.hides_labels_from(party_index, server.session)
        if hides_labels:
            shard = shard.hide_labels(owners == party_index, owners == TARGET_OWNER, keeps_counts=not shares_labels)
        condition_owners = [
            None if owner == TARGET_OWNER else owner for owner in owners[: len(shard.conditions)].tolist()
        ]
        await party.send(
            TrainedModel(
                encode_message(shard),
                tuple(condition_owners),
                hides_labels,
                label_shares[party_index] if label_shares else None,
            )
        )


def _share_outcomes(model: EncodedModel, class_count: int, party_count: int) -> list[list[int]]:
    labels: IntArray = np.array(model.get_labels())
    if class_count == 2:
        labels = encode_outcomes(labels, model.get_scores())
    shares = (
        KeystreamSequence().next_keystream().read_array(party_count * len(labels), np.uint16).reshape(party_count, -1)
    )
    shares[0] = np.bitwise_xor.reduce(shares[1:]) ^ labels.astype(np.uint16)
    share_lists: list[list[int]] = shares.tolist()
    return share_lists


async def _ask_owners(server: ServerContext, ownership: AttributeOwnership, query: OwnerQuery) -> IntArray:
    owners = ownership.attribute_owners[query.attribute_indices]
    codes = np.zeros(len(owners), np.int64)
    for owner_index in np.unique(owners).tolist():
        indices = np.flatnonzero(owners == owner_index)
        local_attributes = ownership.get_local_attributes(owner_index, query.attribute_indices[indices])
        codes[indices] = await ask_owner(server.parties[owner_index], query.select_entries(indices, local_attributes))
    return codes
