import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from ppdm_net.arrays import compute_contingency_table
from ppdm_net.data.batches import MemoryBatches
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.generators import run_generators_in_lockstep
from ppdm_net.privacy.categories import decide_contributions
from ppdm_net.privacy.complete_rows import find_complete_rows
from ppdm_net.privacy.contribution import evaluate_clipped_sums, find_contributions, find_jointly_large
from ppdm_net.privacy.folds import merge_small_fold_groups
from ppdm_net.privacy.outliers import find_exposed_values, summarize_values


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([2, 2, 2], [True] * 3),
        ([3, 2, 1], [True] * 3),
        ([3, 2], [True, False]),
        ([2, 2, 1], [False] * 3),
        ([3, 1, 1], [True, False, False]),
    ],
)
def test_the_contribution_rule(counts, expected):
    decisions = decide_contributions([{"column": {"value": count}} for count in counts], 3)
    assert [decision.is_contributed[0] for (decision,) in decisions] == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0] * 99 + [48213], [0] * 100),
        ([*range(20, 80), 48213], [21, *range(21, 80), 79]),
        ([5, 6], [np.nan] * 2),
        ([5, 6, 7], [np.nan] * 3),
        ([5, 5, 5, 9], [5] * 4),
    ],
)
def test_exposed_values_are_suppressed(values, expected):
    values = np.array(values, float)
    assert find_exposed_values(summarize_values(values, 3), 3).suppress_values(values).tolist() == pytest.approx(
        expected, nan_ok=True, abs=1
    )


@pytest.mark.parametrize(
    "values", [[5] * 3, [1, 2, 3, 4], [0] * 97 + [7, 8, 9], np.random.default_rng(1).lognormal(size=10_000)]
)
def test_ordinary_values_are_not_exposed(values):
    assert find_exposed_values(summarize_values(np.array(values, float), 3), 3).value_count == 0


def merge_groups(labels, folds, shape, party_index):
    """Return the new folds. Each party has another number of batches."""
    target = CategoricalColumn("class", labels, list("abc"[: shape[0]]))
    table = Table("", len(labels), [], target, fold_indices=folds)
    batches = MemoryBatches(*map(table.select_rows, np.array_split(np.arange(len(labels)), 1 + party_index)))
    table = table.attach_batches(batches, len(labels))
    table = yield from merge_small_fold_groups(table, find_complete_rows, shape[1], party_index, 3)
    return np.concatenate(table.get_batches().collect_results(lambda batch: batch.get_fold_indices()))


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=40), min_size=2, max_size=4)
)
def test_each_class_in_each_fold_keeps_min_count_rows_after_any_party_subtracts_its_own(rows_by_party):
    labels, folds = zip(*(np.transpose(rows) for rows in rows_by_party), strict=True)
    class_counts = [np.bincount(party_labels, minlength=3) for party_labels in labels]
    is_large = run_generators_in_lockstep(
        [find_jointly_large(counts, 3) for counts in class_counts], evaluate_clipped_sums
    )
    masks = [
        find_contributions(*arguments, 3)[party_labels]
        for *arguments, party_labels in zip(class_counts, is_large, labels, strict=True)
    ]
    decisions = [
        merge_groups(labels[index][mask], folds[index][mask], (3, 4), index) for index, mask in enumerate(masks)
    ]
    new_folds = run_generators_in_lockstep(decisions, evaluate_clipped_sums)
    counts = np.array(
        [compute_contingency_table(labels[index][mask], new_folds[index], (3, 4)) for index, mask in enumerate(masks)]
    )
    assert not np.isin(counts.sum(axis=0) - counts, [1, 2]).any()


def test_the_only_large_fold_does_not_get_the_whole_class():
    decisions = [
        merge_groups(np.zeros(9, np.int64), np.array([0, 0, 0, *range(start, start + 6)]), (1, 20), index)
        for index, start in enumerate([1, 7, 13])
    ]
    assert len(np.unique(run_generators_in_lockstep(decisions, evaluate_clipped_sums))) > 2


@given(st.lists(st.sampled_from([0, 1, 2, 4, 30, -30, 500]), min_size=5, max_size=12))
@example([0, 0, 2, 2, 4, 30, 30])
def test_two_values_that_dominate_the_deviations_from_the_median_are_exposed(values):
    values = np.sort(np.array(values, float))
    squares = np.sort(np.square(values - values[len(values) // 2]))
    assume(squares[-1] > 0 and squares[:-2].sum() < 0.01 * squares[-2:].sum())
    assert find_exposed_values(summarize_values(values, 3), 3).value_count
