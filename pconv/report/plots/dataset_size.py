"""Each layer's score, effect and memorization, by the number of training images."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pconv.analysis.baselines import get_shared_settings
from pconv.analysis.comparisons import are_scores_comparable
from pconv.analysis.effects import estimate_percent_change, get_positive_values
from pconv.analysis.named_metrics import get_named_metric
from pconv.analysis.results import CellResult, TableResults
from pconv.analysis.statistics import compute_welch_estimate
from pconv.config.tables import ResolvedTable
from pconv.report.plots.style import (
    add_legend,
    configure_numeric_axis,
    create_figure,
    format_label,
    get_method,
    get_series_style,
)

Series = dict[int, CellResult]  # the cells of one method, by training image count


class Point(NamedTuple):
    mean: float
    low: float
    high: float
    values: np.ndarray  # one per seed


def _collect_series(results: TableResults) -> dict[str, Series]:
    """Return a series per method, such as Conv and PConv.

    The result is empty if the cells of a method differ in more than their training image count.
    """
    series_by_method: dict[str, Series] = {}
    settings_by_method: dict[str, object] = {}
    for cell_result in results.cell_results:
        method = get_method(results.table, cell_result.cell)
        layer_fields = cell_result.spec.run.layer.get_identity_fields()
        settings = get_shared_settings(cell_result) | {"layer": layer_fields}
        first_settings = settings_by_method.setdefault(method, settings)
        if not method or settings != first_settings:
            return {}
        image_count = cell_result.runs[0].training_image_count
        series_by_method.setdefault(method, {})[image_count] = cell_result
    return {method: dict(sorted(series.items())) for method, series in series_by_method.items()}


def _find_baseline_method(series_by_method: dict[str, Series]) -> str | None:
    """Return the first method that uses an unperturbed convolution."""
    for method, series in series_by_method.items():
        if all(cell_result.spec.run.layer.kind == "none" for cell_result in series.values()):
            return method
    return None


def _compute_effect_point(cell_result: CellResult, baseline: CellResult) -> Point:
    """Return the change in Fréchet distance relative to `baseline`, in percent."""
    baseline_mean = np.exp(np.log(get_positive_values(baseline, "fd")).mean())
    seed_effects = 100 * (get_positive_values(cell_result, "fd") / baseline_mean - 1)
    return Point(*estimate_percent_change(cell_result, baseline), seed_effects)


def _compute_mean_point(cell_result: CellResult, key: str) -> Point:
    values = get_positive_values(cell_result, key)
    estimate = compute_welch_estimate([(1, values)])
    low, high = np.clip(estimate.interval, 0, 1 if key == "auc" else None)
    return Point(estimate.value, low, high, values)


def _plot_series(
    panel: Axes, table: ResolvedTable, points: dict[int, Point], method: str, x_factor: float = 1
) -> None:
    """`x_factor` shifts the series on the logarithmic axis, so that intervals do not overlap."""
    color, marker = get_series_style(table, method)
    x_values = np.array(list(points)) * x_factor
    for x, point in zip(x_values, points.values(), strict=True):
        panel.plot([x, x], [point.low, point.high], color=color, linewidth=0.9)
        dot_x_values = [x * 1.04] * len(point.values)
        panel.plot(dot_x_values, point.values, ".", color=color, alpha=0.35, markersize=3)
    means = [point.mean for point in points.values()]
    label = method
    if np.isnan(means).any():
        label += " (no point where a run diverged)"
    panel.plot(x_values, means, color=color, marker=marker, label=format_label(label))


def plot_effect_by_dataset_size(results: TableResults) -> Figure | None:
    """Return the figure, or None if it does not apply to the table.

    It applies if the table measures memorization, and compares methods with an unperturbed
    convolution at several training image counts. Every cell must have a finished run.
    """
    table = results.table
    if not (table.memorization and "fd" in table.metrics and are_scores_comparable(table.cells)):
        return None
    series_by_method = _collect_series(results)
    baseline_method = _find_baseline_method(series_by_method)
    if baseline_method is None:
        return None
    baseline = series_by_method[baseline_method]
    if len(baseline) < 2 or len(series_by_method) < 2:
        return None

    figure = create_figure(4.8)
    score_panel, effect_panel, auc_panel = figure.subplots(3, sharex=True)
    for index, (method, series) in enumerate(series_by_method.items()):
        x_factor = 1.1 ** (index - (len(series_by_method) - 1) / 2)
        for panel, key in ((score_panel, "fd"), (auc_panel, "auc")):
            means = {count: _compute_mean_point(result, key) for count, result in series.items()}
            _plot_series(panel, table, means, method, x_factor)
        if method != baseline_method:
            effects = {
                image_count: _compute_effect_point(cell_result, baseline[image_count])
                for image_count, cell_result in series.items()
                if image_count in baseline
            }
            _plot_series(effect_panel, table, effects, method, x_factor)

    metric = get_named_metric(table.cells[0], "fd")
    score_panel.set_ylabel(format_label(f"{metric.title}\n(lower is better)"))
    effect_panel.set_ylabel(format_label(f"Change from {baseline_method}\n(below 0 is better)", 28))
    effect_panel.yaxis.set_major_formatter(PercentFormatter())
    auc_panel.set_ylabel("Memorization, as AUC\n(0.5 is none)")
    auc_panel.set_xlabel("Training images")
    configure_numeric_axis(
        auc_panel, {count: f"{count:,}" for count in baseline}, is_logarithmic=True
    )
    for panel, neutral_value in ((effect_panel, 0), (auc_panel, 0.5)):
        panel.axhline(neutral_value, color="black", linewidth=0.6)
    add_legend(figure)
    figure.align_ylabels()
    return figure
