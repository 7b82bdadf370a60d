"""The style and the export of figures. matplotlib is an optional dependency, so import this module lazily."""

import io
import warnings
from contextlib import AbstractContextManager

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppdm_net.text import escape_control_characters

# These stay distinct under the common colour vision deficiencies.
COLORS = ("#999999", "#56b4e9", "#cc79a7", "#e69f00", "#009e73", "#0072b2", "#d55e00", "#000000", "#8c6d31", "#cccccc")
_LINE_COLORS = [COLORS[index] for index in (5, 6, 4, 3, 2, 1, 7)]
_DOTS_PER_INCH = 150


def apply_style() -> AbstractContextManager[None]:
    return mpl.rc_context(
        {
            "text.parse_math": False,  # A class may be named "$5 to $10".
            "font.size": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "axes.prop_cycle": f"cycler(color={_LINE_COLORS})",
        }
    )


def create_figure(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def render_figure(figure: Figure, image_format: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The font may lack a glyph.
        figure.savefig(buffer, format=image_format, dpi=_DOTS_PER_INCH)
    data = buffer.getvalue()
    return escape_control_characters(data.decode()).encode() if image_format == "svg" else data
