"""The statistics of a verdict: Welch's interval and t-test, Holm's correction, and power.

The last axis of a sample indexes seeds. Leading axes index independent studies, for simulations.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
MAX_SEED_COUNT = 1_000_000
ROUNDING_TOLERANCE = 1e-12  # a smaller standard deviation, relative to the values, counts as 0

Terms = Sequence[tuple[float, np.ndarray]]  # (weight, sample) pairs of independent samples
Region = tuple[float, float]  # the claimed range of the true value; one bound may be infinite


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error and degrees of freedom, which are NaN if unknown."""

    value: Any
    standard_error: Any
    degrees_of_freedom: Any

    @classmethod
    def from_variances(cls, value: Any, variances: list[Any], seed_counts: list[int]) -> Self:
        """Build the estimate of a sum from the variance and seed count of each independent term."""
        mean_variances = [
            variance / count for variance, count in zip(variances, seed_counts, strict=True)
        ]
        total_variance = np.where(np.greater(sum(mean_variances), 0), sum(mean_variances), np.nan)
        # The Welch–Satterthwaite equation.
        degrees_of_freedom = total_variance**2 / sum(
            variance**2 / (count - 1)
            for variance, count in zip(mean_variances, seed_counts, strict=True)
        )
        return cls(value, np.sqrt(total_variance), degrees_of_freedom)

    @property
    def interval(self) -> tuple[Any, Any]:
        """The bounds of the 95% confidence interval."""
        half_width = stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2) * self.standard_error
        return self.value - half_width, self.value + half_width

    def is_inside(self, region: Region) -> Any:
        return (region[0] < self.value) & (self.value < region[1])

    def compute_p_value(self, region: Region) -> Any:
        """Return the p-value of a two-sided t-test against the nearest bound of `region`.

        Inside a region with two finite bounds, return the larger p-value of two one-sided tests,
        which is the standard equivalence test.
        """
        distance = np.minimum(abs(self.value - region[0]), abs(self.value - region[1]))
        one_sided_p_value = stdtr(self.degrees_of_freedom, -distance / self.standard_error)
        is_equivalence_test = self.is_inside(region) & np.isfinite(region).all()
        return np.where(is_equivalence_test, 1, 2) * one_sided_p_value


def _compute_weighted_variance(weight: float, sample: np.ndarray) -> Any:
    variance = np.var(sample, axis=-1, ddof=1)
    is_rounding_error = np.sqrt(variance) <= ROUNDING_TOLERANCE * np.abs(sample).max(axis=-1)
    return np.where(is_rounding_error, 0.0, weight**2 * variance)


def compute_welch_estimate(terms: Terms, offset: float = 0.0) -> Estimate:
    """Estimate the weighted sum of the sample means, plus `offset`.

    The standard error is NaN if a sample has one seed, or if no sample varies.
    """
    value = sum(weight * np.mean(sample, axis=-1) for weight, sample in terms) + offset
    seed_counts = [np.shape(sample)[-1] for _, sample in terms]
    if min(seed_counts, default=0) < 2:
        return Estimate(value, math.nan, math.nan)
    variances = [_compute_weighted_variance(weight, sample) for weight, sample in terms]
    return Estimate.from_variances(value, variances, seed_counts)


def compute_prediction_interval(sample: Sequence[float]) -> tuple[float, float]:
    """Return the bounds that contain one more value from the same normal distribution with a
    probability of 95%. `sample` needs at least two values."""
    standard_error = np.std(sample, ddof=1) * math.sqrt(1 + 1 / len(sample))
    return Estimate(np.mean(sample), standard_error, len(sample) - 1).interval


def apply_holm_correction(p_values: ArrayLike) -> np.ndarray:
    """Return Holm's adjusted p-values over the last axis. NaN counts as a non-significant test."""
    raw = np.asarray(p_values, float)
    order = np.argsort(raw, axis=-1)  # NaN sorts last
    scaled = np.take_along_axis(raw, order, -1) * np.arange(raw.shape[-1], 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(scaled, axis=-1), 1)
    return np.take_along_axis(adjusted, np.argsort(order, axis=-1), -1)


def compute_required_seed_count(
    terms: Terms, effect_size: float, alpha: float, *, is_equivalence_test: bool = False
) -> int | None:
    """Return the fewest seeds per cell that detect `effect_size` with a power of `POWER`.

    The variances are those of `terms`. An equivalence test must instead show that two equal
    operands are within `effect_size` of each other. Return None from `MAX_SEED_COUNT` seeds on.
    """
    variances = [_compute_weighted_variance(weight, sample) for weight, sample in terms]
    tail_probability = alpha if is_equivalence_test else alpha / 2

    def has_sufficient_power(seed_count: int) -> bool:
        estimate = Estimate.from_variances(effect_size, variances, [seed_count] * len(terms))
        critical_value = stdtrit(estimate.degrees_of_freedom, 1 - tail_probability)
        noncentrality = effect_size / estimate.standard_error
        miss_rate = 1 - stats.nct.sf(critical_value, estimate.degrees_of_freedom, noncentrality)
        if is_equivalence_test:  # it can fail at either bound
            miss_rate *= 2
        return bool(miss_rate <= 1 - POWER)

    seed_count = bisect_left(range(MAX_SEED_COUNT), True, lo=2, key=has_sufficient_power)
    return seed_count if seed_count < MAX_SEED_COUNT else None
