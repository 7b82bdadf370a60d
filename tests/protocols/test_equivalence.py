"""Every protocol gives the pooled model, the pooled predictions and the pooled evaluation."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from ppdm_net.config.schema import Partition
from ppdm_net.errors import InputError
from ppdm_net.protocols.registry import get_supported_protocols
from ppdm_net.tasks.registry import get_task_type
from tests.support import memory
from tests.support.environment import TASK_NAMES
from tests.support.sessions import assert_same_model, get_exact_settings, write_session
from tests.support.strategies import horizontal_partitions, vertical_partitions

COMBINATIONS = [
    pytest.param(
        str(partition),
        task,
        protocol,
        marks=[pytest.mark.slow] * (protocol != next(iter(protocols)) or task == "apriori"),
    )
    for partition in Partition
    for task in TASK_NAMES
    for protocols in [get_supported_protocols(get_task_type(task), partition)]  # The default comes first.
    for protocol in protocols
]
MINING_OPTIONS = {
    "options__bins": st.sampled_from([0, 3, 8]),
    "options__keep_attributes": st.sampled_from([None, None, 2]),
}
OPTIONS_BY_TASK = {
    "naive-bayes": {"options__smoothing": st.sampled_from([1, 0])},
    "c45": MINING_OPTIONS | {"options__min_leaf": st.integers(1, 3), "options__prune": st.booleans()},
    "apriori": MINING_OPTIONS | {"options__support": st.sampled_from([0.3, 0.1]), "options__confidence": st.just(0.6)},
}


def run_unless_too_small(path, **options):
    try:
        return memory.run_session(path, **options)
    except InputError as error:
        assert "`privacy.min_count`" in str(error)
        return None


@pytest.mark.parametrize(("partition", "task", "protocol"), COMBINATIONS)
def test_any_partition_gives_the_pooled_result(partition, task, protocol):
    is_vertical = partition == "vertical"
    is_paper_2 = is_vertical and (task, protocol) == ("naive-bayes", "published")  # Its RSA keys are slow to generate.

    @settings(max_examples=3 if is_paper_2 else 12)
    @given(
        partitioned=vertical_partitions(allows_one_label_holder=not is_paper_2)
        if is_vertical
        else horizontal_partitions(),
        min_count=st.sampled_from([3, 1, 2, 10]),
        options=st.fixed_dictionaries(OPTIONS_BY_TASK[task]),
        evaluation=st.just({})
        | st.fixed_dictionaries({"evaluation__folds": st.just(2), "evaluation__seed": st.integers(0, 9)}),
    )
    def check_equivalence(partitioned, options, evaluation, min_count):
        tables, prediction_tables = partitioned
        keys = get_exact_settings(task, partition) | {"reveal": None, "min_count": min_count} | options | evaluation
        keys["privacy__reveal_scores"] = is_vertical
        path = write_session(
            tables, prediction_tables, task=task, partition=partition, protocol=protocol, id="id", **keys
        )
        private, pooled = run_unless_too_small(path), run_unless_too_small(path, pooled=True)
        assert (private is None) == (pooled is None)
        assume(pooled)
        assert_frame_equal(
            private.predictions(), pooled.predictions().select(private.predictions().columns), abs_tol=1e-6
        )
        assert private.report["evaluation"] == pooled.report["evaluation"]
        if is_vertical:
            private = memory.run_session(
                path, {"reveal": True, "evaluation": None} | {f"party.{name}.predict": None for name in tables}
            )
        for name in tables:
            assert_same_model(private.model(name), pooled.model())

    check_equivalence()
