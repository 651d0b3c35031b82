"""The style that all figures share, and their conversion to SVG. No global state is changed."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#1d2430"
FAINT = "#5b6675"
GREY = "#b9c0ca"
# A page's text is set by the browser. These serve figures that are drawn as pixels, from Python.
_CJK_FONTS = {"Noto Sans CJK KR", "Noto Sans CJK JP", "Malgun Gothic", "Apple SD Gothic Neo"}
# The parts that are drawn as pixels get fewer of them, if a drawing would be larger than this.
_MOST_BYTES = 1_000_000
_RESOLUTIONS = (160, 70)
_STYLE = {
    "text.parse_math": False,  # a column may be called "$ spent, in $"
    "svg.fonttype": "none",
    "svg.hashsalt": "swarmcluster",
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": FAINT,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the report's matplotlib style within a `with` block, in place of the user's own."""
    installed = _CJK_FONTS & set(font_manager.get_font_names())
    fonts = {"font.family": ["DejaVu Sans", *sorted(installed), "sans-serif"]}
    with style.context(["default", _STYLE | fonts]):
        yield


def axes(width: float, height: float) -> tuple[Figure, Axes]:
    """Make a figure of this size in inches, with one set of axes. It needs no screen."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def name_ticks(axis: Any, names: list[str], **look: Any) -> None:
    """Label an axis's ticks 0, 1, 2, … with `names`, which are never parsed as mathematics."""
    axis.set_ticks(range(len(names)), names, parse_math=False, **look)
    axis.set_tick_params(length=0)


def as_svg(figure: Figure) -> str:
    """Render a figure as an <svg> element for an HTML page, keeping its text as text."""
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for dpi in _RESOLUTIONS:
            buffer = io.StringIO()
            figure.savefig(buffer, format="svg", dpi=dpi, metadata=metadata)
            svg = buffer.getvalue()
            if len(svg) <= _MOST_BYTES:
                break
    return svg[svg.index("<svg") :]
