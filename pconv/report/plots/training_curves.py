"""Training diagnostics: losses, scores by iteration, and the discriminator's outputs."""

import math
from collections import Counter
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pconv.analysis.frames import CurvePoint, iter_curve_points
from pconv.analysis.results import TableResults
from pconv.config.tables import ResolvedTable
from pconv.report.plots.style import (
    add_legend,
    create_figure,
    format_label,
    get_method,
    get_series_style,
)

# (label, color), by the key in a run's log or histogram.
LOSS_STYLES = {"d_loss": ("D's loss", "#3b4cc0"), "g_loss": ("G's loss", "#e08214")}
SPLIT_STYLES = {"train": ("Training images", "#3b4cc0"), "heldout": ("Held-out images", "#e08214")}


def _get_column_count(panel_count: int) -> int:
    if panel_count <= 4:
        return panel_count
    return 3 if panel_count in (5, 6, 9) else 4


def _create_cell_panels(table: ResolvedTable, *, share_y: bool) -> tuple[Figure, list[Axes]]:
    """Return a figure with one panel per cell, and its panels."""
    column_count = _get_column_count(len(table.cells))
    row_count = math.ceil(len(table.cells) / column_count)
    size = (0.6 + 2.4 * column_count, 0.7 + 1.8 * row_count)
    figure = Figure(size, dpi=130, layout="constrained")
    panels: list[Axes] = []
    for index, cell in enumerate(table.cells):
        shared_panel = panels[0] if panels and share_y else None
        panel = figure.add_subplot(row_count, column_count, index + 1, sharey=shared_panel)
        panel.set_title(format_label(table.format_cell_name(cell)))
        panels.append(panel)
    return figure, panels


def _add_legend_and_x_label(figure: Figure, x_label: str) -> None:
    add_legend(figure)
    figure.supxlabel(x_label, size=8)


def plot_losses(results: TableResults) -> Figure:
    figure, panels = _create_cell_panels(results.table, share_y=False)
    for panel, cell_result in zip(panels, results.cell_results, strict=True):
        for run in cell_result.runs:
            log = pd.DataFrame(run.log, dtype=float)
            for column, (label, color) in LOSS_STYLES.items():
                panel.plot(log["iteration"], log[column], label=label, color=color, linewidth=0.8)
    _add_legend_and_x_label(figure, "Iteration; a line for each seed")
    return figure


def plot_discriminator_outputs(results: TableResults) -> Figure:
    figure, panels = _create_cell_panels(results.table, share_y=True)
    for panel, cell_result in zip(panels, results.cell_results, strict=True):
        panel.axvline(0, color="black", linewidth=0.6)
        histograms = [run.histogram for run in cell_result.runs if run.histogram]
        for histogram in histograms:
            edges = histogram["edges"]
            for split, (label, color) in SPLIT_STYLES.items():
                panel.stairs(histogram[split], edges, color=color, label=label, alpha=0.7)
    x_label = "Density of D's output, with the perturbation off; a line for each seed"
    _add_legend_and_x_label(figure, x_label)
    return figure


def _get_line_style(index: int) -> Any:
    """Return a solid line for a method's first cell, and increasingly long dashes after it."""
    if index == 0:
        return "-"
    return 0, (1.8 ** (index - 1), 1)


def _plot_cell_curves(
    panel: Axes, points: list[CurvePoint], label: str, marker: str, style: dict[str, Any]
) -> None:
    """Plot one metric of one cell: a thin line per seed, and a thick line for their mean."""
    frame = pd.DataFrame(points, columns=CurvePoint._fields)
    values_by_seed = frame.pivot(index="iteration", columns="seed", values="value")
    panel.plot(values_by_seed, alpha=0.25, linewidth=0.5, **style)
    means = values_by_seed.mean(axis=1, skipna=False)
    panel.plot(means, label=label, marker=marker, markevery=[-1], **style)


def _group_by_settings(points: list[CurvePoint]) -> dict[str, list[CurvePoint]]:
    groups: dict[str, list[CurvePoint]] = {}
    for point in points:
        groups.setdefault(point.recorded_settings, []).append(point)
    return groups


def plot_score_curves(results: TableResults) -> Figure:
    """Return a figure with one panel per metric. The cells of a method differ in line style."""
    table = results.table
    points_by_cell = [list(iter_curve_points(table, result)) for result in results.cell_results]
    metrics = list(dict.fromkeys(point.metric for points in points_by_cell for point in points))
    if not metrics:
        figure = create_figure(0.5)
        figure.text(0.5, 0.5, "These runs finished without snapshots.", ha="center")
        return figure

    figure = create_figure(0.4 + 1.3 * len(metrics) + 0.08 * len(table.cells))
    subplots = figure.subplots(len(metrics), sharex=True, squeeze=False)[:, 0]
    panels = dict(zip(metrics, subplots, strict=True))
    series_counts: Counter[str] = Counter()  # by method
    for cell, points in zip(table.cells, points_by_cell, strict=True):
        method = get_method(table, cell)
        color, marker = get_series_style(table, method)
        # Curves that were recorded with different settings are never averaged.
        for settings, series_points in _group_by_settings(points).items():
            style = {"color": color, "linestyle": _get_line_style(series_counts[method])}
            series_counts[method] += 1
            label = table.format_cell_name(cell) + (f" ({settings})" if settings else "")
            for metric, panel in panels.items():
                metric_points = [point for point in series_points if point.metric == metric]
                if metric_points:
                    _plot_cell_curves(panel, metric_points, format_label(label), marker, style)

    for metric, panel in panels.items():
        panel.set_ylabel(format_label(metric.title, line_length=24))
    panels_by_key = {metric.key: panel for metric, panel in panels.items()}
    if "d_train" in panels_by_key and "d_heldout" in panels_by_key:
        panels_by_key["d_heldout"].sharey(panels_by_key["d_train"])
    figure.align_ylabels()
    _add_legend_and_x_label(figure, "Iteration")
    return figure
