"""The individual comparisons of a claim: the rows of claims.csv."""

import math
from dataclasses import dataclass, field, replace

from pconv.analysis.contrasts import ComparedCells, Contrast
from pconv.analysis.named_metrics import NamedMetric, get_named_metric, get_published_name
from pconv.analysis.results import RunResult, TableResults, list_runs
from pconv.analysis.selectors import (
    Operand,
    find_cell,
    find_published_value,
    iter_comparison_operands,
)
from pconv.analysis.statistics import Region
from pconv.config.claims import Claim, Published, Selector
from pconv.config.metrics import MEMORIZATION_KEYS
from pconv.config.tables import Cell, ResolvedTable

NO_INTERVAL_REASON = "an interval needs at least two seeds per cell, with different scores"


@dataclass(frozen=True)
class Comparison:
    """A row of claims.csv. The field names are its column names."""

    table: str
    claim: str
    first: str
    second: str
    metric: str
    expect: str
    difference: float = math.nan  # first − second, in the metric's unit
    low: float = math.nan
    high: float = math.nan
    verdict: str = "not run"
    reason: str = ""
    published: str = ""
    source: str = ""
    # Fields with `repr=False` are not written to claims.csv.
    title: str = field(default="", repr=False)  # like `label`, but with the titles of the axes
    named_metric: NamedMetric | None = field(default=None, repr=False)  # None if table is skipped
    cell_results: ComparedCells = field(default_factory=list, repr=False)  # empty if untestable

    @property
    def label(self) -> str:
        return f"{self.first} against {self.second}"

    @property
    def pending_run_ids(self) -> set[str]:
        return {run_id for result in self.cell_results for run_id in result.pending_run_ids}

    @property
    def is_interim(self) -> bool:
        return bool(self.pending_run_ids) and self.verdict != "not run"


def classify_interval(region: Region, low: float, high: float) -> str:
    """Return "supported" if the interval is inside `region`, "contradicted" if it is disjoint."""
    if region[0] < low and high < region[1]:
        return "supported"
    if high < region[0] or region[1] < low:
        return "contradicted"
    return "inconclusive"


def describe_divergence(runs: list[RunResult]) -> str:
    """Return the reason for withholding a verdict if any of `runs` diverged, or else ""."""
    diverged_count = len({run.spec.run.id for run in runs if run.diverged})
    if not diverged_count:
        return ""
    return f"{diverged_count} of its runs diverged, and the survivors would flatter a method"


def are_scores_comparable(cells: list[Cell]) -> bool:
    """Return whether `cells` use the same extractor, sample count, dataset and reference."""
    specs = [cell.specs[0] for cell in cells]
    settings = [
        (
            spec.evaluate.get_feature_fields(),
            spec.evaluate.samples,
            spec.evaluate.reference,
            spec.run.data.dataset,
        )
        for spec in specs
    ]
    return all(cell_settings == settings[0] for cell_settings in settings)


def _find_skip_reason(claim: Claim, table: ResolvedTable, cells: list[Cell]) -> str:
    """Return why `cells` cannot be compared even when all runs have finished, or ""."""
    if claim.metric in MEMORIZATION_KEYS:
        if not table.memorization:
            return "its table does not set `memorization: true`"
    elif not are_scores_comparable(cells):
        return "its scores are not comparable: they differ in extractor, samples or real images"
    run_ids = [[spec.run.id for spec in cell.specs] for cell in cells]
    operand_size = len(run_ids) // 2
    are_operands_equal = run_ids[:operand_size] == run_ids[operand_size:]
    are_both_changes_zero = operand_size == 2 and run_ids[::2] == run_ids[1::2]
    if are_operands_equal or are_both_changes_zero:
        return "both sides are the same at this scale"
    return ""


def _add_estimate(comparison: Comparison, claim: Claim, cell_results: ComparedCells) -> Comparison:
    runs = list_runs(cell_results)
    if any(not run.diverged and claim.metric not in run.values for run in runs):
        return replace(comparison, reason="the extractor has no class outputs")
    comparison = replace(comparison, cell_results=cell_results)
    if not all(result.runs for result in cell_results):
        return replace(comparison, reason="its runs have not finished")
    if reason := describe_divergence(runs):
        return replace(comparison, verdict="inconclusive", reason=reason)

    contrast = Contrast.from_comparisons(claim, [cell_results])
    estimate = contrast.estimate
    low, high = map(float, estimate.interval)
    if math.isnan(low):
        reason = NO_INTERVAL_REASON
    elif claim.expect == "alike":
        reason = f"the margin is ±{contrast.region[1]:.3g}"
    else:
        reason = ""
    return replace(
        comparison,
        difference=float(estimate.value),
        low=low,
        high=high,
        verdict=classify_interval(contrast.region, low, high),
        reason=reason,
    )


def _add_published_values(
    comparison: Comparison, metric_key: str, values: list[Published | None]
) -> Comparison:
    """`values` has one entry per compared cell."""
    if not any(values):
        return comparison
    text = " against ".join(value.text for value in values if value)
    if not all(values):
        text += f" for {comparison.first if values[0] else comparison.second}"
    sources = "; ".join(dict.fromkeys(value.source for value in values if value))
    return replace(comparison, published=f"{get_published_name(metric_key)} {text}", source=sources)


def _format_operand(table: ResolvedTable, operand: Operand) -> str:
    names = []
    for axis_values in operand:
        cell = find_cell(table, axis_values)
        labels = cell.labels if cell else axis_values
        names.append(", ".join(labels.values()))
    return " from ".join(names)


def _format_title(table: ResolvedTable, cells: list[Cell], claim: Claim) -> str:
    """Return, for example, "PConv, λ_R = 0.1 against Conv"."""
    names = [table.format_cell_name(cell) for cell in cells]
    if not isinstance(claim.against, dict):
        names.append(_format_selector(claim.against))
    operand_size = len(names) // 2
    return f"{' from '.join(names[:operand_size])} against {' from '.join(names[operand_size:])}"


def _format_selector(selector: Selector | float) -> str:
    if isinstance(selector, dict):
        return ", ".join(" or ".join(values) for values in selector.values())
    return f"{selector:g}"


def build_comparisons(
    claim: Claim, results: TableResults | None, published_values: list[Published]
) -> list[Comparison]:
    """Evaluate each comparison of `claim`. `results` is None if the scale skips its table."""
    template = Comparison(
        table=claim.table,
        claim=claim.claim,
        first=_format_selector(claim.cells),
        second=_format_selector(claim.against),
        metric="",
        expect=claim.expect,
    )
    if results is None:
        return [replace(template, reason="this scale skips the table")]
    table = results.table
    comparisons = []
    for first, second in iter_comparison_operands(table, claim):
        matches = [find_cell(table, axis_values) for axis_values in first + second]
        metric = get_named_metric(matches[0] or table.cells[0], claim.metric)
        comparison = replace(
            template,
            first=_format_operand(table, first),
            second=_format_operand(table, second) or template.second,
            metric=metric.name,
            named_metric=metric,
        )
        if not claim.change_from:
            values = [
                find_published_value(published_values, table, cell, claim.metric) if cell else None
                for cell in matches
            ]
            comparison = _add_published_values(comparison, claim.metric, values)

        cells = [cell for cell in matches if cell is not None]
        if len(cells) < len(matches):
            comparison = replace(comparison, reason="this scale has no such cell")
        elif skip_reason := _find_skip_reason(claim, table, cells):
            comparison = replace(comparison, reason=skip_reason)
        else:
            cell_results = [results.get_cell_result(cell) for cell in cells]
            comparison = replace(comparison, title=_format_title(table, cells, claim))
            comparison = _add_estimate(comparison, claim, cell_results)
        comparisons.append(comparison)
    return comparisons
