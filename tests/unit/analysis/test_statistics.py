"""The statistics against SciPy, and their error rates in simulated studies of the paper's claims.

`pytest -s` prints the rates that docs/verdicts.md quotes.
"""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pconv.analysis.statistics import (
    ALPHA,
    apply_holm_correction,
    compute_required_seed_count,
    compute_welch_estimate,
)
from tests.support.fake_results import evaluate_results, make_results

STUDY_COUNT = 10_000
CELL_COUNT = 47  # distinct cells in Tables 3 to 8
SEED_STD = 0.11  # of the logarithm of a Fréchet distance


@st.composite
def draw_sample_pair(draw):
    rng = np.random.RandomState(draw(st.integers(0, 999)))
    return rng.randn(draw(st.integers(2, 6))), 3 * rng.randn(draw(st.integers(2, 6)))


@given(draw_sample_pair())
def test_interval_and_p_value_match_scipy(samples):
    first, second = samples
    estimate = compute_welch_estimate([(1, first), (-1, second)])
    expected = stats.ttest_ind(first, second, equal_var=False)
    assert estimate.interval == pytest.approx(expected.confidence_interval(0.95))
    for region in ((-math.inf, 0), (0, math.inf)):
        assert estimate.compute_p_value(region) == pytest.approx(expected.pvalue)


@given(draw_sample_pair())
def test_equivalence_p_value_matches_two_one_sided_tests(samples):
    first, second = samples
    estimate = compute_welch_estimate([(1, first), (-1, second)])
    above = stats.ttest_ind(first + 20, second, equal_var=False, alternative="greater")
    below = stats.ttest_ind(first - 15, second, equal_var=False, alternative="less")
    assert estimate.compute_p_value((-20, 15)) == pytest.approx(max(above.pvalue, below.pvalue))


@pytest.mark.parametrize("sample", [[1.0], [0.1] * 3, [0.1 + 0.2, 0.3, 0.3]])
def test_sample_without_variance_has_no_interval(sample):
    estimate = compute_welch_estimate([(1, sample), (-1, [0.0] * 3)])
    assert np.isnan([*estimate.interval, estimate.compute_p_value((0, math.inf))]).all()


def test_holm_correction_matches_manual_calculation():
    actual = apply_holm_correction([0.035, 0.01, math.nan, 0.03, 0.6])
    assert actual == pytest.approx([0.12, 0.05, math.nan, 0.12, 1], nan_ok=True)


@pytest.fixture
def evaluate_scores(study):
    """A function from scores, indexed by seed and cell, to the verdicts on the paper's claims.

    Each score is used as a log Fréchet distance and as a gap. Equal cells have the same index.
    """
    table_results = [make_results(f"table{number}") for number in range(3, 9)]
    cell_results = [result for results in table_results for result in results.cell_results]
    cell_indices = {}

    def evaluate(scores):
        for cell_result in cell_results:
            index = cell_indices.setdefault(cell_result.spec.run.id, len(cell_indices))
            for run, score in zip(cell_result.runs, scores[:, index], strict=True):
                run.values.update(fd=math.exp(score), gap=score)
        return evaluate_results(*table_results).claims

    return evaluate


@pytest.fixture
def claims(evaluate_scores):
    """For each claim, its verdict and the weights of its contrast by cell index."""
    # With these scores, a term's first seed encodes its weight, and the second its cell index.
    scores = np.array([np.ones(CELL_COUNT), np.arange(CELL_COUNT), np.zeros(CELL_COUNT)])
    weighted_claims = []
    for verdict in evaluate_scores(scores):
        terms = verdict.contrast.terms
        weights = {round(sample[1] / sample[0]): weight * sample[0] for weight, sample in terms}
        weighted_claims.append((verdict, weights))
    return weighted_claims


def simulate_verdicts(claims, scores, test_count):
    """Return the arrays `is_conclusive` and `is_supported`, indexed by study and claim.

    `scores` is indexed by study, seed and cell. Tests beyond `claims` have a p-value of 1.
    """
    p_values = np.ones((len(scores), test_count))
    is_inside = []
    for index, (verdict, weights) in enumerate(claims):
        terms = [(weight, scores[..., cell_index]) for cell_index, weight in weights.items()]
        estimate = compute_welch_estimate(terms)
        p_values[:, index] = estimate.compute_p_value(verdict.contrast.region)
        is_inside.append(estimate.is_inside(verdict.contrast.region))
    is_conclusive = apply_holm_correction(p_values)[:, : len(claims)] < ALPHA
    return is_conclusive, is_conclusive & np.transpose(is_inside)


def test_simulation_matches_claim_evaluation(claims, evaluate_scores):
    rng = np.random.default_rng(0)
    scores = rng.normal(rng.uniform(2, 3, (5, 1, CELL_COUNT)), SEED_STD, (5, 3, CELL_COUNT))
    is_conclusive, is_supported = simulate_verdicts(claims, scores, len(claims))
    expected = np.select(
        [is_supported, is_conclusive], ["supported", "contradicted"], "inconclusive"
    )
    actual = [
        [verdict.verdict.replace("mixed", "supported") for verdict in evaluate_scores(study_scores)]
        for study_scores in scores
    ]
    assert actual == expected.tolist()
    assert len(np.unique(actual)) == 3


def test_familywise_error_rate_is_at_most_five_percent(claims):
    rng = np.random.default_rng(0)
    is_true = [verdict.expect == "alike" for verdict, _ in claims]
    for seed_count, factors in product((3, 4, 10), ([1], [0.5, 1, 2])):
        stds = SEED_STD * np.resize(factors, CELL_COUNT)
        scores = rng.normal(0, stds, (STUDY_COUNT, seed_count, CELL_COUNT))
        is_conclusive, is_supported = simulate_verdicts(claims, scores, len(claims))
        error_count = int((is_conclusive & ~(is_supported & is_true)).any(axis=1).sum())
        error_rate = error_count / STUDY_COUNT
        print(f"{seed_count} seeds, std × {factors}: {error_rate:.1%} with a false verdict")
        assert stats.binomtest(error_count, STUDY_COUNT, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("substring", ["under each loss", "at high resolution", "alike"])
def test_required_seed_count_gives_80_percent_power(substring, claims):
    ((verdict, weights_by_cell),) = [claim for claim in claims if substring in claim[0].claim]
    rng = np.random.default_rng(0)
    weights = list(weights_by_cell.values())
    is_equivalence_test = verdict.expect == "alike"
    effect_size = math.log(1.05) if is_equivalence_test else -math.log(0.95)
    means = [-effect_size if weight > 0 and not is_equivalence_test else 0 for weight in weights]

    def simulate_power(pilot_samples, study_count):
        terms = list(zip(weights, pilot_samples, strict=True))
        seed_count = compute_required_seed_count(
            terms, effect_size, ALPHA / len(claims), is_equivalence_test=is_equivalence_test
        )
        scores = rng.normal(means, SEED_STD, (study_count, seed_count, len(weights)))
        claim = verdict, dict(enumerate(weights))
        _, is_supported = simulate_verdicts([claim], scores, len(claims))
        return is_supported.mean()

    power = simulate_power(np.tile([-SEED_STD, 0, SEED_STD], (len(weights), 1)), STUDY_COUNT)
    print(f"{verdict.claim}: {power:.0%} with the true std")
    assert 0.78 < power < 0.84
    for pilot_seed_count in (10, 4, 3):  # fewer seeds underestimate the std more often
        pilots = rng.normal(0, SEED_STD, (200, len(weights), pilot_seed_count))
        power = np.mean([simulate_power(pilot, STUDY_COUNT // 200) for pilot in pilots])
        print(f"{verdict.claim}: {power:.0%} with the std of {pilot_seed_count} seeds")
        assert (0.5 if is_equivalence_test else 0.7) < power < 0.84
