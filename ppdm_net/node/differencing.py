"""The checks against subtracting one exact study from another. They do not stop an adaptive series of studies."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppdm_net.config.cohort import Negation, NullTest
from ppdm_net.config.schema import Layout
from ppdm_net.data.column import CategoricalColumn, Column
from ppdm_net.data.normalization import normalize_header, normalize_value
from ppdm_net.data.reader import inspect_table
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.node.store import Store
from ppdm_net.node.study import Study
from ppdm_net.runtime.party_files import PartyFiles

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _hash_texts(texts: Iterable[str]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts), "<u8")


def _hash_cells(column: Column) -> NDArray[np.uint64]:
    """Return hashes that do not depend on the order of rows, columns or categories."""
    name = normalize_header(column.name)
    if isinstance(column, CategoricalColumn):
        hashes: NDArray[np.uint64] = _hash_texts(
            [*(f"{name}={normalize_value(value)}" for value in column.categories), name]
        )[column.codes]
        return hashes
    distinct_values, codes = np.unique(column.values + 0.0, return_inverse=True)
    bits = np.nan_to_num(distinct_values, nan=np.inf).view(np.uint64) ^ _hash_texts([name])
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * _MULTIPLIER
    return (bits ^ bits >> np.uint64(29)).take(codes)


class Cohort(NamedTuple):
    column_digest: str  # Hashes are comparable only if this is equal.
    row_hashes: NDArray[np.uint32]  # Sorted.


def _count_classes(target: str, table: Table) -> Counter[int]:
    hashes, counts = np.unique(_hash_cells(table.get_column(target)), return_counts=True)
    return Counter(dict(zip(hashes.tolist(), counts.tolist(), strict=True)))


def _remove_rare_classes(table: Table, target: str, min_count: int) -> Table:
    class_counts = table.sum_batches(partial(_count_classes, target))
    rare_hashes = np.array([key for key, count in class_counts.items() if count < min_count], np.uint64)
    return table.filter_rows(lambda batch: ~np.isin(_hash_cells(batch.get_column(target)), rare_hashes))


def _hash_rows(table: Table) -> NDArray[np.uint32]:
    hashes = np.zeros(table.row_count, np.uint64)
    for column in table.columns:
        hashes += _hash_cells(column)
    if table.transactions:
        np.add.at(hashes, table.transactions.row_indices, _hash_cells(table.transactions.items))
    return hashes.astype("<u4")


def compute_cohort(files: PartyFiles) -> Cohort:
    """Hash the study's rows over all offered columns, so that every study agrees on them."""
    session, options = files.session, files.training_options
    labelled_rows = [Negation(NullTest(session.target))] if session.target and not session.is_vertical else []
    options = replace(
        options,
        target=None,
        requires_target=False,
        columns=None,
        ignore=frozenset(),
        categorical=frozenset(),
        numeric=frozenset(),
        id_names=() if options.layout is Layout.TABLE else options.id_names,
        requires_unique_ids=False,
        judges_single_cells=False,
        cohort=(*options.cohort, *labelled_rows),
    )
    table = inspect_table(files.get_location(files.config.data or ""), options)
    if session.target and labelled_rows and normalize_header(session.target) in table.columns_by_key:
        table = _remove_rare_classes(table, session.target, session.privacy.min_count)
    hashes = np.concatenate(table.get_batches().collect_results(_hash_rows))
    hashes.sort()
    column_digest = _hash_texts([" ".join(sorted(table.columns_by_key))]).tobytes().hex()
    return Cohort(column_digest, hashes)


def count_differing_rows(first: NDArray[np.uint32], second: NDArray[np.uint32]) -> int:
    """Return the size of the symmetric difference of two sorted multisets."""
    values = np.unique(np.concatenate([first, second]))
    first_counts, second_counts = (
        np.diff(hashes.searchsorted(values, "right"), prepend=0) for hashes in (first, second)
    )
    return int(np.abs(first_counts - second_counts).sum())


def record_disclosure(store: Store, study_id: str, study: Study, cohort: Cohort, min_count: int) -> None:
    """Raise `InputError` if the study's difference from an earlier one would show a few rows, or one site."""
    session, connection = study.session, store.connection
    hashes = cohort.row_hashes
    digest = cohort.column_digest + hashlib.sha256(hashes.data).hexdigest()
    similar_cohorts = connection.execute(
        "SELECT digest, size, hashes FROM cohorts WHERE dataset = :dataset AND abs(size - :size) < :min_count "
        "AND digest IN (SELECT digest FROM disclosures WHERE dataset = :dataset)",
        {"dataset": study.dataset, "size": len(hashes), "min_count": min_count},
    )
    differences = (
        count_differing_rows(hashes, np.frombuffer(data, "<u4"))
        if other_digest.startswith(cohort.column_digest)
        else abs(size - len(hashes))
        for other_digest, size, data in similar_cohorts
    )
    if any(0 < difference < min_count for difference in differences):
        raise InputError(
            f"The cohort differs from an earlier study's by fewer than `min_count` ({min_count}) of this site's rows, "
            "so subtracting the results would show them."
        )
    key = [study.dataset, digest]
    earlier_parties = connection.execute(
        "SELECT DISTINCT parties FROM disclosures WHERE (dataset, digest) = (?, ?)", key
    )
    for (parties,) in () if session.is_vertical else earlier_parties.fetchall():
        if len(differing_names := set(parties.split()) ^ set(session.party_names)) == 1:
            raise InputError(
                f"An earlier study had this cohort, and the same sites but for {differing_names.pop()}, so "
                "subtracting the results would show that site's own figures."
            )
    connection.execute(
        "INSERT OR IGNORE INTO cohorts VALUES (?, ?, ?, ?)", [study.dataset, digest, len(hashes), hashes.data]
    )
    connection.execute(
        "INSERT OR REPLACE INTO disclosures VALUES (?, ?, ?, ?)", [study_id, *key, " ".join(session.party_names)]
    )
