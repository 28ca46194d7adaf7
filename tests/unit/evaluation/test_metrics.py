import numpy as np
import pytest
import scipy.linalg
import torch
from cleanfid import fid as clean_fid
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch_fidelity.metric_isc import isc_features_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric
from torch_fidelity.metric_prc import prc_features_to_metric

from pconv.evaluation import frechet_distance, metrics
from pconv.evaluation.backends import TorchBackend
from pconv.evaluation.frechet import compute_moments
from pconv.evaluation.reference_statistics import ReferenceStatistics


def make_features(seed, row_count=700, width=12):
    """Return correlated Gaussian features, whose mean and covariance depend on `seed`."""
    rng = np.random.RandomState(seed)
    mixing = np.eye(width) + 0.2 * rng.randn(width, width)
    return (rng.randn(row_count, width) @ mixing + 0.2 * seed).astype(np.float32)


def test_frechet_distance_of_diagonal_gaussians_equals_closed_form():
    actual = frechet_distance([0, 1], np.diag([1, 4]), [3, 5], np.diag([9, 25]))
    assert actual == pytest.approx(3**2 + 4**2 + (1 - 3) ** 2 + (2 - 5) ** 2)


def test_frechet_distance_of_singular_gaussians_equals_closed_form():
    along_x, diagonal = [[4, 0], [0, 0]], [[1, 1], [1, 1]]
    assert frechet_distance([0, 0], along_x, [0, 0], diagonal) == pytest.approx(4 + 2 - 2 * 2)


def test_frechet_distance_equals_clean_fid(monkeypatch):
    sqrtm = scipy.linalg.sqrtm  # SciPy 1.18 dropped the argument that clean-fid passes
    monkeypatch.setattr(scipy.linalg, "sqrtm", lambda matrix, disp: (sqrtm(matrix), 0))
    a, b = make_features(1).astype(float), make_features(2).astype(float)
    actual = frechet_distance(*compute_moments([a]), *compute_moments([b]))
    assert actual == pytest.approx(clean_fid.fid_from_feats(a, b), rel=1e-9)


@given(st.integers(0, 1000), st.integers(2, 30))
def test_frechet_distance_to_itself_is_zero_for_few_images(seed, row_count):
    moments = compute_moments([make_features(seed, row_count)])
    assert 0 <= frechet_distance(*moments, *moments) < 1e-5


@given(st.integers(0, 1000), st.integers(2, 30))
def test_frechet_distance_is_symmetric_for_few_images(seed, row_count):
    a = compute_moments([make_features(seed, row_count)])
    b = compute_moments([make_features(seed + 1, row_count)])
    assert frechet_distance(*a, *b) == pytest.approx(frechet_distance(*b, *a), rel=1e-6)


def test_frechet_distance_rejects_non_finite_moments():
    with pytest.raises(ValueError, match="finite"):
        frechet_distance([np.nan], [[1]], [0], [[1]])


@given(st.integers(1, 40))
def test_summary_does_not_depend_on_chunk_count(chunk_count):
    rows = make_features(3, 2500) + 1e4
    summary = metrics.summarize_features(np.array_split(rows, chunk_count), len(rows))
    np.testing.assert_allclose(summary.mean, rows.mean(0, dtype=float))
    np.testing.assert_allclose(summary.covariance, np.cov(rows.T), atol=1e-10)
    assert np.array_equal(
        summary.subsample, metrics.summarize_features([rows], len(rows)).subsample
    )


def test_subsample_prefix_is_uniform_over_all_rows():
    rows = np.arange(50_000, dtype=np.float32)[:, None]
    subsample = metrics.summarize_features(np.array_split(rows, 7), len(rows)).subsample[:, 0]
    assert len(set(subsample)) == 10_000
    assert stats.kstest(subsample[:500], "uniform", (0, 50_000)).pvalue > 0.01


def test_kid_equals_torch_fidelity_and_clean_fid():
    real, fake = make_features(1), make_features(2)
    tensors = torch.tensor(fake).double(), torch.tensor(real).double()
    baseline = kid_features_to_metric(*tensors, kid_subsets=1, kid_subset_size=700, verbose=False)
    actual = metrics.compute_kernel_distance(real, fake)
    assert actual == pytest.approx(baseline["kernel_inception_distance_mean"], rel=1e-9)
    assert actual == pytest.approx(clean_fid.kernel_distance(real, fake, num_subsets=1), rel=1e-4)


def test_precision_and_recall_equal_torch_fidelity():
    real, fake = make_features(1), 0.7 * make_features(2)
    baseline = prc_features_to_metric(torch.tensor(fake), torch.tensor(real), verbose=False)
    assert abs(baseline["precision"] - baseline["recall"]) > 0.1
    expected = baseline["precision"], baseline["recall"]
    assert metrics.compute_precision_recall(real, fake) == pytest.approx(expected, abs=1e-6)


def test_inception_score_equals_torch_fidelity():
    logits = 3 * make_features(1, 10_000)
    baseline = isc_features_to_metric(torch.tensor(logits), splits=2, shuffle=False)
    assert metrics.compute_inception_score(logits) == pytest.approx(
        baseline["inception_score_mean"]
    )


@pytest.mark.parametrize("row_count", [2, 8, 2_600])  # two singular covariances; several blocks
def test_torch_backend_equals_numpy_backend(row_count):
    real, fake = make_features(1, row_count), 0.7 * make_features(2, row_count).astype(float)
    reference = ReferenceStatistics(
        metrics.summarize_features([real], row_count), np.random.RandomState(0).randn(5, 13)
    )
    original = fake.copy()
    actual = reference.compute_scores([fake], row_count, TorchBackend(torch.device("cpu")))
    assert actual == pytest.approx(reference.compute_scores([fake], row_count), rel=1e-7)
    assert list(actual) == ["fd", "kid", "precision", "recall", "is"]
    assert np.array_equal(fake, original)
