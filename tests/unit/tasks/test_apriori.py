import hashlib
import itertools
import json
import tempfile
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlxtend.frequent_patterns import association_rules, fpgrowth

import ppdm_net
from ppdm_net import InputError
from ppdm_net.tasks.apriori.formatting import list_itemsets
from tests.support import memory
from tests.support.environment import VOTE, get_dataset_path
from tests.support.sessions import EXACT_COUNTS, split_dataset, write_file, write_session


def mine_tables(tables, **keys):
    return memory.run_session(write_session(tables, task="apriori", target=None, **keys)).model()


def test_rules_equal_those_of_mlxtend():
    items = pd.get_dummies(pd.read_csv(VOTE), prefix_sep=" = ")
    expected = {
        (rule.antecedents, *rule.consequents): (rule.support, rule.confidence, rule.lift)
        for rule in association_rules(fpgrowth(items, 0.35, use_colnames=True), min_threshold=0.8 - 1e-12).itertuples()
        if len(rule.consequents) == 1
    }
    rules = ppdm_net.rules(
        memory.run_session(split_dataset(VOTE, "apriori"), {"options.support": 0.35} | EXACT_COUNTS).model()
    )
    actual = {(frozenset(rule[0].split(" AND ")), rule[1]): rule[2:5] for rule in rules.rows()}
    assert len(actual) > 100
    assert actual.keys() == expected.keys()
    assert np.allclose(list(actual.values()), [expected[key] for key in actual])


@settings(max_examples=25)
@given(
    st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=2, max_size=30),
    st.sampled_from([0.5, 0.25, 0.125]),
)
def test_basket_itemsets_equal_a_brute_force_count(baskets, support):
    subsets = ((*itertools.combinations(sorted(basket), size) for size in range(1, 7)) for basket in baskets)
    counts = Counter(" AND ".join(itemset) for itemsets in subsets for itemset in itemsets)
    write_file("all.basket", "".join(",".join(sorted(basket)) + "\n" for basket in baskets))
    path = split_dataset(
        "all.basket", "apriori", out=tempfile.mkdtemp(dir="."), settings={"options.support": support} | EXACT_COUNTS
    )
    actual = dict(list_itemsets(memory.run_session(path).model()).select("items", "count").rows())
    assert actual == {itemset: count for itemset, count in counts.items() if count >= support * len(baskets)}


@pytest.mark.parametrize("name", ["mushroom", "groceries"])
def test_itemsets_equal_the_stored_reference_on_large_data(name):
    reference = json.loads(get_dataset_path(f"reference/{name}.json").read_text())
    path = split_dataset(get_dataset_path(reference["file"]), "apriori")
    for expected in (run for run in reference["apriori"]["runs"] if run["itemsets"] < 100_000):
        run = memory.run_session(path, {"options.support": expected["min_support"]} | EXACT_COUNTS)
        assert run.report["model"] == {key: expected[key] for key in ("itemsets", "rules")}
        lines = (
            "\t".join([*sorted(items.replace(" = ", "=").split(" AND ")), f"{count}\n"])
            for items, count in list_itemsets(run.model()).select("items", "count").rows()
        )
        assert hashlib.sha256("".join(sorted(lines)).encode()).hexdigest() == expected["itemsets_sha256"]


def test_thresholds_are_inclusive_despite_rounding():
    table = pl.DataFrame({"x": ["u"] * 7 + ["v"] * 10 + [None] * 8, "y": ["u"] * 7 + ["w"] * 8 + [None] * 10, "z": "z"})
    model = mine_tables({"a": table[:9], "b": table[9:]}, options__support=0.28)
    assert ("x = u AND y = u", 7) in list_itemsets(model).select("items", "count").rows()
    assert ("x = v", "y = w", 0.8) in ppdm_net.rules(model).select("if", "then", "confidence").rows()


def test_one_value_in_two_columns_is_two_items():
    itemsets = list_itemsets(mine_tables({"a": "first,second\na,b\n", "b": "first,second\nb,a\n"}))
    assert {("first = a", 0.5), ("second = a", 0.5)} <= set(itemsets.select("items", "support").rows())


def test_a_basket_of_forty_frequent_items_is_refused():
    write_file("all.basket", ",".join(f"item{index}" for index in range(40)) + "\n" + "milk\n" * 9)
    with pytest.raises(InputError, match=r"limit of 1,000,000 itemsets.*options\.support"):
        memory.run_session(split_dataset("all.basket", "apriori"), {"options.support": 0.1} | EXACT_COUNTS)
