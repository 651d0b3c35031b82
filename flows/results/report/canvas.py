"""The look that all figures share, and their form in a page. No global state is changed."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, FAINT, GREY = "#1d2430", "#5b6675", "#b9c0ca"
# A page's text is set by the browser. These serve figures that are drawn as pixels, from Python.
_WIDE_FONTS = {"Noto Sans CJK KR", "Noto Sans CJK JP", "Malgun Gothic", "Apple SD Gothic Neo"}
# The parts that are drawn as pixels get fewer of them, if a drawing would be larger than this.
_MOST_BYTES, _RESOLUTIONS = 1_000_000, (160, 70)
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
    """Figures are made and saved inside this, whatever the user's own matplotlib settings."""
    installed = _WIDE_FONTS & set(font_manager.get_font_names())
    fonts = {"font.family": ["DejaVu Sans", *sorted(installed), "sans-serif"]}
    with style.context(["default", _STYLE | fonts]):
        yield


def axes(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure of this size in inches, which needs no screen."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def name_ticks(axis: Any, names: list[str], **look: Any) -> None:
    """Label 0, 1, 2, … with text that stays as it is, also when drawn under other settings."""
    axis.set_ticks(range(len(names)), names, parse_math=False, **look)
    axis.set_tick_params(length=0)


def as_svg(figure: Figure) -> str:
    """An element for a page, in which text is still text."""
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for dpi in _RESOLUTIONS:
            figure.savefig(buffer := io.StringIO(), format="svg", dpi=dpi, metadata=metadata)
            if len(svg := buffer.getvalue()) <= _MOST_BYTES:
                break
    return svg[svg.index("<svg") :]
