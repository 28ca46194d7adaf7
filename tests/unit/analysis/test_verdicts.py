"""Verdicts on claims and on their comparisons, from synthetic scores."""

import math

import numpy as np
import pytest
from scipy import stats

from pconv.analysis.comparisons import classify_interval
from pconv.report.text.verdict_details import format_verdict_footnote
from tests.support.fake_results import (
    evaluate_results,
    find_verdict,
    get_claimed_score,
    make_results,
    make_seed_scores,
    write_single_claim,
)
from tests.support.files import append_text, replace_text

pytestmark = pytest.mark.usefixtures("study")


def make_table6_results(cross_entropy, lsgan, hinge):
    """Return results in which Conv scores 20, and PConv has the given score under each loss."""
    scores = {"Cross-entropy": cross_entropy, "LSGAN": lsgan, "Hinge": hinge}
    return make_results("table6", lambda layer, loss: 20 if layer == "Conv" else scores[loss])


def add_axis_to_pair_table(setting, values):
    """Give the table `pair` an axis `by`, which varies `setting` over `values`."""
    axis = f"  by: {{title: By, setting: {setting}}}\n"
    replace_text("params/tables.yaml", "axes:\n", "axes:\n" + axis)
    table = f"{{seeds: [0, 1, 2], columns: [by], cells: [{{layer: [Conv, PConv], by: {values}}}]}}"
    append_text("params/scales/tiny.yaml", f"tables: {{pair: {table}}}")


@pytest.mark.parametrize(("sign", "expected"), [(1, "supported"), (-1, "contradicted")])
def test_table3_verdicts_follow_sign_of_effects(sign, expected):
    results = make_results("table3", lambda *cell: 50 + sign * get_claimed_score(*cell))
    verdicts = [row for row in evaluate_results(results).verdicts if row.table == "table3"]
    assert [row.verdict for row in verdicts] == [expected] * 3 + ["supported"] + [expected] * 2
    assert [row.pooled for row in verdicts] == [4, 12, 1, 1, 2, 1]
    for row in verdicts:
        assert {comparison.verdict for comparison in row.comparisons} == {row.verdict}
    (change,) = verdicts[2].comparisons
    assert change.first == "PConv, 0.4 from PConv, 0.1"
    assert change.difference == pytest.approx(sign * (0.3 - 9))


@pytest.fixture
def shared_baseline_verdict():
    """A verdict on four comparisons of PConv (15, 15, 15) with one Conv cell (18, 20, 23)."""
    return find_verdict(
        make_results("table3", lambda layer, *_: [18.0, 20, 23] if layer == "Conv" else [15] * 3)
    )


def test_frechet_distance_effect_is_in_percent(shared_baseline_verdict):
    assert shared_baseline_verdict.unit == "%"
    expected = 100 * (15 / stats.gmean([18, 20, 23]) - 1)
    assert shared_baseline_verdict.effect == pytest.approx(expected)


def test_cell_in_several_comparisons_counts_once(shared_baseline_verdict):
    expected = stats.ttest_1samp(np.log(15 / np.array([18, 20, 23])), 0)  # only Conv varies
    interval = shared_baseline_verdict.low, shared_baseline_verdict.high
    assert interval == pytest.approx(100 * np.expm1(expected.confidence_interval()))
    assert shared_baseline_verdict.p == pytest.approx(expected.pvalue)


def test_holm_correction_can_make_supported_claim_inconclusive():
    results = make_results(
        "table8", lambda _, layer: make_seed_scores("fd", 20 if layer == "Conv" else 18.2, 1)
    )
    assert find_verdict(results).verdict == "supported"
    verdict = evaluate_results(results, make_results("table3", lambda *_: [])).claims[-1]
    assert verdict.verdict == "inconclusive"
    assert verdict.p_corrected == pytest.approx(7 * verdict.p)
    assert "It also excludes 0, but the effect is not significant" in format_verdict_footnote(
        verdict
    )


def test_inconclusive_footnote_states_excluded_effects_and_seed_count():
    verdict = find_verdict(make_results("table8", lambda *_: [18, 20, 22]))
    assert format_verdict_footnote(verdict) == (
        f"The interval rules out an effect below −{-verdict.low:.1f}% or above "
        f"+{verdict.high:.1f}%. About {verdict.seeds_needed} seeds per cell would detect an "
        "effect of 5%."
    )


def test_required_seed_count_matches_normal_approximation():
    verdict = find_verdict(make_results("table8", lambda *_: [18, 20, 22]))
    variance = np.log([18, 20, 22]).var(ddof=1)  # four cells, each with a weight of 0.5
    expected = variance * (stats.norm.ppf([0.975, 0.8]).sum() / math.log(0.95)) ** 2
    assert expected < verdict.seeds_needed < expected + 2


def test_inconclusive_footnote_lists_comparisons_that_cancel():
    verdict = find_verdict(make_table6_results(10, 20, 40))
    assert verdict.verdict == "inconclusive"
    assert format_verdict_footnote(verdict).endswith(
        "Taken one by one, PConv, Cross-entropy against Conv, Cross-entropy is supported; "
        "PConv, Hinge against Conv, Hinge is contradicted."
    )


def test_claim_with_contradicted_comparison_is_mixed():
    verdict = find_verdict(make_table6_results(10, 10, 21))
    assert verdict.verdict == "mixed"
    assert verdict.reason.endswith("PConv, Hinge against Conv, Hinge")


def test_claim_with_inconclusive_comparison_is_supported_on_average():
    results = make_table6_results(10, 10, 20)
    verdict = find_verdict(results)
    assert verdict.verdict == "supported"
    assert format_verdict_footnote(verdict) == (
        "It holds on average. Taken one by one, 1 of its 3 comparisons is inconclusive."
    )
    assert [round(part.effect) for part in verdict.split_by_comparison()] == [-50, -50, 0]


def test_claim_with_only_supported_comparisons_has_no_footnote():
    assert format_verdict_footnote(find_verdict(make_table6_results(10, 10, 10))) == ""


def test_diverged_run_makes_claim_inconclusive():
    results = make_results("table3", lambda layer, *_: [9, None, 10] if layer == "Conv" else 1)
    verdict = find_verdict(results)
    assert verdict.verdict == "inconclusive"
    assert verdict.reason.startswith("1 of its runs diverged")  # it is in four comparisons
    assert math.isnan(verdict.effect)


def test_diverged_run_makes_comparison_inconclusive():
    comparisons = find_verdict(make_table6_results(*[[1, None, 3]] * 3)).comparisons
    assert [comparison.verdict for comparison in comparisons] == ["inconclusive"] * 3
    assert all("diverged" in comparison.reason for comparison in comparisons)


def test_interim_verdict_pools_only_comparisons_with_interval():
    verdict = find_verdict(make_table6_results([], [99], [10, 10.1]))
    assert (verdict.verdict, verdict.interim, round(verdict.effect)) == ("supported", True, -50)
    assert format_verdict_footnote(verdict).endswith(
        "on 1 of its 3 comparisons. Interim, with 6 runs to come."
    )


@pytest.mark.parametrize(("sdrop_gap", "expected"), [(-3, "contradicted"), (-1, "supported")])
def test_gaps_are_compared_by_distance_from_zero(sdrop_gap, expected):
    results = make_results(
        "table4", lambda layer: make_seed_scores("gap", sdrop_gap if layer == "SDrop" else 2, 0.1)
    )
    verdict = find_verdict(results, "further")
    assert verdict.verdict == expected
    assert verdict.comparisons[0].verdict == expected
    assert verdict.unit == ""
    assert verdict.effect == pytest.approx(abs(sdrop_gap) - 2)


@pytest.mark.parametrize(("auc", "expected"), [(0.6, "supported"), (0.4, "contradicted")])
def test_comparison_with_number_is_signed(auc, expected):
    results = make_results("table4", lambda _: make_seed_scores("auc", auc, 0.01))
    verdict = find_verdict(results, "memorizes")
    assert verdict.verdict == expected
    assert verdict.control
    assert verdict.comparisons[0].second == "0.5"
    t_test = stats.ttest_1samp([auc - 0.01, auc, auc + 0.01], 0.5)
    assert verdict.p_corrected == pytest.approx(t_test.pvalue)


def test_different_cells_with_equal_scores_are_compared():
    verdict = find_verdict(make_results("table6", lambda *_: 5))
    assert (verdict.verdict, verdict.effect, verdict.p) == ("inconclusive", 0, 1)
    assert {comparison.verdict for comparison in verdict.comparisons} == {"inconclusive"}


def test_cell_is_not_compared_with_itself():
    write_single_claim("table: table6, cells: {layer: Conv}, against: {layer: Conv}")
    verdict = find_verdict(make_results("table6", lambda *_: 5))
    assert verdict.verdict == "not run"
    assert verdict.reason == "both sides are the same at this scale"


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("evaluate.extractor", ["timm:resnet18.a1_in1k", "timm:resnet18.tv_in1k"]),
        ("evaluate.resize", ["clean", "bilinear"]),
        ("evaluate.samples", [100, 200]),
        ("dataset", ["mine", "fashion"]),
    ],
)
def test_scores_with_different_evaluation_settings_are_not_compared(setting, values):
    add_axis_to_pair_table(setting, values)
    first, second = map(str, values)
    write_single_claim(f"table: pair, cells: {{by: '{first}'}}, against: {{by: '{second}'}}")
    verdict = find_verdict(make_results("pair", lambda _, by: 1 if by == first else 9, "tiny"))
    assert verdict.verdict == "not run"
    assert "not comparable" in verdict.reason


def test_scoring_same_runs_twice_does_not_change_p_value():
    add_axis_to_pair_table("evaluate.samples", [100, 200])
    write_single_claim("table: pair, cells: {layer: PConv}, against: {layer: Conv}")
    scores = {"PConv": [8, 9, 11], "Conv": [10, 12, 13]}
    verdict = find_verdict(make_results("pair", lambda layer, _: scores[layer], "tiny"))
    expected = stats.ttest_ind(np.log(scores["PConv"]), np.log(scores["Conv"]), equal_var=False)
    assert verdict.p == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-3, -2, ["supported", "contradicted", "contradicted"]),
        (-0.5, 0.5, ["inconclusive", "inconclusive", "supported"]),
        (0.5, 2, ["contradicted", "supported", "inconclusive"]),
        (-9, 9, ["inconclusive", "inconclusive", "inconclusive"]),
    ],
)
def test_interval_is_classified_by_overlap_with_region(low, high, expected):
    regions = (-math.inf, 0), (0, math.inf), (-1, 1)
    assert [classify_interval(region, low, high) for region in regions] == expected
