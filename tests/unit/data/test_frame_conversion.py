import pandas as pd
import polars as pl
import pytest

from ppdm_net.data.sources.dataframe import match_frame_type, to_polars


@pytest.mark.parametrize("dtype", ["category", "str", "string[python]", "string[pyarrow]", object])
@pytest.mark.parametrize("cells", [["b", None, "a", "b", ""], [None, None], []])
def test_pandas_text_keeps_its_cells(dtype, cells):
    column = to_polars(pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}))["x"]
    assert column.to_list() == cells
    assert (column.dtype == pl.String) == (dtype != "category")


def test_pandas_categories_with_the_same_text_are_merged():
    frame = pd.DataFrame({"x": pd.Categorical([1, "1", 2.5], categories=["unused", 1, "1", 2.5])})
    assert to_polars(frame)["x"].to_list() == ["1", "1", "2.5"]


@pytest.mark.parametrize("cells", [["b", None, "a", "b"], ["b", "a"], [None], [], [*map(str, range(2000))]])
def test_a_pandas_result_equals_the_conversion_of_each_cell(cells):
    result = pl.DataFrame({"x": pl.Series(cells, dtype=pl.String)})
    index = pd.RangeIndex(len(cells))[::-1]
    expected = pd.DataFrame({"x": result["x"].to_numpy()}, index=index)
    pd.testing.assert_frame_equal(match_frame_type(result, pd.DataFrame(index=index)), expected)
