"""A table's sample figure: a grid of samples per cell, in the table's layout, and real images."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from pconv.analysis.results import CellResult, TableResults
from pconv.report.plots.style import format_label
from pconv.report.tables.pivot import METRIC_AXIS, Pivot, build_column_heading, pivot_cells

REAL_IMAGES_TITLE = "Real images"
MISSING_GRID_CAPTION = "not on record"
PAGE_INCHES = 6.4  # tiles shrink until the figure is about this wide and high
MIN_TILE_INCHES = 0.8
MAX_TILE_INCHES = 1.5
GAP_INCHES = 0.06
LINE_INCHES = 0.13
CHARACTERS_PER_INCH = 17
MIN_TILE_PIXELS = 320  # in the PNG file
MAX_WRAPPED_ROW_LENGTH = 4  # tiles


@dataclass(frozen=True)
class Tile:
    grid_path: Path | None = None
    caption: str = ""  # such as "seed 0", or the reason why there is no grid
    title: str = ""


class TileRow(NamedTuple):
    label: str
    tiles: list[Tile]


def _build_sample_tile(cell_result: CellResult) -> Tile:
    """Return the tile of the cell's first seed that has a grid."""
    for run in cell_result.runs:
        if run.sample_grid:
            return Tile(run.sample_grid, f"seed {run.spec.run.seed}")
    if all(run.diverged for run in cell_result.runs):
        return Tile(caption="diverged")
    return Tile(caption=MISSING_GRID_CAPTION)


def _build_real_tiles(results: TableResults, cell_indices: Iterable[int | None]) -> list[Tile]:
    """Return a tile for each distinct training subset of the given cells, unless it is private."""
    runs = [results.cell_results[index].runs[0] for index in cell_indices if index is not None]
    runs_by_digest = {run.run_info.data_digest: run for run in runs}
    tiles = []
    for run in runs_by_digest.values():
        if run.real_grid:
            tiles.append(Tile(run.real_grid, f"of {run.training_image_count:,}", REAL_IMAGES_TITLE))
        elif results.table.datasets[run.spec.run.data.dataset].public:
            tiles.append(Tile(None, MISSING_GRID_CAPTION, REAL_IMAGES_TITLE))
    return tiles


def _build_wrapped_rows(results: TableResults) -> list[TileRow]:
    """Wrap the tiles of a table with a single row or column into rows of similar length."""
    tiles = [
        replace(_build_sample_tile(result), title=results.table.format_cell_name(result.cell))
        for result in results.cell_results
    ]
    tiles += _build_real_tiles(results, range(len(results.cell_results)))
    row_count = math.ceil(len(tiles) / MAX_WRAPPED_ROW_LENGTH)
    row_length = math.ceil(len(tiles) / row_count)
    starts = range(0, len(tiles), row_length)
    return [TileRow("", tiles[start : start + row_length]) for start in starts]


def _build_pivoted_rows(results: TableResults, pivot: Pivot) -> list[TileRow]:
    table = results.table
    rows: list[TileRow] = []
    for labels, indices in zip(pivot.rows, pivot.cell_indices, strict=True):
        tiles = []
        for column, index in zip(pivot.columns, indices, strict=True):
            tile = Tile() if index is None else _build_sample_tile(results.cell_results[index])
            if not rows:
                tile = replace(tile, title=build_column_heading(table, column).text)
            tiles.append(tile)
        headings = [table.format_heading(axis, label) for axis, label in labels.items() if label]
        rows.append(TileRow(", ".join(headings), tiles))

    real_by_row = [_build_real_tiles(results, indices) for indices in pivot.cell_indices]
    columns = zip(*pivot.cell_indices, strict=True)
    real_by_column = [_build_real_tiles(results, indices) for indices in columns]
    if max(map(len, real_by_column)) == 1 and max(map(len, real_by_row)) > 1:
        # The training subset depends only on the column, so the real images form a row.
        real_tiles = [replace(tiles[0], title="") if tiles else Tile() for tiles in real_by_column]
        return [*rows, TileRow(REAL_IMAGES_TITLE, real_tiles)]
    for row_index, real_tiles in enumerate(real_by_row):
        if real_tiles not in real_by_row[:row_index]:
            rows[row_index].tiles.extend(real_tiles)
    return rows


def build_tile_rows(results: TableResults) -> list[TileRow]:
    table = results.table
    row_axes = [axis for axis in table.rows if axis != METRIC_AXIS]
    column_axes = [axis for axis in table.columns if axis != METRIC_AXIS]
    pivot = pivot_cells([cell.labels for cell in table.cells], row_axes, column_axes)
    if len(pivot.rows) == 1 or len(pivot.columns) == 1:
        return _build_wrapped_rows(results)
    return _build_pivoted_rows(results, pivot)


def _get_text_height(texts: list[str]) -> float:
    """Return the height of the tallest of `texts`, in inches."""
    return LINE_INCHES * max(len(text.splitlines()) for text in texts)


def plot_sample_grids(results: TableResults) -> Figure:
    """Return the figure, at a resolution that scales the grids by an integer factor."""
    rows = build_tile_rows(results)
    column_count = max(len(row.tiles) for row in rows)
    available_size = PAGE_INCHES / max(column_count, len(rows)) - 0.15
    tile_size = float(np.clip(available_size, MIN_TILE_INCHES, MAX_TILE_INCHES))
    line_length = int(tile_size * CHARACTERS_PER_INCH)
    row_labels = [format_label(row.label, line_length) for row in rows]
    titles_by_row = [[format_label(tile.title, line_length) for tile in row.tiles] for row in rows]
    left_margin = _get_text_height(row_labels) + GAP_INCHES
    width = left_margin + column_count * (tile_size + GAP_INCHES)
    height = sum(
        _get_text_height(titles) + tile_size + LINE_INCHES + GAP_INCHES for titles in titles_by_row
    )

    grid_paths = {tile.grid_path for row in rows for tile in row.tiles if tile.grid_path}
    grids = {path: np.asarray(Image.open(path)) for path in grid_paths}
    grid_pixels = max(map(len, grids.values()), default=MIN_TILE_PIXELS)
    scale_factor = math.ceil(MIN_TILE_PIXELS / grid_pixels)
    figure = Figure((width, height), dpi=grid_pixels * scale_factor / tile_size)

    def add_text(x: float, y: float, text: str, **style: Any) -> None:
        """`x` and `y` are in inches."""
        figure.text(x / width, y / height, text, ha="center", linespacing=1.1, **style)

    y = height
    for row, row_label, titles in zip(rows, row_labels, titles_by_row, strict=True):
        y -= GAP_INCHES + _get_text_height(titles) + tile_size
        add_text(left_margin / 2, y + tile_size / 2, row_label, va="center", rotation=90)
        for index, (tile, title) in enumerate(zip(row.tiles, titles, strict=True)):
            x = left_margin + index * (tile_size + GAP_INCHES)
            caption_y = y - 0.02 if tile.grid_path else y + tile_size / 2
            add_text(x + tile_size / 2, y + tile_size + 0.01, title, va="bottom")
            add_text(x + tile_size / 2, caption_y, tile.caption, va="top", size=7)
            if tile.grid_path:
                bounds = (x / width, y / height, tile_size / width, tile_size / height)
                panel = figure.add_axes(bounds)
                panel.imshow(grids[tile.grid_path], interpolation="none")
                panel.set_axis_off()
        y -= LINE_INCHES
    return figure
