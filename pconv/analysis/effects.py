"""Descriptive results that are not verdicts: the effect between two cells, and the best cell."""

from typing import NamedTuple

import numpy as np

from pconv.analysis.results import CellResult, TableResults
from pconv.analysis.statistics import compute_welch_estimate
from pconv.config.metrics import METRICS
from pconv.config.tables import can_rank_cells


class Effect(NamedTuple):
    """An estimate and its uncorrected 95% interval. Unknown values are NaN."""

    value: float
    low: float
    high: float


def get_positive_values(cell_result: CellResult, key: str) -> np.ndarray:
    """Return each seed's value, or only NaNs if a seed diverged, to avoid survivorship bias."""
    values = np.array(cell_result.get_values(key))
    return values if (values > 0).all() else np.full(len(values), np.nan)


def estimate_percent_change(cell_result: CellResult, baseline: CellResult) -> Effect:
    """Return the change in the geometric mean of the Fréchet distance, relative to `baseline`."""
    log_values, log_baseline = (
        np.log(get_positive_values(result, "fd")) for result in (cell_result, baseline)
    )
    estimate = compute_welch_estimate([(1, log_values), (-1, log_baseline)])
    return Effect(*(100 * np.expm1([estimate.value, *estimate.interval])).tolist())


def find_best_cell(results: TableResults, key: str) -> CellResult | None:
    """Return the cell of a sweep whose mean of the metric `key` is nearest to the ideal.

    A sweep is a table without a `compare` axis, whose cells can be ranked. Return None for any
    other table. A cell with a diverged seed is never the best.
    """
    table, ideal = results.table, METRICS[key].ideal
    if table.compare or not can_rank_cells(table.cells) or ideal is None:
        return None
    candidates = (
        result
        for result in results.cell_results
        if result.get_finite_values(key) and not result.diverged_count
    )
    return min(candidates, key=lambda result: abs(result.compute_mean(key) - ideal), default=None)
