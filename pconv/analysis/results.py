"""The results of a run, a cell and a table, and how they are loaded from records."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pconv.analysis.curves import Curve, select_curve
from pconv.config.run_spec import RunSpec
from pconv.config.tables import Cell, ResolvedTable
from pconv.errors import UserError
from pconv.records.index import RecordIndex, RecordMatch
from pconv.records.run_info import RunInfo
from pconv.records.schema import Columns
from pconv.records.store import RecordStore
from pconv.utils.hashing import hash_json


@dataclass(frozen=True)
class RunResult:
    """The measurements of one finished run."""

    values: dict[str, float]  # by key of `METRICS`; empty if the run diverged
    spec: RunSpec
    run_info: RunInfo
    training_image_count: int
    reference_image_count: int
    warning: str | None
    histogram: dict[str, list[float]] | None  # of D's outputs, if memorization is measured
    log: Columns
    curve: Curve | None  # None unless the table requests a curve and the run has one
    sample_grid: Path | None
    real_grid: Path | None  # a grid of its training images, if the dataset is public
    private_real_grid: Path | None = None  # the same otherwise; never shown under results/
    unordered_digest: str | None = None  # of its training subset
    record_count: int = 1  # the scale's records of the run that differ in training or in score

    @property
    def diverged(self) -> bool:
        return not self.values

    def get_value(self, key: str) -> float:
        """Return the value of the metric `key`, or NaN if the run has none."""
        return self.values.get(key, math.nan)


@dataclass(frozen=True)
class CellResult:
    """A cell and its finished runs, in the order of its seeds."""

    cell: Cell
    runs: list[RunResult]

    @property
    def spec(self) -> RunSpec:
        """The spec of the first seed. The specs of a cell differ only in their seed."""
        return self.cell.specs[0]

    @property
    def seed_count(self) -> int:
        """The number of configured seeds, finished or not."""
        return len(self.cell.specs)

    @property
    def diverged_count(self) -> int:
        return sum(run.diverged for run in self.runs)

    @property
    def pending_run_ids(self) -> set[str]:
        finished_ids = {run.spec.run.id for run in self.runs}
        return {spec.run.id for spec in self.cell.specs} - finished_ids

    def get_values(self, key: str) -> list[float]:
        """Return the metric `key` of each finished run, with NaN where it is missing."""
        return [run.get_value(key) for run in self.runs]

    def get_finite_values(self, key: str) -> list[float]:
        return list(filter(math.isfinite, self.get_values(key)))

    # `statistics` sums exactly, so no digit depends on a library's order of summation.
    def compute_mean(self, key: str) -> float:
        """Return the mean of the metric `key` over the runs that have it, or NaN."""
        values = self.get_finite_values(key)
        return float(statistics.mean(values)) if values else math.nan

    def compute_std(self, key: str) -> float:
        """Return the sample standard deviation, or NaN if fewer than two runs have the metric."""
        values = self.get_finite_values(key)
        return statistics.stdev(values) if len(values) > 1 else math.nan


@dataclass(frozen=True)
class TableResults:
    """A table and one result per cell, in the order of `table.cells`."""

    table: ResolvedTable
    cell_results: list[CellResult]

    @property
    def runs(self) -> list[RunResult]:
        return list_runs(self.cell_results)

    def get_cell_result(self, cell: Cell) -> CellResult:
        return self.cell_results[self.table.cells.index(cell)]

    def drop_empty_cells(self) -> "TableResults":
        """Return a copy without the cells that have no finished run."""
        cell_results = [result for result in self.cell_results if result.runs]
        cells = [result.cell for result in cell_results]
        return TableResults(self.table.model_copy(update={"cells": cells}), cell_results)

    def include_private_images(self) -> "TableResults":
        """Return a copy whose figures show the real images of private datasets too."""
        cell_results = []
        for result in self.cell_results:
            runs = [
                replace(run, real_grid=run.real_grid or run.private_real_grid)
                for run in result.runs
            ]
            cell_results.append(CellResult(result.cell, runs))
        return TableResults(self.table, cell_results)


def list_runs(cell_results: Iterable[CellResult]) -> list[RunResult]:
    return [run for cell_result in cell_results for run in cell_result.runs]


def _count_distinct_records(matches: list[RecordMatch], store: RecordStore) -> int:
    """Records that only add measurements to the same training count once. So that a table does not
    depend on uncommitted scales, their records count only if one is the first match."""
    counted = [matches[0], *(match for match in matches if store.is_in_current_scale(match.path))]
    return len({(match.record.training_key, hash_json(match.score.values)) for match in counted})


def _load_run_result(
    record_index: RecordIndex, table: ResolvedTable, spec: RunSpec
) -> RunResult | None:
    matches = record_index.list_matches(table, spec)
    if not matches:
        return None
    match = matches[0]
    training_subset = match.dataset_version.get_metadata(spec.run.data)
    reference_subset = match.dataset_version.get_metadata(spec.reference)
    assert training_subset is not None
    assert reference_subset is not None
    values = dict(match.score.values)
    histogram = None
    if values and match.memorization:
        values |= match.memorization.values
        histogram = match.memorization.histogram
    real_grid = record_index.find_real_grid(match)
    is_public = table.datasets[spec.run.data.dataset].public
    return RunResult(
        values=values,
        spec=spec,
        run_info=match.record.run,
        training_image_count=training_subset.count,
        reference_image_count=reference_subset.count,
        warning=match.score.warning,
        histogram=histogram,
        log=match.record.log,
        curve=select_curve(spec, match),
        sample_grid=record_index.find_sample_grid(match),
        real_grid=real_grid if is_public else None,
        private_real_grid=None if is_public else real_grid,
        unordered_digest=training_subset.unordered_digest,
        record_count=_count_distinct_records(matches, record_index.store),
    )


def load_table_results(record_index: RecordIndex, table: ResolvedTable) -> TableResults:
    """Return the results of the runs of `table` that have a matching record."""
    cell_results = []
    for cell in table.cells:
        runs = [_load_run_result(record_index, table, spec) for spec in cell.specs]
        cell_results.append(CellResult(cell, [run for run in runs if run is not None]))
    return TableResults(table, cell_results)


def load_complete_results(record_index: RecordIndex, table: ResolvedTable) -> TableResults:
    """Return the results of all runs of `table`. Raise UserError if a run has no record."""
    missing_specs = [spec for spec in table.specs if record_index.find_match(table, spec) is None]
    if missing_specs:
        raise UserError(
            f"{len(missing_specs)} of its {len(table.specs)} runs have no matching record, such as "
            f"{missing_specs[0].run.id}."
        )
    return load_table_results(record_index, table)
