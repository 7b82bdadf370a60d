"""The records that the server can read as symbols."""

from collections import defaultdict
from typing import NamedTuple

from ppdm_net.arrays import FloatArray
from ppdm_net.config.schema import SERVER
from ppdm_net.data.encoding import EncodedSchema
from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.protocols.ground_truth import NodeClassCounts
from ppdm_net.protocols.published.plain_sum import PlainStatistics
from ppdm_net.queries.types import ROOT_SUBSET


class _ObservedGroup(NamedTuple):
    class_counts: FloatArray
    attribute_indices: set[int]  # Those whose contingency table the server has.


def _read_groups(run: RecordedRun) -> tuple[dict[int, _ObservedGroup], list[int]]:
    """Return the row subsets by index, and each one's parent."""
    parent_indices = [ROOT_SUBSET]
    groups: dict[int, _ObservedGroup] = {}
    for record in run.read_messages(SERVER, SERVER, NodeClassCounts):
        parent_indices += record.new_parent_indices.tolist()
        for index, counts, attribute_indices in zip(
            record.subset_indices.tolist(), record.counts, record.attribute_indices, strict=True
        ):
            if attribute_indices:
                groups.setdefault(index, _ObservedGroup(counts, set())).attribute_indices.update(attribute_indices)
    return groups, parent_indices


def _count_isolated_rows(run: RecordedRun) -> int:
    """Count the rows that are alone in their class, in a group with tables of at least half of the attributes.

    A group is a node, or the difference between a node and those of its children that have such tables.
    """
    min_attribute_count = len(run.pooled_table.columns) / 2
    all_groups, parent_indices = _read_groups(run)
    groups = {
        index: group for index, group in all_groups.items() if len(group.attribute_indices) >= min_attribute_count
    }
    children = defaultdict(list)
    for index, group in groups.items():
        children[None if index == ROOT_SUBSET else parent_indices[index]].append(group)
    record_count = sum(int((root.class_counts == 1).sum()) for root in children[None])
    for index, group in groups.items():
        parts = [child.class_counts for child in children[index]]
        common_attributes = group.attribute_indices.intersection(
            *(child.attribute_indices for child in children[index])
        )
        if len(common_attributes) >= min_attribute_count:
            parts.append(group.class_counts - sum(parts))
        record_count += sum(int(((counts == 1) & (group.class_counts != 1)).sum()) for counts in parts)
    return record_count


def count_server_records(run: RecordedRun) -> int:
    """Count those of an uploaded table, of a party's classes of one row, and of a tree's contingency tables."""
    if run.is_vertical and any(run.read_messages(SERVER, run.party_names[0], EncodedSchema)):
        return run.report.row_count or 0
    uploads = [*run.read_messages(SERVER, name, PlainStatistics) for name in run.party_names]
    return sum(int((upload.counts[: upload.class_count] == 1).sum()) for upload in uploads) + _count_isolated_rows(run)
