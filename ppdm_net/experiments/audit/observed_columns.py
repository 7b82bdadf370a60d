"""The columns of codes that the server can extract from a party's messages, assuming that all have one row order."""

from typing import NamedTuple

import numpy as np

from ppdm_net.arrays import IntArray
from ppdm_net.config.schema import SERVER
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.protocols.permuted_count import messages as permuted
from ppdm_net.protocols.perturbed.unlabelled import ColumnMetadata, MaskedPowers
from ppdm_net.protocols.published.cell_encryption import EncryptedColumn
from ppdm_net.protocols.vertical_learner import PartyMetadata
from ppdm_net.queries.types import PADDING_ITEM, REMOTE_ATTRIBUTE, ROOT_SUBSET, ItemSupportQuery
from ppdm_net.serialization import CompressedArray, Message

UNKNOWN_CODE = -1


class ObservedColumn(NamedTuple):
    codes: IntArray
    missing_code: int


def extract_columns(run: RecordedRun, party_name: str) -> dict[int, ObservedColumn]:
    """Return the columns by attribute index. No horizontal protocol sends a value for each row."""
    if not run.is_vertical:
        return {}
    uploads: list[Message] = list(
        run.read_messages(
            SERVER,
            party_name,
            PartyMetadata,
            EncodedSchema,
            ColumnMetadata,
            CompressedArray,
            EncryptedColumn,
            MaskedPowers,
        )
    )
    match uploads:
        case [PartyMetadata() as metadata, *_]:
            return _PermutedColumnCollector(metadata).collect_columns(run, party_name)
        case [EncodedSchema() as schema, *columns]:
            return _decode_uploads(columns, [*schema.get_cardinalities().tolist(), schema.class_count])
        case [ColumnMetadata(cardinalities=cardinalities), *columns]:
            return _decode_uploads(columns, [cardinality or 0 for cardinality in cardinalities])
    return {}


def _decode_uploads(uploads: list[Message], cardinalities: list[int]) -> dict[int, ObservedColumn]:
    columns = {}
    for index, (upload, cardinality) in enumerate(zip(uploads, cardinalities, strict=False)):
        if isinstance(upload, CompressedArray):
            columns[index] = ObservedColumn(upload.to_array(), cardinality)
        elif isinstance(upload, EncryptedColumn):
            columns[index] = ObservedColumn(upload.get_codes(), cardinality)
    return columns


class _PermutedColumnCollector:
    """Combines the columns for a tree's root or for single items as if they had not been permuted."""

    def __init__(self, metadata: PartyMetadata) -> None:
        self._row_count = int(metadata.class_counts.sum())
        self._cardinalities = [*metadata.schema.get_cardinalities().tolist(), metadata.schema.class_count]
        self._item_offsets = metadata.schema.get_item_offsets()
        self._columns: dict[int, ObservedColumn] = {}

    def collect_columns(self, run: RecordedRun, party_name: str) -> dict[int, ObservedColumn]:
        request_types = (ItemSupportQuery, permuted.TableRequest, permuted.ItemsetRequest, permuted.CoverageRequest)
        requests = run.read_messages(party_name, SERVER, *request_types)
        for request, response in zip(
            requests, run.read_messages(SERVER, party_name, permuted.QueryResponse), strict=True
        ):
            if isinstance(request, permuted.TableRequest):
                self._add_root_columns(request, response)
            elif isinstance(request, permuted.ItemsetRequest):
                self._add_item_columns(request, response)
        return self._columns

    def _get_codes(self, attribute_index: int, default_code: int) -> IntArray:
        default = ObservedColumn(np.full(self._row_count, default_code), self._cardinalities[attribute_index])
        return self._columns.setdefault(attribute_index, default).codes

    def _add_root_columns(self, request: permuted.TableRequest, response: permuted.QueryResponse) -> None:
        has_one_column = (request.attribute_indices != REMOTE_ATTRIBUTE) != request.includes_class
        for index in np.flatnonzero((request.subset_indices == ROOT_SUBSET) & has_one_column).tolist():
            target_index = len(self._cardinalities) - 1
            attribute_index = target_index if request.includes_class[index] else int(request.attribute_indices[index])
            bitmap = response.columns[index].get_bitmap()
            row_indices = permuted.get_set_bits(bitmap)
            codes = self._get_codes(attribute_index, self._cardinalities[attribute_index])
            codes[row_indices] = response.columns[index].get_codes(bitmap, row_indices)

    def _add_item_columns(self, request: permuted.ItemsetRequest, response: permuted.QueryResponse) -> None:
        for index in np.flatnonzero((request.joint_itemsets != PADDING_ITEM).sum(axis=1) == 1).tolist():
            item = int(request.joint_itemsets[index].max())
            attribute_index = int(self._item_offsets.searchsorted(item, "right")) - 1
            code = item - int(self._item_offsets[attribute_index])
            codes = self._get_codes(attribute_index, UNKNOWN_CODE)
            if code not in codes:
                codes[permuted.get_set_bits(response.columns[index].get_bitmap())] = code
