"""Plots in the reports' style, and plots and pictures as parts of a page."""

import base64
import io
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from endocore.io.files import atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#8a94a0"
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or else each drawing measures every tick to place the title
    "font.size": 9,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "endocore",
    "text.parse_math": False,  # a user's `$` stays text
}


@contextmanager
def loading_plots() -> Iterator[None]:
    """Spend the second that matplotlib takes to load beside NumPy's work on large arrays."""
    with ThreadPoolExecutor(1) as pool:
        for module in ("figure", "backends.backend_svg", "backends.backend_pdf"):
            pool.submit(import_module, f"matplotlib.{module}")
        yield


@contextmanager
def _style() -> Iterator[None]:
    from matplotlib import rc_context

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@contextmanager
def drawing(
    width: float = 7, height: float = 3.4, rows: int = 1, columns: int = 1, **subplots: Any
) -> Iterator[tuple["Figure", Any]]:
    """`with drawing() as (figure, axes):` draws in the reports' style. Sizes are in inches."""
    from matplotlib.figure import Figure

    with _style():
        figure = Figure((width, height), layout="constrained")
        # Jupyter shows a figure by itself only once pyplot has been used.
        vars(figure)["_repr_png_"] = partial(_render, figure, "png")
        yield figure, figure.subplots(rows, columns, **subplots)


def _render(figure: "Figure", kind: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with _style():
        # With a layout engine, every saving draws the figure twice. One layout serves all formats.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(buffer, format=kind, dpi=150, metadata=undated)
    return buffer.getvalue()


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def figure_uri(figure: "Figure | Path") -> str:
    """A figure, or the SVG file that it was saved as, as the `src` of an image."""
    svg = figure.read_bytes() if isinstance(figure, Path) else _render(figure, "svg")
    return _data_uri("image/svg+xml", svg)


def save_figure(figure: "Figure", stem: Path, kinds: tuple[str, ...] = ("svg", "pdf")) -> None:
    """Write `stem.svg` and `stem.pdf`, or other kinds such as "png"."""
    for kind in kinds:
        with atomic_path(stem.with_name(f"{stem.name}.{kind}")) as unfinished:
            unfinished.write_bytes(_render(figure, kind))


def picture_uri(picture: np.ndarray, longest_side: int = 320) -> str:
    """An RGB picture as the `src` of an image. Crop it first: side panels carry names."""
    from PIL import Image

    image, buffer = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((longest_side, longest_side))
    image.save(buffer, "JPEG", quality=85)
    return _data_uri("image/jpeg", buffer.getvalue())
