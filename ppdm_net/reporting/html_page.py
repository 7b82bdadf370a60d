"""A self-contained HTML page, with its figures also as files."""

import base64
from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path

lazy from matplotlib.figure import Figure

from ppdm_net.errors import InputError
from ppdm_net.files import stage_directory, write_file
from ppdm_net.reporting.formatting import TextTable
lazy from ppdm_net.reporting.plotting import render_figure

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2.2rem; border-bottom: 1px solid #d5dae2 }
p { margin: .3rem 0 } img { max-width: 100% } div, pre { overflow-x: auto }
pre { background: #f4f6f9; padding: .8rem; font-size: 13px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .6rem 0 }
td, th { padding: .15rem .7rem; text-align: right; white-space: nowrap } th { border-bottom: 1px solid #8992a3 }
tr:nth-child(even) { background: #f4f6f9 } .text { text-align: left; white-space: normal }
</style>
"""


def is_plotting_available() -> bool:
    return find_spec("matplotlib") is not None


def get_figure_directory(page_path: Path) -> Path:
    return page_path.with_name(f"{page_path.stem}-figures")


def _format_row(tag: str, cells: Sequence[str], text_column_count: int) -> str:
    return "<tr>" + "".join(
        f"<{tag}{' class="text"' if index < text_column_count else ''}>{escape(cell)}</{tag}>"
        for index, cell in enumerate(cells)
    )


class HtmlPage:
    """Every method escapes its text. Figures are embedded as images, in which no script runs."""

    def __init__(self, title: str) -> None:
        if not is_plotting_available():
            raise InputError("Reports need matplotlib. Install it: python -m pip install 'matplotlib>=3.11'")
        self._fragments = [_HEAD]
        self._images: dict[str, bytes] = {}
        self.add_elements("title", title)
        self.add_elements("h1", title)

    def add_elements(self, tag: str, *texts: str) -> None:
        self._fragments += (f"<{tag}>{escape(text)}</{tag}>" for text in texts if text)

    def add_list(self, texts: Sequence[str]) -> None:
        self._fragments.append("<ul>")
        self.add_elements("li", *texts)
        self._fragments.append("</ul>")

    def add_table(self, table: TextTable) -> None:
        header = _format_row("th", table.header, table.text_column_count)
        rows = (_format_row("td", row, table.text_column_count) for row in table.rows)
        self._fragments += ["<div><table>", header, *rows, "</table></div>"]

    def add_figure(self, name: str, figure: Figure) -> None:
        self._images |= {f"{name}.{suffix}": render_figure(figure, suffix) for suffix in ("svg", "png")}
        data = base64.b64encode(self._images[f"{name}.svg"]).decode()
        self._fragments.append(f'<img alt="{escape(name)}" src="data:image/svg+xml;base64,{data}">')

    def write_files(self, path: Path) -> None:
        directory_name = get_figure_directory(path).name
        with stage_directory(path.parent, [path.name, directory_name]) as staging_path:
            write_file(staging_path / path.name, "\n".join([*self._fragments, "</html>\n"]))
            (staging_path / directory_name).mkdir()
            for name, data in self._images.items():
                write_file(staging_path / directory_name / name, data)
