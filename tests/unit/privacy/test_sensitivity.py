"""Each query keeps its stated sensitivity, and none reads a row without being paid for."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from ppdm_net.data.baskets.transactions import create_transactions
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.table import Table
from ppdm_net.privacy import mechanisms
from ppdm_net.privacy.accountant import Accountant
from ppdm_net.privacy.private_oracle import PooledChannel, PrivateOracle
from ppdm_net.queries.bounded import BoundedArgmax, BoundedSum, FrequentCategoryQuery, LocalData, RowCountQuery
from ppdm_net.queries.types import ClassCountQuery
from ppdm_net.runtime.private_study import get_total_rho
from tests.support.noise import ALL_TASKS, create_plan, to_table, train_privately
from tests.support.studies import generate_patients

RECORDS = st.fixed_dictionaries(
    {
        "age": st.none() | st.sampled_from([20, 79, -(10**9), 10**12]),
        "sex": st.none() | st.sampled_from(["Male", "Female", "unique"]),
        "weight": st.none() | st.floats(-1e100, 1e100) | st.floats(40, 110),
        "class": st.sampled_from(["ill", "well"]),
    }
)


def get_leaf_types(base):
    return {*(get_leaf_types(subclass) or {subclass}) for subclass in base.__subclasses__()}


def measure_change(query, first, second):
    """Return the distance between two results, as a fraction of the stated sensitivity."""
    if isinstance(query, FrequentCategoryQuery):
        changes = Counter(query.count_categories(second))
        changes.subtract(query.count_categories(first))
        assert set(changes.values()) <= {0, 1}
        return changes.total() / query.max_category_count
    changes = second.sum_values(query) - first.sum_values(query)
    if isinstance(query, BoundedSum):
        return np.linalg.norm(changes) / query.get_sensitivity()
    assert sum(segment.any() for segment in np.split(changes, query.segment_starts[1:])) <= 1
    return np.ptp(np.append(changes, 0)) / query.get_sensitivity()


@pytest.fixture
def changes_by_type(monkeypatch):
    """Each query also runs on the last two parties' tables, which are neighbours."""
    changes_by_type = {}
    execute_query = PrivateOracle.execute_query
    copies = {}

    async def measure_query(oracle, query):
        _, *parts = copies.setdefault(
            id(oracle), [oracle, *(LocalData(part.table, part.edges) for part in oracle._parts[-2:])]
        )
        changes_by_type.setdefault(type(query), []).append(measure_change(query, *parts))
        return await execute_query(oracle, query)

    monkeypatch.setattr(PrivateOracle, "execute_query", measure_query)
    return changes_by_type


def create_baskets(baskets):
    items = CategoricalColumn(
        "item", np.array([*basket for basket in baskets], np.uint8), [f"i{index:02}" for index in range(30)]
    )
    return Table(
        "baskets",
        len(baskets),
        [],
        transactions=create_transactions(np.arange(len(baskets)).repeat(list(map(len, baskets))), items),
    )


@pytest.mark.slow
def test_no_record_changes_a_query_by_more_than_its_sensitivity(changes_by_type):
    @settings(max_examples=4)
    @example(
        record={"age": 79, "sex": "Male", "weight": 1e9, "class": "ill"}, seed=0, class_count=2, items=set(range(6))
    )
    @given(
        record=RECORDS,
        seed=st.integers(0, 99),
        class_count=st.sampled_from([2, 3]),
        items=st.sets(st.integers(0, 29), min_size=1),
    )
    def check_tasks(record, seed, class_count, items):
        frame = generate_patients(200, seed)
        if class_count == 3:
            frame = frame.with_columns(
                pl.when(pl.col("weight") > 85).then(pl.lit("dead")).otherwise("class").alias("class")
            )
        table = to_table(pl.concat([frame, pl.DataFrame([record], frame.schema)]))
        neighbours = [table.select_rows(np.arange(200)).remove_unused_categories(), table]
        for task in ALL_TASKS:
            if task != "logistic-regression" or class_count == 2:
                train_privately(create_plan(task, 300, {"options.max_depth": 4, "options.support": 0.05}), neighbours)
        # Folds and truncation are random for each row, so there the neighbours are no row and the record.
        single_rows = [table.select_rows(np.arange(200, stop)) for stop in (200, 201)]
        train_privately(create_plan("naive-bayes", 300, {"evaluation.holdout": 0.7}), [table, *single_rows])
        baskets = [
            create_baskets([[0, 1, 2], [0, 1], [3, 4, 5], [2, 5]] * 50),
            create_baskets([]),
            create_baskets([sorted(items)]),
        ]
        train_privately(create_plan("apriori", 300, {"target": None}), baskets)

    check_tasks()
    assert changes_by_type.keys() == {
        FrequentCategoryQuery,
        *get_leaf_types(BoundedSum),
        *get_leaf_types(BoundedArgmax),
    }
    assert {
        query_type: 0.2 < max(changes) <= 1 + 1e-12 for query_type, changes in changes_by_type.items()
    } == dict.fromkeys(changes_by_type, True)


@pytest.mark.parametrize("task", ALL_TASKS)
def test_each_read_of_the_rows_follows_a_charge(task, monkeypatch):
    events = []
    for query_type in (FrequentCategoryQuery, *get_leaf_types(BoundedSum), *get_leaf_types(BoundedArgmax)):
        name = "count_categories" if query_type is FrequentCategoryQuery else "compute_values"
        kernel = getattr(query_type, name)
        monkeypatch.setattr(
            query_type,
            name,
            lambda query, data, kernel=kernel: events.append(("read", type(query).__name__)) or kernel(query, data),
        )
    charge_cost = Accountant.charge_cost
    monkeypatch.setattr(
        Accountant,
        "charge_cost",
        lambda self, purpose, *costs: events.append(("charge", purpose)) or charge_cost(self, purpose, *costs),
    )
    plan = create_plan(task, 50, {} if task == "describe" else {"evaluation.folds": 3, "evaluation.repeats": 2})
    train_model = plan.task.train_private_model
    inputs = []
    monkeypatch.setattr(
        plan.task,
        "train_private_model",
        lambda private_input: train_model(inputs.append(private_input) or private_input),
    )
    model = train_privately(plan, [to_table(generate_patients(600))])
    reads = [index for index, (kind, _) in enumerate(events) if kind == "read"]
    assert len(reads) > 6
    assert [events[index - 1] for index in reads] == [("charge", events[index][1]) for index in reads]
    assert {private_input.schema.table.row_count for private_input in inputs} == {0}
    assert sum(model.privacy.budget.values()) == pytest.approx(1, abs=1e-3)
    training_share = model.privacy.budget["training"] + model.privacy.budget.get("training for evaluation", 0)
    assert inputs[0].rho * (1 if task == "describe" else 5) == pytest.approx(
        training_share * model.privacy.rho, rel=1e-2
    )


async def test_a_query_without_a_sensitivity_or_a_budget_is_not_answered():
    oracle = PrivateOracle([LocalData(to_table(generate_patients()))], Accountant(1.0), PooledChannel())
    with pytest.raises(NotImplementedError):
        await oracle.execute_query(ClassCountQuery())
    await oracle.execute_query(RowCountQuery(0.6))
    with pytest.raises(RuntimeError, match="RowCountQuery costs"):
        await oracle.execute_query(RowCountQuery(0.6))


@pytest.mark.parametrize("epsilon", [0.001, 0.1, 1, 10, 1e6])
def test_the_budget_meets_the_exact_bound_of_the_gaussian_mechanism(epsilon):
    """That bound is Theorem 8 of Balle and Wang, 2018."""
    distance = math.sqrt(2 * get_total_rho(create_plan("describe", epsilon).session.privacy))
    tail = math.exp(epsilon + stats.norm.logcdf(-distance / 2 - epsilon / distance))
    assert 1e-10 < stats.norm.cdf(distance / 2 - epsilon / distance) - tail < 5e-7


def test_a_key_of_one_record_stays_below_the_threshold():
    selector = mechanisms.KeySelector(4, 0.05, 1e-7, 3)
    assert selector.select_keys(dict.fromkeys(range(3000), 1) | {"frequent": 200}) == ["frequent"]
