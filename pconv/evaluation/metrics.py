"""The sample quality metrics, computed from one pass over each image set's features.

To add one, write it against `Backend.xp`, and return its value from `compute_additional_metrics`.
Then follow the steps in pconv/config/metrics.py, and pin its value in
tests/compatibility/test_golden_values.py.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pconv.evaluation.backends import NUMPY, Array, Backend
from pconv.evaluation.frechet import compute_moments, frechet_distance

SUBSAMPLE_SIZE = 10_000  # the maximum image count for the metrics whose cost is quadratic in it
NEIGHBOR_COUNT = 3  # k of the k-nearest-neighbor radii in precision and recall
SPLIT_SIZE = 5_000  # images per split of the Inception Score, as in ten splits of 50,000


class FeatureSummary(NamedTuple):
    """The statistics of a set of features that the metrics use. The field names are stored."""

    mean: np.ndarray
    covariance: np.ndarray
    subsample: np.ndarray  # seeded and shuffled, so that any prefix is also a random subsample


def summarize_features(
    chunks: Iterable[np.ndarray], row_count: int, backend: Backend = NUMPY
) -> FeatureSummary:
    """`row_count` is the total number of rows in `chunks`."""
    # Each row's index after shuffling. NumPy guarantees that this stream never changes.
    shuffled_indices = np.random.RandomState(0).permutation(row_count)
    is_selected = shuffled_indices < SUBSAMPLE_SIZE
    selected_chunks = []

    def collect_subsample() -> Iterator[np.ndarray]:
        start = 0
        for chunk in chunks:
            selected_chunks.append(chunk[is_selected[start : start + len(chunk)]])
            start += len(chunk)
            yield chunk

    mean, covariance = compute_moments(collect_subsample(), backend)
    subsample = np.concatenate(selected_chunks)[shuffled_indices[is_selected].argsort()]
    return FeatureSummary(mean, covariance, subsample)


def _multiply_in_blocks(x: Array, y: Array, backend: Backend) -> Iterator[tuple[slice, Array]]:
    """Yield x yᵀ in blocks of rows, each with its slice of `x`."""
    for start in range(0, len(x), backend.block_row_count):
        rows = slice(start, start + backend.block_row_count)
        yield rows, x[rows] @ y.T


def compute_kernel_distance(real: np.ndarray, fake: np.ndarray, backend: Backend = NUMPY) -> float:
    """KID (Bińkowski et al., 2018): the unbiased squared MMD under the kernel (x·y/d + 1)³."""

    def sum_kernel(products: Array) -> float:
        base = products.reshape(-1) / real.shape[1] + 1
        return float(backend.xp.vdot(base * base, base))

    def average_kernel(x: Array, y: Array) -> float:
        total = sum(sum_kernel(products) for _, products in _multiply_in_blocks(x, y, backend))
        if x is not y:
            return total / (len(x) * len(y))
        return (total - sum_kernel((x * x).sum(1))) / (len(x) * (len(x) - 1))

    x, y = backend.to_float64(real), backend.to_float64(fake)
    return average_kernel(x, x) + average_kernel(y, y) - 2 * average_kernel(x, y)


def _compute_square_distances(
    x: Array, y: Array, backend: Backend
) -> Iterator[tuple[slice, Array]]:
    x_norms, y_norms = (x * x).sum(1), (y * y).sum(1)
    for rows, products in _multiply_in_blocks(x, y, backend):
        yield rows, x_norms[rows, None] + y_norms - 2 * products


def compute_precision_recall(
    real: np.ndarray, fake: np.ndarray, backend: Backend = NUMPY
) -> tuple[float, float]:
    """Kynkäänniemi et al. (2019): the fraction of each set that is within the k-nearest-neighbor
    radius of a point of the other set."""
    xp = backend.xp

    def compute_square_radii(x: Array) -> Array:
        index = min(NEIGHBOR_COUNT, len(x) - 1)  # index 0 is the point itself
        blocks = _compute_square_distances(x, x, backend)
        return xp.concatenate([backend.select_kth_smallest(block, index) for _, block in blocks])

    x, y = backend.to_float64(real), backend.to_float64(fake)
    real_radii, fake_radii = compute_square_radii(x), compute_square_radii(y)
    is_fake_covered = xp.zeros_like(fake_radii, dtype=bool)
    is_real_covered = xp.zeros_like(real_radii, dtype=bool)
    for rows, distances in _compute_square_distances(x, y, backend):
        is_fake_covered |= (distances <= real_radii[rows, None]).any(0)
        is_real_covered[rows] = (distances <= fake_radii).any(1)
    return int(is_fake_covered.sum()) / len(y), int(is_real_covered.sum()) / len(x)


def compute_logits(features: np.ndarray, classifier: Array, backend: Backend = NUMPY) -> Array:
    """Apply `classifier`, which has one row per class: the weights, then the bias."""
    x, parameters = backend.to_operand(features), backend.to_operand(classifier)
    return x @ parameters[:, :-1].T + parameters[:, -1]


def compute_inception_score(logits: Array, backend: Backend = NUMPY) -> float:
    """Salimans et al. (2016): exp of the mean KL divergence from p(y|x) to p(y), averaged over
    consecutive splits of at most `SPLIT_SIZE` rows."""
    xp, scores = backend.xp, []
    for rows in np.array_split(np.arange(len(logits)), math.ceil(len(logits) / SPLIT_SIZE)):
        split = backend.to_float64(logits[rows[0] : rows[-1] + 1])
        conditional = split - backend.logsumexp(split, 1)  # log p(y|x)
        marginal = backend.logsumexp(conditional, 0) - np.log(len(split))  # log p(y)
        divergence = (xp.exp(conditional) * (conditional - marginal)).sum(1).mean()
        scores.append(float(xp.exp(divergence)))
    return float(np.mean(scores))


def compute_frechet_distance(
    real: FeatureSummary, fake: FeatureSummary, backend: Backend = NUMPY
) -> float:
    return frechet_distance(real.mean, real.covariance, fake.mean, fake.covariance, backend)


def compute_additional_metrics(
    real: FeatureSummary, fake: FeatureSummary, classifier: np.ndarray, backend: Backend = NUMPY
) -> dict[str, float]:
    """Return every metric except the Fréchet distance, by metric key. The Inception Score needs
    `classifier`, which has one row per class of the extractor: the weights, then the bias."""
    # Nearest-neighbor radii are comparable only between sets of equal size.
    row_count = min(len(real.subsample), len(fake.subsample))
    real_features, fake_features = real.subsample[:row_count], fake.subsample[:row_count]
    precision, recall = compute_precision_recall(real_features, fake_features, backend)
    values = {
        "kid": compute_kernel_distance(real_features, fake_features, backend),
        "precision": precision,
        "recall": recall,
    }
    if len(classifier):
        logits = compute_logits(fake.subsample, classifier, backend)
        values["is"] = compute_inception_score(logits, backend)
    return values
