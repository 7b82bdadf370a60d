"""One set of transactions gives mlxtend's itemsets in every layout."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlxtend.frequent_patterns import apriori

import ppdm_net
from ppdm_net.config.schema import Layout
from ppdm_net.data.read_options import ReadOptions
from ppdm_net.data.reader import read_table
from ppdm_net.errors import InputError
from ppdm_net.tasks.model import ListingView
from tests.support import memory
from tests.support.environment import CREDIT, HEART, VOTE
from tests.support.sessions import (
    EXACT_COUNTS,
    format_arff,
    get_exact_settings,
    split_dataset,
    write_file,
    write_session,
)

ITEMS = ["tea", "jam", "rye bread", "oil", "soap", "rice", "fig"]
PRESENCE = np.random.default_rng(3).random((60, 7)) < np.linspace(0.7, 0.15, 7)
PRESENCE[~PRESENCE.any(axis=1), 0] = True
MATRIX = pl.DataFrame(PRESENCE, ITEMS, orient="row")
BASKETS = [
    np.random.default_rng(index).permutation(np.compress(row, ITEMS)).tolist() for index, row in enumerate(PRESENCE)
]
WIDTH = max(map(len, BASKETS))
LONG = pl.DataFrame({"order": range(100, 160), "item": BASKETS}).explode("item")
PADDED = pl.DataFrame(
    [[*basket, *[None] * (WIDTH - len(basket))] for basket in BASKETS],
    [f"item{number + 1}" for number in range(WIDTH)],
    orient="row",
)


def format_lists(separator=",", template="{items}"):
    return "".join(
        template.format(items=separator.join(basket), index=index) + "\n" for index, basket in enumerate(BASKETS)
    )


def mark_cells(present, absent):
    return MATRIX.select(
        pl.when(pl.col(name)).then(pl.lit(present or name)).otherwise(pl.lit(absent)).alias(name) for name in ITEMS
    )


PACKED_WITH_CITY = "tid,Product,City\n" + format_lists(template='{index},"{items}",Boston')
CONTENTS_AND_KEYS = {
    "lists.basket": (format_lists(), {}),
    "quoted.basket": (format_lists(template='"{items}"'), {}),
    "ragged.csv": (format_lists(), {}),
    "semicolons.txt": (format_lists("; "), {}),
    "titled.csv": ("Sales of March\n\n" + format_lists(), {}),
    "packed.csv": ("tid,items\n" + format_lists(template='{index},"{items}"'), {}),
    "commented.csv": ("# Exported on Monday\n" + format_lists(), {}),
    "packed with a city.csv": (PACKED_WITH_CITY, {"id": "tid"}),
    "packed with an item key.csv": (PACKED_WITH_CITY.replace("Product", "ware"), {"id": "tid", "item": "ware"}),
    "packed with a layout.csv": (PACKED_WITH_CITY, {"layout": "lists"}),
    "padded with remarks.csv": (PADDED.with_columns(remarks=pl.lit("paid")), {}),
    "bracketed.csv": ("basket\n" + format_lists("', '", "\"['{items}']\""), {}),
    "padded.csv": (PADDED, {}),
    "padded without header.csv": (PADDED.write_csv(include_header=False), {}),
    "padded with counts.csv": (PADDED.select(pl.Series("Item(s)", list(map(len, BASKETS))), pl.all()), {}),
    "padded by pandas.csv": (pd.DataFrame(PADDED.rows()).to_csv(), {}),
    "padded.xlsx": (PADDED, {}),
    "nested.parquet": (pl.DataFrame({"items": BASKETS}), {}),
    "long.csv": (LONG, {}),
    "long with id.csv": (LONG, {"id": "order"}),
    "long with repeated rows.csv": (pl.concat([LONG, LONG[:9]]), {"id": "order"}),
    "long shuffled.csv": (
        LONG.sample(fraction=1, shuffle=True, seed=1).with_columns(order="A-" + pl.col("order").cast(pl.String)),
        {},
    ),
    "long with prices.csv": (LONG.with_columns(price=pl.int_range(pl.len()) / 4, day=pl.lit("Mon")), {"id": "order"}),
    "long with other names.csv": (LONG.select(n=1, ware="item", bon="order"), {"id": "bon", "item": "ware"}),
    "long with a composite id.csv": (
        LONG.select("item", till=pl.col("order") % 7, number=pl.col("order") // 7),
        {"id": ["till", "number"]},
    ),
    "long.parquet": (LONG, {}),
    "long.xlsx": (LONG, {"layout": "long"}),
    "zeros and ones.csv": (MATRIX.cast(pl.Int8), {}),
    "floats.csv": (MATRIX.cast(pl.Float64), {}),
    "booleans.csv": (MATRIX, {}),
    "booleans.parquet": (MATRIX, {}),
    "marks.csv": (mark_cells("x", None), {}),
    "marks.arff": (format_arff(mark_cells("t", None)), {}),
    "own names.csv": (mark_cells(None, None), {}),
    "matrix with labels.csv": (MATRIX.cast(pl.Int8).with_row_index("receipt"), {}),
    "yes and no.csv": (mark_cells("yes", "no"), {"layout": "matrix"}),
    "quantities.csv": (MATRIX.cast(pl.Int8) * 3, {"layout": "matrix"}),
}


def write_content(file_name, content):
    path = Path(file_name).absolute()
    if path.suffix in (".xlsx", ".parquet"):
        (content.write_excel if path.suffix == ".xlsx" else content.write_parquet)(path)
        return str(path)
    return str(write_file(path, content))


def get_itemsets(model):
    frame = model.create_listing(ListingView.ITEMSETS).frame
    return {
        (frozenset(name.removesuffix(" = yes") for name in re.split(", | AND ", row[0])), round(support, 6))
        for row, support in zip(frame.rows(), frame["support"], strict=True)
    }


@pytest.fixture(scope="module")
def expected_itemsets():
    frame = apriori(pd.DataFrame(PRESENCE, columns=ITEMS), 0.1, use_colnames=True)
    return {(items, round(support, 6)) for items, support in zip(frame["itemsets"], frame["support"], strict=True)}


def write_basket_session(**keys):
    return write_session(
        {"a": format_lists(), "b": format_lists()}, task="apriori", target=None, options__support=0.1, **keys
    )


@pytest.mark.parametrize("file_name", CONTENTS_AND_KEYS)
def test_each_layout_gives_the_itemsets_of_mlxtend(file_name, expected_itemsets):
    content, keys = CONTENTS_AND_KEYS[file_name]
    settings = dict.fromkeys(["party.a.data", "party.b.data"], write_content(file_name, content))
    model = memory.run_session(write_basket_session(**keys), settings, pooled=True).model()
    assert (model.row_count, get_itemsets(model)) == (120, expected_itemsets)


def test_sites_may_differ_in_layout(expected_itemsets):
    path = write_session({"a": LONG, "b": MATRIX, "c": PADDED}, task="apriori", target=None, options__support=0.1)
    assert get_itemsets(memory.run_session(path).model()) == expected_itemsets


def test_a_vertical_session_mines_a_matrix_beside_a_long_file(expected_itemsets):
    matrix = MATRIX.select(ITEMS[1:3]).with_columns(order=pl.int_range(100, 160)).reverse()
    long = pl.concat(
        [LONG.filter(~pl.col("item").is_in(ITEMS[1:3])), LONG.select("order", item=pl.lit("bag")).unique()]
    )
    path = write_session(
        {"a": matrix, "b": long},
        task="apriori",
        partition="vertical",
        target=None,
        id="order",
        reveal=True,
        options__support=0.1,
    )
    itemsets = get_itemsets(memory.run_session(path).model())
    assert {itemset for itemset in itemsets if "bag" not in itemset[0]} == expected_itemsets


@pytest.mark.parametrize(
    ("content", "keys"),
    [(LONG.with_columns(price=1.5), {}), (LONG.select("order", ware="item", shelf=pl.lit("top")), {"id": "order"})],
    ids=["no id", "no item"],
)
def test_an_ambiguous_long_file_names_the_keys(content, keys):
    with pytest.raises(
        InputError, match=r'(?s)`layout = "long"`.*\nlayout = "long"\n(id = "order"\n)?item = "(item|ware)"'
    ):
        memory.run_session(write_session({"a": content, "b": content}, task="apriori", target=None, **keys))


def test_padded_rows_under_named_columns_name_the_layout(expected_itemsets):
    table = PADDED.rename(lambda name: f"{ITEMS[int(name[4:]) - 1]} aisle")
    path = write_session({"a": table, "b": table}, task="apriori", target=None, options__support=0.1)
    with pytest.raises(InputError, match=r'\nlayout = "lists"$'):
        memory.run_session(path)
    assert get_itemsets(memory.run_session(path, {"layout": "lists"}).model()) == expected_itemsets


def test_a_long_file_with_a_blank_id_names_the_line():
    with pytest.raises(InputError, match="line 3: the ID is blank"):
        read_table(
            write_file("a.csv", "order,item\n1,tea\n,jam\n2,tea\n"),
            ReadOptions(id_names=("order",), item="item", layout=None),
        )


def test_a_table_beside_baskets_names_the_layout():
    with pytest.raises(InputError, match=r"c.csv is read as a table, and the file of a as baskets. Set `layout`"):
        memory.run_session(write_session({"a": LONG, "b": LONG, "c": pl.read_csv(VOTE)}, task="apriori", target=None))


@pytest.mark.parametrize(
    "table",
    [
        pl.read_csv(VOTE),
        pl.read_csv(VOTE)[:, :-1],
        pl.read_csv(HEART).sort("age"),
        pl.read_csv(CREDIT).sort("duration"),
        PADDED[:, :2].drop_nulls().rename({"item1": "first", "item2": "second"}),
        pl.DataFrame(
            np.random.default_rng(0).integers(60, 99, (90, 3)), ["age", "pulse", "kg"], orient="row"
        ).with_columns(pl.when(pl.col("age") > 70).then("kg")),
        pl.DataFrame({"sex": ["m", "f"] * 20, "kg": ["70,5", "61,5"] * 20}),
    ],
    ids=["vote", "yes and no", "sorted heart", "sorted credit", "full rows", "similar ranges", "decimal commas"],
)
def test_a_table_is_not_taken_for_baskets(table):
    result = read_table(write_file("a.csv", table), ReadOptions(layout=None))
    assert (result.transactions, result.row_count) == (None, len(table.filter(~pl.all_horizontal(pl.all().is_null()))))


@pytest.mark.parametrize("partition", ["horizontal", "vertical"])
def test_splitting_a_matrix_keeps_its_empty_transactions(partition, expected_itemsets):
    table = pl.concat([MATRIX, pl.DataFrame(~PRESENCE & PRESENCE, ITEMS, orient="row")]).cast(pl.Int8)
    settings = EXACT_COUNTS | {"options.support": 0.05} | get_exact_settings("apriori", partition)
    model = memory.run_session(split_dataset(table, "apriori", partition, settings=settings)).model()
    assert model.row_count == 120
    assert {items for items, _ in get_itemsets(model)} == {items for items, _ in expected_itemsets}


def test_a_classifier_on_a_matrix_reads_new_rows_as_a_matrix():
    table = MATRIX.cast(pl.Int8).with_columns(
        pl.when(pl.col("jam") == 1).then(pl.lit("p")).otherwise(pl.lit("q")).alias("class")
    )
    path = write_session({"a": table, "b": table}, task="apriori", layout="matrix", options__support=0.1)
    model = memory.run_session(path).model()
    assert ppdm_net.predict(model, MATRIX)["prediction"].equals(table["class"])
    assert ppdm_net.predict(model, MATRIX.with_columns(jam=False))["prediction"].unique().to_list() == ["q"]


def test_the_layout_table_mines_zeros_too():
    assert read_table(write_file("a.csv", MATRIX.cast(pl.Int8)), ReadOptions(layout=Layout.TABLE)).transactions is None


@pytest.mark.parametrize(
    ("names", "id_names"),
    [(["order", "item"], ()), (["order", "item"], ("order",)), (["order", "item", "n"], ("order",))],
)
def test_a_large_long_file_in_random_order_is_not_taken_for_a_table(names, id_names):
    generator = np.random.default_rng(1)
    orders = generator.permutation(120_000) // 2
    frame = pl.DataFrame({"order": orders, "item": generator.choice(ITEMS, len(orders)), "n": 1})
    table = read_table(write_file("a.csv", frame.select(names)), ReadOptions(id_names=id_names, layout=None))
    assert (table.row_count, table.columns) == (60_000, [])


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        (PACKED_WITH_CITY, None, "may have a list of items in one cell"),
        (
            LONG.select(Member_number=pl.col("order") % 9, day=pl.col("order") // 9, itemDescription="item"),
            None,
            "may have a row for each item",
        ),
        (
            LONG.with_columns(order=pl.when(pl.col("order").is_first_distinct()).then("order")),
            None,
            "may have a row for each item",
        ),
        (MATRIX.with_columns(store=pl.lit("North")), Layout.MATRIX, '"store" holds no marks'),
    ],
    ids=["lists beside other columns", "members and days", "an ID in first rows only", "a label in a matrix"],
)
def test_a_file_that_would_give_wrong_items_is_refused(content, layout, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file("a.csv", content), ReadOptions(layout=layout))


def test_commas_in_the_items_of_a_long_file_do_not_split_them():
    path = write_file("a.csv", LONG.with_columns(item=pl.col("item") + ", large"))
    table = read_table(path, ReadOptions(id_names=("order",), layout=None))
    assert (table.row_count, len(table.transactions.items.categories)) == (60, 7)


@pytest.mark.parametrize("frame", [mark_cells("Y", "N"), MATRIX.with_columns(store=pl.lit("North"))])
def test_a_table_that_resembles_a_matrix_gets_a_warning_unless_layout_is_set(frame):
    path = write_file("a.csv", frame)
    (problem,) = read_table(path, ReadOptions(layout=None)).problems
    assert 'layout = "matrix"' in problem.message
    assert not read_table(path, ReadOptions(layout=Layout.TABLE)).problems
