"""The mean of some of a claim's comparisons, as one weighted sum over independent cells."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pconv.analysis.results import CellResult
from pconv.analysis.statistics import Estimate, Region, Terms, compute_welch_estimate
from pconv.config.claims import Claim
from pconv.config.metrics import METRICS

# The cells of one comparison: the first operand, then the second unless it is a number. An operand
# that is a change has two cells: its end, then its start.
ComparedCells = list[CellResult]
CELL_SIGNS = (1, -1, -1, 1)  # first − second, or (end − start) − (end − start)


def _get_compared_values(claim: Claim, cell_result: CellResult) -> np.ndarray:
    """Return the value of each seed.

    Two cells are compared on a two-sided metric by their distance from its ideal, because a gap of
    −2 is not smaller than a gap of +1.
    """
    values = np.array(cell_result.get_values(claim.metric))
    metric = METRICS[claim.metric]
    if metric.two_sided and isinstance(claim.against, dict):
        return abs(values - (metric.ideal or 0))
    return values


@dataclass(frozen=True)
class Contrast:
    claim: Claim
    is_logarithmic: bool  # if True, the terms are logarithms, so a difference represents a ratio
    terms: Terms
    offset: float  # the negated number in `claim.against`, or 0
    baseline: float  # the magnitude of the second operand, in the metric's unit

    @classmethod
    def from_comparisons(
        cls, claim: Claim, comparisons: list[ComparedCells], *, is_logarithmic: bool = False
    ) -> Self:
        """Cells with the same runs are not independent, so they are summed into one term."""
        transform = np.log if is_logarithmic else np.asarray
        sums: dict[tuple[str, ...], np.ndarray] = {}
        for cell_results in comparisons:
            for sign, cell_result in zip(CELL_SIGNS, cell_results, strict=False):
                run_ids = tuple(run.spec.run.id for run in cell_result.runs)
                values = transform(_get_compared_values(claim, cell_result))
                sums[run_ids] = sums.get(run_ids, 0) + sign * values
        terms = [(1 / len(comparisons), sample) for sample in sums.values()]
        if not isinstance(claim.against, dict):
            offset = -float(transform(claim.against))
            return cls(claim, is_logarithmic, terms, offset, abs(claim.against))
        second_operands = [cell_results[len(cell_results) // 2] for cell_results in comparisons]
        magnitudes = [np.abs(second.get_values(claim.metric)).mean() for second in second_operands]
        return cls(claim, is_logarithmic, terms, 0.0, float(np.mean(magnitudes)))

    @property
    def estimate(self) -> Estimate:
        return compute_welch_estimate(self.terms, self.offset)

    @property
    def region(self) -> Region:
        """The range that contains the difference if the claim is true."""
        if self.claim.expect == "lower":
            return -math.inf, 0
        if self.claim.expect == "higher":
            return 0, math.inf
        margin = self.claim.margin
        return self.compute_difference(-margin), self.compute_difference(margin)

    def compute_difference(self, relative_change: float) -> float:
        """Return the difference that changes the second operand by a fraction, such as −0.05."""
        if self.is_logarithmic:
            return math.log1p(relative_change) if relative_change > -1 else -math.inf
        return relative_change * self.baseline

    def to_display_unit(self, difference: float) -> float:
        """Convert a difference of logarithms to percent. Return any other unchanged."""
        return float(100 * np.expm1(difference) if self.is_logarithmic else difference)
