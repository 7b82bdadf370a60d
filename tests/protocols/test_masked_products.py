"""Itemset supports from products of masked matrices, under `blind-count`."""

import numpy as np
import polars as pl
import pytest

from ppdm_net import InputError
from ppdm_net.protocols.permuted_count import masked_products, product_blocks
from ppdm_net.protocols.permuted_count.messages import (
    ItemsetRequest,
    MaskedMatrix,
    ProductPlan,
    ProductRequest,
    get_support_dtype,
)
from tests.support import memory
from tests.support.sessions import assert_same_model, write_session

ROW_COUNT = 150
MODULUS = 256


def write_bit_session(party_names, column_count, row_count=ROW_COUNT, label_holders="a", **keys):
    """Each party has `column_count` columns, in which one item is present in 70% of the rows."""
    generator = np.random.default_rng(3)
    cells = pl.Series([None, "yes"])
    labels = {"class": np.array(["p", "q"])[generator.integers(0, 2, row_count)]}
    tables = {
        name: {"id": range(row_count)}
        | {f"{name}{index}": cells.gather((generator.random(row_count) < 0.7) * 1) for index in range(column_count)}
        | (labels if name in label_holders else {})
        for name in party_names
    }
    return write_session(tables, task="apriori", partition="vertical", **{"min_count": 3} | keys)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(product_blocks, "_BLOCK_OVERHEAD_BYTES", -(10**9))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("keys", [{"min_count": 3}, {"min_count": 1, "evaluation__folds": 2}])
def test_blocks_of_up_to_four_parties_give_the_pooled_model(keys, monkeypatch):
    monkeypatch.setattr(masked_products, "_BATCH_CELL_COUNT", 1)
    path = write_bit_session("abcd", 2, label_holders="bc", reveal=True, options__max_length=4, **keys)
    run = memory.run_session(path, record=True)
    assert {len(request.plan.factor_sizes) for request in memory.read_messages(run, "a", ProductRequest)} == {2, 3, 4}
    assert_same_model(run.model("b"), memory.run_session(path, pooled=True).model())


@pytest.mark.parametrize("row_count", [65_535, 65_536])
def test_inner_products_are_exact_in_a_ring_that_holds_every_support(row_count):
    dtype = get_support_dtype(row_count)
    assert np.iinfo(dtype).max >= row_count
    first, second = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (2, 3, row_count), dtype, endpoint=True)
    assert np.array_equal(masked_products._compute_inner_products(first, second), first @ second.T)


@pytest.mark.parametrize("row_count", [1, 255, 256, 2000, 65_535, 65_536, 2**24, 2**32 - 1])
def test_a_matrix_keeps_the_bits_that_a_support_needs(row_count):
    values = np.random.default_rng(0).integers(0, 2**32, (3, 7)).astype(get_support_dtype(row_count))
    expected = values.astype(np.int64) % 2 ** row_count.bit_length()
    assert np.array_equal(MaskedMatrix.from_values(values, row_count).to_values(row_count), expected)


def test_many_itemsets_take_less_than_a_bit_for_each_row_and_party():
    path = write_bit_session("ab", 100, row_count=640, options__max_length=2, options__confidence=1)
    permuted_bytes = 100 * 100 * 2 * 640 // 8
    assert len(memory.read_received_bytes(memory.run_session(path, record=True), "server")) < permuted_bytes / 3


@pytest.mark.usefixtures("small_blocks")
def test_blocks_count_towards_the_upload_limit(monkeypatch):
    monkeypatch.setattr(ProductPlan, "count_bytes", lambda plan, row_count: 10**8)
    with pytest.raises(InputError, match="limit of 50 MB"):
        memory.run_session(write_bit_session("ab", 1, options__max_upload_mb=50))


@pytest.mark.usefixtures("small_blocks")
def test_every_matrix_of_a_block_is_masked(monkeypatch):
    """The last block has three factors. Its parties upload a factor, a share unless they are last, and a correction."""
    unmasked_corrections = []
    select_requested_cells = ProductPlan.select_requested_cells

    def record_cells(plan, matrix):
        unmasked_corrections.append(select_requested_cells(plan, matrix))
        return unmasked_corrections[-1]

    monkeypatch.setattr(ProductPlan, "select_requested_cells", record_cells)
    run = memory.run_session(write_bit_session("abc", 2, options__max_length=3, options__support=0.05), record=True)
    uploads = {}
    for name in "abc":
        messages = iter(memory.read_messages(run, "server", MaskedMatrix, name))
        for request in memory.read_messages(run, name, ProductRequest):
            has_share = bool(request.plan.stages) and request.factor_index < 2
            matrices = [next(messages).to_values(ROW_COUNT) for _ in range(2 + has_share)]
            if request.plan.stages:
                uploads[request.factor_index] = matrices
                (pairs,) = request.plan.stages
    (download,) = [*memory.read_messages(run, name, MaskedMatrix) for name in "abc"]
    assert all(len(np.unique(matrices[0])) > 100 for matrices in uploads.values())
    assert len(np.unique((uploads[0][1] + uploads[1][1]) % MODULUS)) > 100
    server_products = uploads[0][0][pairs[:, 0]] * uploads[1][0][pairs[:, 1]]
    assert not np.array_equal(download.to_values(ROW_COUNT), server_products % MODULUS)
    assert not any(np.array_equal(uploads[0][-1], cells % MODULUS) for cells in unmasked_corrections)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("label_holders", "fold_count"), [("a", None), ("ab", 2)])
def test_a_plan_has_only_itemsets_that_follow_from_the_shard(label_holders, fold_count):
    """The pairs of 2 × 2 items are in a block. Those of a fold are not, nor those of an item and a hidden class."""
    keys = {"evaluation__folds": fold_count} if fold_count else {}
    path = write_bit_session("ab", 2, label_holders=label_holders, options__max_length=2, **keys)
    requests = memory.read_messages(memory.run_session(path, record=True), "b", ProductRequest)
    assert sum(np.bitwise_count(request.plan.requested_cells).sum() for request in requests) == 4


def test_the_itemset_requests_of_a_party_without_the_target_do_not_depend_on_the_labels():
    generator = np.random.default_rng(1)
    own, other, noise = np.array(["p", "q"])[generator.integers(0, 2, (3, 400))]
    requests = []
    for labels in (own, noise):
        tables = {
            "a": {"id": range(400), "z": other, "class": labels},
            "b": {"id": range(400), "x": own, "y": other[::-1]},
        }
        run = memory.run_session(
            write_session(tables, task="apriori", partition="vertical", min_count=3, options__support=0.05), record=True
        )
        requests.append([request.joint_itemsets.shape for request in memory.read_messages(run, "b", ItemsetRequest)])
    assert requests[0] == requests[1] != []
