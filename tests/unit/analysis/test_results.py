"""Aggregation of a cell's runs, and the names and precision of metrics."""

import math
from fractions import Fraction
from itertools import permutations

import pytest

from pconv.analysis.frames import build_cell_frame, summarize_metrics
from pconv.analysis.named_metrics import NamedMetric, get_named_metric
from pconv.config.study import Study
from tests.support.fake_results import make_results

pytestmark = pytest.mark.usefixtures("study")


def test_cell_statistics_exclude_diverged_runs():
    cell_result = make_results("pair", lambda _: [1, None, 3]).cell_results[0]
    assert cell_result.compute_mean("fd") == 2
    assert cell_result.compute_std("fd") == pytest.approx(math.sqrt(2))
    assert cell_result.diverged_count == 1


def test_mean_is_correctly_rounded_in_any_order_of_seeds():
    scores = [0.1, 0.2, 0.3]
    expected = float(sum(map(Fraction, scores)) / 3)
    for order in permutations(scores):
        frame = build_cell_frame(make_results("pair", lambda _, order=order: list(order)))
        assert list(frame["mean"]) == [expected] * 2


def test_mean_of_cell_without_runs_is_nan():
    assert math.isnan(make_results("pair", lambda _: []).cell_results[0].compute_mean("fd"))


def test_summaries_are_paired_with_their_cell_and_metric():
    results = make_results("table4", lambda layer: [{"fd": len(layer), "gap": -len(layer)}])
    summaries = summarize_metrics(results)
    assert len(summaries) == 3 * 9
    for summary in summaries:
        assert [summary.mean] == summary.cell_result.get_values(summary.metric.key)


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("paper", NamedMetric("fd", "FID", "FID", 2)),
        ("paper", NamedMetric("precision", "Precision-Inception", "Precision-Inception", 3)),
        ("paper", NamedMetric("recall", "Recall-Inception", "Recall-Inception", 3)),
        ("tiny", NamedMetric("fd", "FD-random", "FD-random", 4)),
        ("tiny", NamedMetric("recall", "Recall-random", "Recall-random", 3)),
        ("tiny", NamedMetric("gap", "gap", "Gap, points", 1)),
    ],
)
def test_metric_name_and_digits_depend_on_extractor(scale, expected):
    cell = Study().resolve_table(scale, "pair").cells[0]
    assert get_named_metric(cell, expected.key) == expected
