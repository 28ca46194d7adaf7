"""A table's score plot: a dot per seed, and each cell's mean ± standard deviation."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pconv.analysis.named_metrics import NamedMetric, get_named_metric, list_metric_keys
from pconv.analysis.results import TableResults
from pconv.config.metrics import SCORE_KEYS
from pconv.config.tables import Cell, ResolvedTable
from pconv.report.plots.style import (
    LINE_LENGTH,
    add_legend,
    configure_numeric_axis,
    create_figure,
    format_label,
    get_method,
    get_series_axis,
    get_series_style,
)

PLOTTED_KEYS = (*SCORE_KEYS, "gap", "gap_perturbed", "auc")
LOG_AXIS_RATIO = 20  # an axis is logarithmic if maximum / minimum is at least this
LABEL_LENGTH = 24  # characters per line


@dataclass(frozen=True)
class Point:
    """One metric of one cell."""

    method: str  # the cell's heading on the series axis
    category: str  # its labels on the other axes; "" for a baseline without any, such as Conv
    values: list[float]  # one per seed
    mean: float
    std: float  # 0 for a single seed


def _format_category(table: ResolvedTable, cell: Cell, category_axes: list[str]) -> str:
    if category_axes == [table.compare]:
        return get_method(table, cell)
    labels = {axis: cell.labels[axis] for axis in category_axes if axis in cell.labels}
    if len(category_axes) == 1:  # the figure's axis label has the title
        return ", ".join(labels.values())
    separator = ", " if all(table.axes[axis].values for axis in labels) else "\n"
    return separator.join(table.format_heading(axis, label) for axis, label in labels.items())


def _collect_points(
    results: TableResults, category_axes: list[str]
) -> dict[NamedMetric, list[Point]]:
    table = results.table
    points: dict[NamedMetric, list[Point]] = {}
    for key in list_metric_keys(table):
        if key not in PLOTTED_KEYS:
            continue
        for cell_result in results.cell_results:
            cell = cell_result.cell
            point = Point(
                method=get_method(table, cell),
                category=_format_category(table, cell, category_axes),
                values=cell_result.get_values(key),
                mean=cell_result.compute_mean(key),
                std=float(np.nan_to_num(cell_result.compute_std(key))),
            )
            points.setdefault(get_named_metric(cell, key), []).append(point)
    return points


def _plot_numeric_panel(
    panel: Axes,
    table: ResolvedTable,
    points: list[Point],
    legend_labels: dict[str, str],
    axis_length: int,
) -> None:
    """Plot a line per method over a numeric x axis. A baseline is a dashed line in a band."""
    baselines = [point for point in points if not point.category]
    line_points = [point for point in points if point.category]
    ticks = {float(point.category): point.category for point in line_points} or {0.0: ""}
    is_logarithmic = min(ticks) > 0 and max(ticks) >= LOG_AXIS_RATIO * min(ticks)
    methods = list(dict.fromkeys(point.method for point in line_points))

    for point in baselines:
        color = get_series_style(table, point.method).color
        label = legend_labels[point.method]
        if point.method in methods:
            label = f"{label}, default" if label else "Default"
        panel.axhline(point.mean, color=color, linestyle="--", label=label)
        low, high = point.mean - point.std, point.mean + point.std
        panel.axhspan(low, high, color=color, alpha=0.12, linewidth=0)

    for index, method in enumerate(methods):
        color, marker = get_series_style(table, method)
        series = [point for point in line_points if point.method == method]
        series.sort(key=lambda point: float(point.category))
        x_values = np.array([float(point.category) for point in series])
        # A fraction of the axis range, so that the error bars of the methods do not overlap.
        offset = (index - (len(methods) - 1) / 2) / 70
        if is_logarithmic:
            x_values *= (max(ticks) / min(ticks)) ** offset
        else:
            x_values += offset * (max(ticks) - min(ticks))
        for x, point in zip(x_values, series, strict=True):
            panel.plot([x] * len(point.values), point.values, ".", color=color, alpha=0.4)
        means, stds = [point.mean for point in series], [point.std for point in series]
        label = legend_labels[method]
        panel.errorbar(x_values, means, stds, color=color, marker=marker, label=label)
    configure_numeric_axis(panel, ticks, is_logarithmic=is_logarithmic, axis_length=axis_length)
    panel.grid(axis="y", alpha=0.25)


def _plot_categorical_panel(
    panel: Axes,
    table: ResolvedTable,
    points: list[Point],
    legend_labels: dict[str, str],
    categories: list[str],
) -> None:
    """Plot a row per category, so that long labels fit, with its methods stacked vertically."""
    for row_index, category in enumerate(categories):
        row = [point for point in points if point.category == category]
        for index, point in enumerate(row):
            y = row_index + 0.7 * (index - (len(row) - 1) / 2) / len(row)
            color, marker = get_series_style(table, point.method)
            label = legend_labels[point.method]
            panel.plot(point.values, [y] * len(point.values), ".", color=color, alpha=0.4)
            panel.errorbar(point.mean, y, xerr=point.std, color=color, marker=marker, label=label)
    if list(table.axes) == [table.compare]:  # the categories are the methods
        labels = [legend_labels[category] for category in categories]
    else:
        labels = [format_label(category or "Default", LABEL_LENGTH) for category in categories]
    panel.set_yticks(range(len(categories)), labels, linespacing=0.95)
    panel.set_ylim(len(categories) - 0.5, -0.5)
    panel.locator_params(axis="x", nbins=3 if len(panel.figure.axes) > 1 else 5)
    panel.grid(axis="x", alpha=0.25)


def _build_legend_labels(results: TableResults) -> dict[str, str]:
    """Return the legend label of each method."""
    diverged_counts: dict[str, int] = {}
    for cell_result in results.cell_results:
        method = get_method(results.table, cell_result.cell)
        diverged_counts[method] = diverged_counts.get(method, 0) + cell_result.diverged_count
    return {
        method: format_label(f"{method} (some diverged)".strip() if count else method, LABEL_LENGTH)
        for method, count in diverged_counts.items()
    }


def _are_numeric(categories: list[str]) -> bool:
    numbers = pd.to_numeric(pd.Series([category for category in categories if category]), "coerce")
    return bool(np.isfinite(numbers).all())


def _estimate_categorical_height(categories: list[str], cell_count: int) -> float:
    """Return the height of a categorical panel, in inches."""
    labels = [format_label(category, LABEL_LENGTH) for category in categories]
    line_count = sum(label.count("\n") + 1 for label in labels)
    return 0.5 + max(0.15 * line_count, 0.13 * cell_count)


def plot_scores(results: TableResults) -> Figure:
    """Return a figure with one panel per metric."""
    table = results.table
    other_axes = [axis for axis in table.axes if axis != get_series_axis(table)]
    points_by_metric = _collect_points(results, other_axes or list(table.axes))
    categories = list(
        dict.fromkeys(point.category for points in points_by_metric.values() for point in points)
    )
    is_numeric = len(other_axes) == 1 and _are_numeric(categories)

    panel_count = len(points_by_metric)
    if is_numeric:
        column_count = 2 if panel_count > 2 else 1
        panel_height = 1.7
    else:
        column_count = 2 if panel_count > 1 else 1
        panel_height = _estimate_categorical_height(categories, len(table.cells))
    row_count = math.ceil(panel_count / column_count)
    figure = create_figure(0.4 + row_count * panel_height)
    panels = figure.subplots(row_count, column_count, sharey=not is_numeric, squeeze=False).ravel()
    for panel in panels[panel_count:]:
        panel.remove()

    legend_labels = _build_legend_labels(results)
    axis_title = ""
    if len(other_axes) == 1:
        axis_title = format_label(table.axes[other_axes[0]].title, LABEL_LENGTH)
    for panel, (metric, points) in zip(panels, points_by_metric.items(), strict=False):
        if is_numeric:
            axis_length = LINE_LENGTH // column_count - 8
            _plot_numeric_panel(panel, table, points, legend_labels, axis_length)
            panel.set(xlabel=axis_title, ylabel=format_label(metric.title, 28))
        else:
            _plot_categorical_panel(panel, table, points, legend_labels, categories)
            panel.set_xlabel(format_label(metric.title, 40 // column_count))
    if not is_numeric and axis_title:
        figure.supylabel(axis_title, size=8)
    if other_axes:  # otherwise the row labels name the methods
        add_legend(figure)
    return figure
