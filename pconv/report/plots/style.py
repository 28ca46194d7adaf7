"""What all figures have in common: size, fonts, series styles, labels, axes and file formats."""

import colorsys
import io
import logging
import re
import textwrap
import warnings
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pconv.config.tables import Cell, ResolvedTable
from pconv.report.tables.model import SUBSCRIPT_PATTERN

COLUMN_INCHES = 3.25  # the column width of a two-column paper; fonts have their nominal size at it
LINE_LENGTH = 60  # characters per column width

matplotlib.rcParams.update(
    {
        "font.family": ["STIXGeneral", "DejaVu Sans"],  # both ship with matplotlib
        "mathtext.fontset": "stix",
        "font.size": 8,
        "axes.titlesize": 8,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "lines.linewidth": 1.0,
        "lines.markersize": 3.5,
        "pdf.fonttype": 42,  # TrueType, because many publishers reject Type 3 fonts
    }
)
logging.getLogger("fontTools").setLevel(logging.ERROR)  # it logs every font that it embeds


class SeriesStyle(NamedTuple):
    color: str
    marker: str


PAPER_METHOD_STYLES = {
    "Conv": SeriesStyle("#555555", "o"),
    "Conv + DA": SeriesStyle("#cc79a7", "P"),
    "SDrop": SeriesStyle("#0072b2", "s"),
    "SDrop*": SeriesStyle("#56b4e9", "D"),
    "SDrop†": SeriesStyle("#009e73", "v"),
    "PConv": SeriesStyle("#d55e00", "^"),
}
OTHER_COLORS = ("#e69f00", "#332288", "#999933", "#882255", "#44aa99", "#aa4499", "#117733")
OTHER_MARKERS = "X<>p*h"


def get_series_axis(table: ResolvedTable) -> str | None:
    """Return the axis whose values have separate colors: `table.compare` or, without one, the
    first of several axes."""
    if table.compare or len(table.axes) < 2:
        return table.compare
    return next(iter(table.axes))


def get_method(table: ResolvedTable, cell: Cell) -> str:
    """Return the heading of `cell` on the series axis, or "" if it has none."""
    axis = get_series_axis(table)
    return table.format_heading(axis, cell.labels[axis]) if axis in cell.labels else ""


def get_series_style(table: ResolvedTable, method: str) -> SeriesStyle:
    """Return the color and marker of `method`, a result of `get_method`.

    On an axis with named values, they depend only on the name, so a method has the same style in
    every figure.
    """
    axis = get_series_axis(table)
    if method in PAPER_METHOD_STYLES or not (method and axis):
        return PAPER_METHOD_STYLES[method or "Conv"]
    all_names = table.axes[axis].values or [get_method(table, cell) for cell in table.cells]
    names = [name for name in dict.fromkeys(all_names) if name not in PAPER_METHOD_STYLES]
    if method in names:
        index = names.index(method)
        color = OTHER_COLORS[index % len(OTHER_COLORS)]
    else:
        index = zlib.crc32(method.encode())
        color = matplotlib.colors.to_hex(colorsys.hls_to_rgb(index / 2**32, 0.38, 0.7))
    return SeriesStyle(color, OTHER_MARKERS[index % len(OTHER_MARKERS)])


def format_label(text: str, line_length: int = LINE_LENGTH) -> str:
    """Wrap `text`, escape $, and convert λ_R to a mathtext subscript.

    All text from the params must pass through this function before it reaches matplotlib.
    """
    lines = (textwrap.fill(line, line_length, break_on_hyphens=False) for line in text.split("\n"))
    escaped = "\n".join(lines).replace("$", r"\$")
    if "\\" in text:  # a backslash could escape the $ that starts a subscript
        return escaped
    return re.sub(f"(.){SUBSCRIPT_PATTERN}", r"$\1_{\2}$", escaped)


def create_figure(height_inches: float) -> Figure:
    return Figure((COLUMN_INCHES, height_inches), dpi=220, layout="constrained")


def add_legend(figure: Figure) -> None:
    """Add one legend above all panels, with as many columns as fit."""
    handles_by_label: dict[str, Artist] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        handles_by_label.update(zip(labels, handles, strict=True))
    if not handles_by_label:
        return
    entry_length = max(map(len, handles_by_label)) + 7  # including the handle and the spacing
    figure.legend(
        handles_by_label.values(),
        handles_by_label.keys(),
        loc="outside upper center",
        ncols=max(1, LINE_LENGTH // entry_length),
        columnspacing=0.9,
        handlelength=2.2,
        handletextpad=0.4,
    )


def configure_numeric_axis(
    panel: Axes,
    tick_labels: Mapping[float, str],
    *,
    is_logarithmic: bool,
    axis_length: int = LINE_LENGTH,
) -> None:
    """Set the x ticks to `tick_labels`, skipping any that would overlap the previous label.

    `axis_length` is in characters.
    """
    panel.set_xscale("log" if is_logarithmic else "linear")
    values = sorted(tick_labels)
    positions = np.log(values) if is_logarithmic else np.array(values, float)
    positions = 0.8 * axis_length * (positions - positions[0]) / (np.ptp(positions) or 1)
    ticks = []
    previous_label_end = -np.inf
    for value, position in zip(values, positions, strict=True):
        half_width = (len(tick_labels[value]) + 1) / 2
        if position - half_width >= previous_label_end:
            ticks.append(value)
            previous_label_end = position + half_width
    panel.set_xticks(ticks, [format_label(tick_labels[value]) for value in ticks])
    panel.set_xticks([], minor=True)


def _render_figure(figure: Figure, file_format: str, omitted_metadata: list[str]) -> bytes:
    """`omitted_metadata` lists the keys that would make equal figures differ, such as the date."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # warnings about missing glyphs
        figure.savefig(buffer, format=file_format, metadata=dict.fromkeys(omitted_metadata))
    return buffer.getvalue()


def render_png(figure: Figure) -> bytes:
    return _render_figure(figure, "png", ["Software"])


def render_image_files(figure: Figure) -> dict[str, bytes]:
    """Return the contents of a figure's files, by suffix."""
    return {
        ".png": render_png(figure),
        ".pdf": _render_figure(figure, "pdf", ["Creator", "Producer", "CreationDate"]),
    }
