"""`secret-shared` in whole sessions: what each role sees, and how its cost grows."""

import threading
import weakref
from collections import Counter

import numpy as np
import pytest

from ppdm_net.crypto.prg import Keystream, generate_permutation
from ppdm_net.data.encoding import Attribute, EncodedSchema
from ppdm_net.errors import InputError
from ppdm_net.mpc import shuffle
from ppdm_net.mpc.fixed_point import CountEncoding
from ppdm_net.mpc.rings import Ring
from ppdm_net.mpc.sharing import SharedArithmetic
from ppdm_net.mpc.shuffle import Columns
from ppdm_net.protocols.secret_shared import vertical
from ppdm_net.protocols.secret_shared.hidden_subsets import HiddenSubsets
from ppdm_net.protocols.secret_shared.messages import ResultShares, ScoringRequest
from ppdm_net.protocols.secret_shared.opened_subsets import OpenedSubsets
from ppdm_net.protocols.secret_shared.shuffled_table import ShuffledTable
from ppdm_net.protocols.secret_shared.vertical_setup import SetupRequest, ShuffledShares
from ppdm_net.queries.splits.types import BranchWeightQuery, Split
from ppdm_net.queries.types import ContingencyTableQuery
from ppdm_net.serialization import encode_message
from tests.support import memory
from tests.support.environment import CREDIT, HEART
from tests.support.mpc import run_primitive
from tests.support.sessions import EXACT_COUNTS, assert_same_model, get_exact_settings, split_dataset, write_session

FOLDS = {"evaluation.folds": 10}


def split_heart(partition, data=HEART, **options):
    return split_dataset(data, "c45", partition, 3, one_label_holder=partition == "vertical", **options)


@pytest.fixture
def vertical_handlers(monkeypatch):
    """Each party's request handler for each tree, with the definitions of the subsets that it opened."""
    handlers = []
    initialize_handler, open_siblings = vertical._RequestHandler.__init__, OpenedSubsets._open_siblings

    def record_handler(self, *arguments):
        handlers.append(self)
        initialize_handler(self, *arguments)

    def record_definitions(self, siblings):
        vars(self).setdefault("definitions", {}).update(siblings)
        return open_siblings(self, siblings)

    monkeypatch.setattr(vertical._RequestHandler, "__init__", record_handler)
    monkeypatch.setattr(OpenedSubsets, "_open_siblings", record_definitions)
    return handlers


def count_candidate_ids(handler):
    """Return for each shuffled row how many of the party's IDs meet all of its own conditions that the row meets."""
    opened, table = handler._opened_subsets, handler._table
    local_attributes = np.flatnonzero(opened.table.setup.attribute_owners == handler._party.index).tolist()
    is_candidate = np.ones((table.row_count, table.row_count), np.bool)
    for subset_index, definition in opened.definitions.items():
        if definition.attribute_index in local_attributes:
            local_index = local_attributes.index(definition.attribute_index)
            mask = definition.get_code_mask(table.schema.attributes[local_index].cardinality)
            mask[-1] = definition.missing_weight
            is_candidate[opened.subsets[subset_index].row_indices] &= mask[table.codes[local_index]]
    return is_candidate.sum(axis=1)


@pytest.mark.parametrize("data", [CREDIT, HEART], ids=["with raised subtrees", "with missing values"])
@pytest.mark.slow
def test_no_party_links_a_shuffled_row_to_an_id_in_ten_folds(data, vertical_handlers, monkeypatch):
    permutations = Counter()

    def record_permutation(keystream, length):
        permutation = generate_permutation(keystream, length)
        permutations[permutation.tobytes()] += 1
        return permutation

    monkeypatch.setattr(shuffle, "generate_permutation", record_permutation)
    memory.run_session(split_heart("vertical", data), FOLDS)
    assert len(vertical_handlers) == 33
    assert min(count_candidate_ids(handler).min() for handler in vertical_handlers) >= 3
    assert list(permutations.values()) == [2] * 33  # No two trees share a pass of their shuffles.


def test_opening_the_branches_of_raised_subtrees_links_rows_to_ids(vertical_handlers):
    memory.run_session(split_heart("vertical", CREDIT), EXACT_COUNTS)
    assert min(count_candidate_ids(handler).min() for handler in vertical_handlers) == 1


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_no_keystream_serves_two_purposes_across_folds(partition, monkeypatch):
    use_counts = Counter()
    initialize_keystream = Keystream.__init__

    def count_keystream(self, key, stream_index=0):
        use_counts[key, stream_index, threading.get_ident()] += 1
        initialize_keystream(self, key, stream_index)

    monkeypatch.setattr(Keystream, "__init__", count_keystream)
    memory.run_session(split_heart(partition), {"evaluation.folds": 2, "options.max_depth": 3})
    repeated_keys = {key for (key, *_), count in use_counts.items() if count > 1}
    # The first party of a vertical session derives its own columns' pads twice: to add them, and to remove them.
    assert len(repeated_keys) == (3 if partition == "vertical" else 0)
    assert max(use_counts.values()) <= 2
    assert len(use_counts) > 1000


def test_each_share_of_the_branch_weights_is_masked():
    run = memory.run_session(split_heart("horizontal"), {"options.max_depth": 1}, record=True)
    uploads = memory.read_messages(run, "server", ResultShares)
    assert [upload.arrays[0].max() > 303 for upload in uploads] == [True] * 3


def test_no_request_tells_a_party_the_weight_of_a_node():
    """The node below the root has 260 rows."""
    table = {"x": ["u"] * 130 + ["v"] * 173, "y": np.resize(list("ab"), 303), "class": ["p"] * 120 + ["q"] * 183}
    run = memory.run_session(write_session({"a": table, "b": table}, task="c45", min_count=3), record=True)
    requests = memory.read_messages(run, "b", ScoringRequest)
    assert len(requests) == 2
    assert [np.float64(260).tobytes() in encode_message(request) for request in requests] == [False] * 2


def test_the_server_gets_the_small_branches_of_a_split_only_as_their_sum():
    """The category w is frequent, but in the group g it has only three rows."""
    table = {
        "group": ["g"] * 41 + ["h"] * 60,
        "x": ["u"] * 20 + ["v"] * 20 + ["w"] + list("uvw") * 20,
        "class": ["p"] * 20 + ["q"] * 21 + ["r"] * 60,
    }
    run = memory.run_session(write_session(dict.fromkeys("abc", table), task="c45", min_count=5), record=True)
    results = memory.read_messages(run, "server", ResultShares, "a")
    assert [len(result.branch_indices[0]) for result in results[:2]] == [2, 2]


def test_the_columns_of_a_vertical_party_are_masked():
    tables = {"a": {"id": range(400), "class": ["p"] * 380 + ["q"] * 20}, "b": {"id": range(400), "x": ["u"] * 400}}
    run = memory.run_session(write_session(tables, task="c45", partition="vertical", min_count=3), record=True)
    means = [memory.read_messages(run, "server", Columns, name)[0].arrays[0].mean() for name in "ab"]
    assert means == pytest.approx([0.5, 0.5], abs=0.15)


def share_root_branches(create_subsets, is_fractional):
    """The first party has the whole table: 200 rows of code 0 and class 0, then 200 of code 1 and class 1."""
    one_hot_table = np.zeros((400, 2, 3), np.uint64 if is_fractional else np.uint16)
    one_hot_table[:200, 0, 0] = one_hot_table[200:, 1, 1] = 1
    encoding = CountEncoding.from_max_count(400, is_fractional=is_fractional)
    setup = SetupRequest(EncodedSchema([Attribute(2)], 2), np.array([False]), np.array([0]), 0, 400, encoding)
    query = BranchWeightQuery(ContingencyTableQuery(None, np.array([0]), np.array([0])), [Split(0, [0, 1], None, 0)], 2)

    async def share_branches(party, share):
        table = ShuffledTable(SharedArithmetic(party), setup, ShuffledShares(share, {}))
        return (await create_subsets(OpenedSubsets(table)).share_branch_weights(query)).arrays[0]

    return run_primitive(share_branches, [one_hot_table, *[np.zeros_like(one_hot_table)] * 2])[0]


def test_the_rows_of_a_raised_subtree_reach_the_server_masked_and_in_a_new_order():
    shares = share_root_branches(HiddenSubsets, is_fractional=False)
    cells = Ring.BITS.add_all(shares)
    assert sorted(Counter(cells.tolist()).values()) == [200, 200]
    assert np.count_nonzero(np.diff(cells)) > 100
    assert [len(np.unique(share)) > 100 for share in shares] == [True] * 3


def test_each_share_of_the_fractional_weights_of_a_raised_subtree_is_masked():
    assert np.all(share_root_branches(lambda subsets: subsets, is_fractional=True))


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
@pytest.mark.slow
def test_ten_folds_share_the_rounds_of_the_final_training(partition):
    path = split_heart(partition, settings={"options.max_depth": 4})
    single, folds = (memory.run_session(path, settings).report["traffic"]["rounds"] for settings in ({}, FOLDS))
    assert folds <= 1.5 * single


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_small_batches_and_one_training_at_a_time_give_the_pooled_result(partition, monkeypatch):
    monkeypatch.setattr("ppdm_net.protocols.secret_shared.server._BATCH_CELL_COUNT", 500)
    monkeypatch.setattr("ppdm_net.mpc.one_hot._BATCH_BYTES", 50_000)
    monkeypatch.setattr("ppdm_net.net.multiplexer._MAX_BATCH_BYTES", 1000)
    monkeypatch.setattr("ppdm_net.mpc.concurrency.MEMORY_BUDGET_BYTES", 1)
    settings = {"evaluation.folds": 2, "evaluation.seed": 1} | get_exact_settings("c45", partition)
    path = split_heart(partition, settings=settings)
    private, pooled = memory.run_session(path), memory.run_session(path, pooled=True)
    assert_same_model(private.model(), pooled.model())
    assert private.report["evaluation"] == pooled.report["evaluation"]


def test_the_server_delays_trees_whose_one_hot_shares_would_exceed_the_memory_budget(monkeypatch):
    """A table of Heart takes about 100 kB, and a party's own columns about 10 kB."""
    tables = weakref.WeakSet()
    live_counts = []
    initialize_table = ShuffledTable.__init__

    def record_table(self, arithmetic, *arguments):
        if arithmetic.party.index == 0:
            tables.add(self)
            live_counts.append(len(tables))
        initialize_table(self, arithmetic, *arguments)

    monkeypatch.setattr(ShuffledTable, "__init__", record_table)
    monkeypatch.setattr("ppdm_net.mpc.concurrency.MEMORY_BUDGET_BYTES", 100_000)
    memory.run_session(split_heart("vertical"), {"evaluation.folds": 3, "options.max_depth": 2})
    assert live_counts == [1] * 4


def test_counts_above_16_bits_give_the_pooled_vertical_tree():
    codes = np.random.default_rng(0).integers(0, 3, (3, 70_000))
    ids = {"id": range(70_000)}
    tables = {"a": ids | {"x": codes[0], "class": codes.sum(axis=0) > 0}, "b": ids | {"y": codes[1], "z": codes[2]}}
    path = write_session(tables, task="c45", partition="vertical", min_count=3, reveal=True)
    model = memory.run_session(path).model()
    assert len(model.nodes) == 7
    assert_same_model(model, memory.run_session(path, pooled=True).model())


def test_one_hot_shares_past_the_limit_are_refused_before_any_column_is_sent():
    codes = np.arange(3000)
    tables = {"a": {"id": codes, "class": codes % 20}, "b": {"id": codes, "x": codes}}
    path = write_session(
        tables, task="c45", partition="vertical", min_count=3, options__bins=0, options__max_upload_mb=90, numeric=["x"]
    )
    with pytest.raises(InputError, match=r"would take \d\d MB at each.*`options.bins`"):
        memory.run_session(path)
