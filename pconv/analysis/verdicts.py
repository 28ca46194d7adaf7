"""One verdict per claim: the mean of its comparisons, corrected for the number of claims."""

import math
from dataclasses import dataclass, field, replace

from pconv.analysis.comparisons import (
    NO_INTERVAL_REASON,
    Comparison,
    build_comparisons,
    describe_divergence,
)
from pconv.analysis.contrasts import ComparedCells, Contrast
from pconv.analysis.deviations import deviates_from_paper
from pconv.analysis.results import RunResult, TableResults, list_runs
from pconv.analysis.statistics import ALPHA, apply_holm_correction, compute_required_seed_count
from pconv.config.claims import Claim, Claims
from pconv.config.tables import Cell

CONCLUSIVE_VERDICTS = ("supported", "mixed", "contradicted")
VERDICTS = (*CONCLUSIVE_VERDICTS, "inconclusive", "not run")
TARGET_EFFECT_SIZE = 0.05  # the relative effect that `seeds_needed` is computed for


@dataclass(frozen=True)
class Verdict:
    """A row of verdicts.csv. The field names are its column names."""

    claim: str
    table: str
    control: bool
    expect: str
    metric: str
    verdict: str = "not run"
    interim: bool = False
    effect: float = math.nan  # first − second; for Fréchet distances, first / second − 1
    low: float = math.nan
    high: float = math.nan
    unit: str = ""  # "%", or "" for the metric's unit
    p: float = math.nan
    p_corrected: float = math.nan
    pooled: int = 0  # the number of comparisons that `effect` averages
    seeds_needed: int | None = None
    reason: str = ""
    # Fields with `repr=False` are not written to verdicts.csv.
    definition: Claim = field(repr=False, kw_only=True)
    comparisons: list[Comparison] = field(default_factory=list, repr=False)
    contrast: Contrast | None = field(default=None, repr=False)

    @property
    def is_testable(self) -> bool:
        """Whether the scale has cells for the claim, finished or not."""
        return bool(self.compared_cells)

    @property
    def compared_cells(self) -> list[ComparedCells]:
        """The cells of each comparison that the scale can make."""
        return [item.cell_results for item in self.comparisons if item.cell_results]

    @property
    def runs(self) -> list[RunResult]:
        return [run for cell_results in self.compared_cells for run in list_runs(cell_results)]

    def split_by_comparison(self) -> list["Verdict"]:
        """Return the untested effect of each comparison, in the unit of the pooled effect. The
        list is empty unless the claim has several comparisons."""
        if len(self.comparisons) < 2:
            return []
        return [_pool_comparisons(self.definition, [item]) for item in self.comparisons]

    def list_contradicted_parts(self) -> list["Verdict"]:
        """Return the items of `split_by_comparison` whose comparison is contradicted."""
        return [
            replace(part, verdict="contradicted")
            for part in self.split_by_comparison()
            if part.comparisons[0].verdict == "contradicted"
        ]

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def pending_run_ids(self) -> set[str]:
        return {run_id for comparison in self.comparisons for run_id in comparison.pending_run_ids}


@dataclass(frozen=True)
class ClaimEvaluation:
    """A scale's verdicts on all claims, and the table results that they are computed from."""

    scale: str
    verdicts: list[Verdict]
    table_results: list[TableResults]
    study_title: str | None = None  # if set, the scale is not a reproduction of the paper
    preregistration: str = ""
    followup_of: str | None = None  # the reproduction scale that this study follows up
    followup: "ClaimEvaluation | None" = None

    @property
    def claims(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.control]

    @property
    def controls(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.control]

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for verdict in self.verdicts for comparison in verdict.comparisons]

    @property
    def has_single_claim(self) -> bool:
        return len(self.claims) == 1

    @property
    def pending_run_ids(self) -> set[str]:
        return {run_id for verdict in self.verdicts for run_id in verdict.pending_run_ids}

    @property
    def unclaimed_results(self) -> list[TableResults]:
        """The results of the tables that no claim refers to."""
        names = {verdict.table for verdict in self.verdicts}
        return [results for results in self.table_results if results.table.name not in names]

    @property
    def evaluated_cells(self) -> list[Cell]:
        return [cell for results in self.evaluated_results for cell in results.table.cells]

    @property
    def evaluated_results(self) -> list[TableResults]:
        """The results of the tables that a claim refers to, or of all tables if there are none."""
        names = {verdict.table for verdict in self.verdicts}
        referenced = [results for results in self.table_results if results.table.name in names]
        return referenced or self.table_results

    @property
    def deviates_from_paper(self) -> bool:
        return any(deviates_from_paper(results) for results in self.evaluated_results)

    @property
    def can_test_paper(self) -> bool:
        """Whether the scale follows the paper's protocol, or has controls and supports them all."""
        if not self.deviates_from_paper:
            return True
        return {control.verdict for control in self.controls} == {"supported"}


def _is_waiting_for_second_seed(comparison: Comparison) -> bool:
    has_single_run = any(len(result.runs) < 2 for result in comparison.cell_results)
    return comparison.is_interim and has_single_run


def _pool_comparisons(claim: Claim, comparisons: list[Comparison]) -> Verdict:
    """Compute a claim's effect and p-value. It stays inconclusive until `_classify_verdict`."""
    verdict = Verdict(
        claim=claim.claim,
        table=claim.table,
        control=claim.control,
        expect=claim.expect,
        metric=" and ".join(dict.fromkeys(comparison.metric for comparison in comparisons)),
        definition=claim,
        comparisons=comparisons,
    )
    started_comparisons = [
        comparison for comparison in comparisons if comparison.verdict != "not run"
    ]
    if not started_comparisons:
        testable = [comparison for comparison in comparisons if comparison.cell_results]
        return replace(verdict, reason=(testable or comparisons)[0].reason)
    verdict = replace(verdict, verdict="inconclusive", interim=bool(verdict.pending_run_ids))
    if reason := describe_divergence(verdict.runs):
        return replace(verdict, reason=reason)

    # A cell with a single run has no variance, so including it would leave no interval.
    ready_comparisons = [
        comparison
        for comparison in started_comparisons
        if not _is_waiting_for_second_seed(comparison)
    ]
    pooled = [comparison.cell_results for comparison in ready_comparisons or started_comparisons]
    is_logarithmic = claim.metric == "fd"
    pooled_runs = [run for cell_results in pooled for run in list_runs(cell_results)]
    if is_logarithmic and any(run.values["fd"] <= 0 for run in pooled_runs):
        return replace(verdict, reason="a distance of 0 has no logarithm")
    contrast = Contrast.from_comparisons(claim, pooled, is_logarithmic=is_logarithmic)
    estimate = contrast.estimate
    low, high = map(contrast.to_display_unit, estimate.interval)
    return replace(
        verdict,
        effect=contrast.to_display_unit(estimate.value),
        low=low,
        high=high,
        unit="%" if is_logarithmic else "",
        p=float(estimate.compute_p_value(contrast.region)),
        pooled=len(pooled),
        reason=NO_INTERVAL_REASON if math.isnan(low) else "",
        contrast=contrast,
    )


def _estimate_required_seed_count(contrast: Contrast, test_count: int) -> int | None:
    claim = contrast.claim
    relative_changes = {
        "lower": -TARGET_EFFECT_SIZE,
        "higher": TARGET_EFFECT_SIZE,
        "alike": claim.margin,
    }
    effect_size = abs(contrast.compute_difference(relative_changes[claim.expect]))
    alpha = ALPHA / test_count  # Holm's strictest level: it applies if no other test is significant
    return compute_required_seed_count(
        contrast.terms, effect_size, alpha, is_equivalence_test=claim.expect == "alike"
    )


def _classify_verdict(verdict: Verdict, p_corrected: float, test_count: int) -> Verdict:
    """`test_count` is the number of claims that `p_corrected` is corrected for."""
    contrast = verdict.contrast
    if contrast is None or math.isnan(p_corrected):
        return verdict
    verdict = replace(verdict, p_corrected=p_corrected)
    if p_corrected >= ALPHA:
        return replace(verdict, seeds_needed=_estimate_required_seed_count(contrast, test_count))
    if not contrast.estimate.is_inside(contrast.region):
        return replace(verdict, verdict="contradicted")
    contradicted_labels = [
        comparison.label
        for comparison in verdict.comparisons
        if comparison.verdict == "contradicted"
    ]
    if contradicted_labels:
        reason = f"it holds on average, but not for {'; '.join(contradicted_labels)}"
        return replace(verdict, verdict="mixed", reason=reason)
    return replace(verdict, verdict="supported")


def evaluate_claims(
    scale: str, claims: Claims, table_results: list[TableResults]
) -> ClaimEvaluation:
    """Return a verdict on each claim.

    Holm's correction counts every testable claim, even before its runs finish. Controls are not
    corrected, because a scale must pass all of them.
    """
    results_by_name = {results.table.name: results for results in table_results}
    verdicts = []
    for claim in claims.claims:
        comparisons = build_comparisons(claim, results_by_name.get(claim.table), claims.published)
        verdicts.append(_pool_comparisons(claim, comparisons))

    p_values = {
        index: verdict.p
        for index, verdict in enumerate(verdicts)
        if verdict.is_testable and not verdict.control
    }
    adjusted = apply_holm_correction(list(p_values.values())).tolist()
    corrected_p_values = dict(zip(p_values, adjusted, strict=True))
    for index, verdict in enumerate(verdicts):
        if index in corrected_p_values:
            verdicts[index] = _classify_verdict(verdict, corrected_p_values[index], len(p_values))
        else:
            verdicts[index] = _classify_verdict(verdict, verdict.p, test_count=1)
    return ClaimEvaluation(
        scale,
        verdicts,
        table_results,
        claims.study_title,
        claims.preregistration,
        claims.followup_of,
    )
