"""Consistency checks of a vertical partition, by private equality tests on MACs.

Input: each party's matched rows. Output: the label holders, and the class names at every party.
Leakage: the server learns who holds the target, the number of classes, and each party's numbers of columns and
categories. If two parties have a column of the same name, the later one learns which. The parties learn each label
holder's spelling of the classes, and which of the session's listed columns each party has.

1. Each party sends MACs of its column names. A label holder adds a MAC of its labels, and its encrypted class names.
2. The server checks that the label MACs are equal and the name MACs distinct, and relays the ciphertexts.
"""

from collections import Counter
from dataclasses import replace

import msgspec

from ppdm_net.crypto.key_exchange import compute_mac
from ppdm_net.data import join
from ppdm_net.data.alignment import merge_categories
from ppdm_net.data.column_lists import check_listed_columns, find_listed_columns
from ppdm_net.data.normalization import normalize_header, normalize_headers
from ppdm_net.data.table import Table
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.privacy.contribution import check_class_count
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership
from ppdm_net.protocols.schema_alignment import COLUMN_MAC_SIZE
from ppdm_net.queries.kernels.moments import get_cardinalities, get_cell_counts
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import Task


class TableDigest(Message, frozen=True):
    column_macs: list[bytes]
    category_count: int
    encrypted_listed_columns: bytes
    labels_mac: bytes | None  # None from a party without the target.
    encrypted_class_names: bytes
    class_count: int


class LabelAgreement(Message, frozen=True):
    holder_indices: list[int]
    encrypted_class_names: list[bytes]  # Of each label holder.
    encrypted_listed_columns: list[bytes]  # Of each party.
    duplicate_columns: list[join.DuplicateColumn]


async def align_labels_party(party: PartyContext, table: Table) -> AlignedDataset:
    session = party.session
    labels_mac = None
    if table.target:
        label_text = join.get_label_keys(table.target).str.join("\n").item()
        labels_mac = compute_mac(party.group_secret.derive_key("labels"), label_text.encode())
    column_key = party.group_secret.derive_key("columns")
    digest = TableDigest(
        column_macs=[
            compute_mac(column_key, normalize_header(column.name).encode(), COLUMN_MAC_SIZE) for column in table.columns
        ],
        category_count=sum(get_cell_counts(get_cardinalities(table.columns))),
        encrypted_listed_columns=party.encrypt_for_group(find_listed_columns(session, table)),
        labels_mac=labels_mac,
        encrypted_class_names=party.encrypt_for_group(msgspec.json.encode(table.class_names)),
        class_count=len(table.class_names),
    )
    await party.server.send(digest)
    agreement = await party.server.receive(LabelAgreement)
    table = table.add_problems(join.find_duplicate_problems(table, agreement.duplicate_columns))
    check_listed_columns(session, [party.decrypt_from_group(data) for data in agreement.encrypted_listed_columns])
    holder_counts: Counter[str] = Counter()
    for ciphertext in agreement.encrypted_class_names:
        holder_counts.update(msgspec.json.decode(party.decrypt_from_group(ciphertext), type=list[str]))
    case_sensitive = normalize_header(session.target or "") in normalize_headers(session.case_sensitive)
    class_names = merge_categories(holder_counts, case_sensitive)
    table = replace(table, target=table.target and table.target.set_categories(class_names))
    return AlignedDataset(table, class_names, LabelOwnership(agreement.holder_indices, len(class_names)))


async def align_labels_server(server: ServerContext, task: Task) -> LabelOwnership:
    digests = await server.gather(TableDigest)
    names = server.handshake.party_names
    holder_indices = [index for index, digest in enumerate(digests) if digest.labels_mac]
    if server.session.target and not holder_indices:
        raise join.create_missing_target_error(server.session.target)
    for index in holder_indices[1:]:
        if digests[index].labels_mac != digests[holder_indices[0]].labels_mac:
            raise join.create_label_mismatch_error(names[holder_indices[0]], names[index])
    duplicates = join.find_duplicate_columns(
        {name: digest.column_macs for name, digest in zip(names, digests, strict=True)}
    )
    class_count = max(digest.class_count for digest in digests)
    check_class_count(class_count)
    task.check_schema_size(class_count, sum(digest.category_count for digest in digests))
    class_names = [digests[index].encrypted_class_names for index in holder_indices]
    listed_columns = [digest.encrypted_listed_columns for digest in digests]
    for party in server.parties:
        await party.send(LabelAgreement(holder_indices, class_names, listed_columns, duplicates[party.peer_name]))
    return LabelOwnership(holder_indices, class_count)
