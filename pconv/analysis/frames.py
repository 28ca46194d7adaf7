"""A table's results as data frames: the contents of its CSV files."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from pconv.analysis.named_metrics import (
    NamedMetric,
    build_named_metric,
    get_named_metric,
    list_metric_keys,
)
from pconv.analysis.results import CellResult, TableResults
from pconv.config.metrics import DISCRIMINATOR_OUTPUT_KEYS
from pconv.config.tables import Cell, ResolvedTable


class MetricSummary(NamedTuple):
    """One metric over the runs of a cell that have a value for it: a row of the cell frame."""

    cell_result: CellResult
    metric: NamedMetric
    mean: float  # NaN without values
    std: float  # NaN with fewer than two values
    value_count: int


class CurvePoint(NamedTuple):
    seed: int
    iteration: float
    metric: NamedMetric
    value: float
    recorded_settings: str  # see `Curve`


def get_axis_labels(table: ResolvedTable, cell: Cell) -> dict[str, str]:
    """Return the label of `cell` on each axis of `table`, or "" where it has none."""
    return {axis: cell.labels.get(axis, "") for axis in table.axes}


def build_run_frame(results: TableResults) -> pd.DataFrame:
    """Return one row per run and metric. The column `parent_digests` is present only if a run has
    a parent cell."""
    table = results.table
    rows = [
        get_axis_labels(table, cell_result.cell)
        | {
            "seed": run.spec.run.seed,
            "run": run.spec.run.id,
            "metric": get_named_metric(cell_result.cell, key).name,
            "value": run.get_value(key),
            "diverged": run.diverged,
            "digest": run.run_info.data_digest[:12],
            "parent_digests": " ".join(digest[:12] for digest in run.run_info.ancestor_digests),
            "scale": table.scale,
        }
        for cell_result in results.cell_results
        for run in cell_result.runs
        for key in list_metric_keys(table)
    ]
    frame = pd.DataFrame(rows)
    has_parents = any(spec.run.parent for spec in table.specs)
    return frame if has_parents else frame.drop(columns="parent_digests", errors="ignore")


def summarize_metrics(results: TableResults) -> list[MetricSummary]:
    """Return one summary per cell and metric, over the runs that did not diverge."""
    return [
        MetricSummary(
            cell_result,
            get_named_metric(cell_result.cell, key),
            cell_result.compute_mean(key),
            cell_result.compute_std(key),
            len(cell_result.get_finite_values(key)),
        )
        for cell_result in results.cell_results
        for key in list_metric_keys(results.table)
    ]


def build_cell_frame(results: TableResults) -> pd.DataFrame:
    """Return one row per cell and metric."""
    rows = [
        get_axis_labels(results.table, summary.cell_result.cell)
        | {
            "metric": summary.metric.name,
            "mean": summary.mean,
            "std": summary.std,
            "n": summary.value_count,
            "diverged": summary.cell_result.diverged_count,
            "scale": results.table.scale,
        }
        for summary in summarize_metrics(results)
    ]
    return pd.DataFrame(rows)


def iter_curve_points(table: ResolvedTable, cell_result: CellResult) -> Iterator[CurvePoint]:
    """Yield the finite values of each run's curve."""
    keys = (*table.metrics, *DISCRIMINATOR_OUTPUT_KEYS, "auc")
    for run in cell_result.runs:
        curve, seed = run.curve, run.spec.run.seed
        if not curve:
            continue
        metrics = [
            build_named_metric(curve.evaluation_config, key) for key in keys if key in curve.columns
        ]
        for index, iteration in enumerate(curve.columns["iteration"]):
            for metric in metrics:
                value = curve.columns[metric.key][index]
                if iteration and value is not None:
                    yield CurvePoint(seed, iteration, metric, value, curve.recorded_settings)


def build_curve_frame(results: TableResults) -> pd.DataFrame:
    """Return one row per run, scored iteration and metric. The column `recorded_settings` is
    present only if a curve has other settings than the table."""
    table = results.table
    rows = []
    for cell_result in results.cell_results:
        labels = get_axis_labels(table, cell_result.cell).values()
        for seed, iteration, metric, value, settings in iter_curve_points(table, cell_result):
            rows.append([*labels, seed, iteration, metric.name, value, settings])
    frame = pd.DataFrame(rows, columns=[*table.axes, *CurvePoint._fields])
    return frame if frame["recorded_settings"].any() else frame.drop(columns="recorded_settings")
