from pathlib import Path

import pytest

from ppdm_net.reporting.run_page import write_run_page
from tests.support import memory
from tests.support.environment import TASK_NAMES
from tests.support.html import ParsedPage
from tests.support.sessions import write_session


def render_page(task):
    rows = {"<script>": ["<b>", "</pre><i>"] * 10, "class": ["<iframe>", r"$\oops$"] * 10}
    run = memory.run_session(write_session({"a": rows, "b": rows}, task=task, evaluation__folds=2))
    write_run_page(run.folder, "b", Path("page.html"))
    return ParsedPage("page.html")


@pytest.mark.parametrize("task", TASK_NAMES)
def test_markup_in_the_data_stays_text(task):
    page = render_page(task)
    assert "<script>" in page.text
    assert not page.tags & {"script", "b", "i", "iframe"}


def test_the_page_embeds_its_figures_and_writes_them_as_files():
    assert [url.partition(";")[0] for url in render_page("c45").urls] == ["data:image/svg+xml"] * 5
    assert Path("page-figures/timeline.png").read_bytes().startswith(b"\x89PNG")
