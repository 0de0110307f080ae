"""The house style of plots, and their way into a page or a file."""

import base64
import io
import re
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager

from matplotlib import cycler, style  # type: ignore[attr-defined]
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

# Okabe and Ito's colours, which colour-blind readers can tell apart, without the faint yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#6b7280"
STYLE = {
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e5e7eb",
    # Many publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
    # The browser draws the text, in any script.
    "svg.fonttype": "none",
    # Without a salt, the ids in the file are random.
    "svg.hashsalt": "faithful-rl",
    "text.parse_math": False,
}
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def new_plot(width: float = 5.0, height: float = 3.0) -> tuple[Figure, Axes]:
    """A figure of this many inches with one pair of axes. pyplot never learns of it."""
    with _house_style():
        figure = Figure(figsize=(width, height), layout="constrained")
        return figure, figure.add_subplot()


def svg_uri(figure: Figure) -> str:
    """For the `src` of an <img>."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg_text(figure).encode()).decode()}"


def svg_text(figure: Figure, creator: str | None = None) -> str:
    svg = _save(figure, "svg", {"Date": None} | ({"Creator": creator} if creator else {}))
    return NOT_IN_XML.sub("\ufffd", svg.decode())


def pdf_bytes(figure: Figure, creator: str | None = None) -> bytes:
    return _save(figure, "pdf", {"CreationDate": None, "Creator": creator})


def _save(figure: Figure, kind: str, metadata: Mapping[str, str | None]) -> bytes:
    """The same figure gives the same bytes, and `$` stays a dollar."""
    file = io.BytesIO()
    with _house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for text in figure.findobj(Text):
            text.set(text=NOT_IN_XML.sub("\ufffd", text.get_text()), parse_math=False, usetex=False)
        figure.savefig(file, format=kind, metadata=metadata)
    return file.getvalue()


def _house_style() -> AbstractContextManager[None]:
    return style.context(["default", STYLE])
