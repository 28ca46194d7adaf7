"""The Fréchet distance between two sets of features."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from pconv.evaluation.backends import NUMPY, Array, Backend

MIN_BLOCK_ROW_COUNT = 1024  # each update of the moments rewrites the entire covariance


def _merge_into_blocks(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield newly allocated blocks of rows, which the caller may modify."""
    block: list[np.ndarray] = []
    for chunk in chunks:
        block.append(chunk)
        if sum(map(len, block)) >= MIN_BLOCK_ROW_COUNT:
            yield np.concatenate(block)
            block = []
    if block:
        yield np.concatenate(block)


def compute_moments(
    chunks: Iterable[np.ndarray], backend: Backend = NUMPY
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the sample covariance of all rows, in float64 and in one pass."""
    xp, row_count = backend.xp, 0
    for rows in map(backend.to_float64, _merge_into_blocks(chunks)):
        if not row_count:  # summing around an estimate of the mean avoids cancellation
            origin = rows.mean(0)
            total, products = xp.zeros_like(origin), xp.diag(xp.zeros_like(origin))
        rows -= origin
        row_count += len(rows)
        total += rows.sum(0)
        products += rows.T @ rows
    covariance = (products - xp.outer(total, total) / row_count) / (row_count - 1)
    return backend.to_numpy(origin + total / row_count), backend.to_numpy(covariance)


def _factorize_covariance(covariance: Array, backend: Backend) -> Array:
    """Return R with R Rᵀ = covariance, without the directions that contain only rounding errors."""
    values, vectors = backend.xp.linalg.eigh(covariance)
    is_significant = values > values.max() * len(values) * np.finfo(float).eps
    return vectors[:, is_significant] * backend.xp.sqrt(values[is_significant])


def frechet_distance(
    mu1: ArrayLike, cov1: ArrayLike, mu2: ArrayLike, cov2: ArrayLike, backend: Backend = NUMPY
) -> float:
    """Return |μ₁ − μ₂|² + tr(C₁ + C₂ − 2 (C₁C₂)^½), never below 0.

    C₁C₂ has the eigenvalues of the symmetric RᵀC₂R, so no general matrix root is needed,
    and the covariances may be singular.
    """
    m1, m2 = (np.atleast_1d(np.asarray(mu, np.float64)) for mu in (mu1, mu2))
    c1, c2 = (np.atleast_2d(np.asarray(cov, np.float64)) for cov in (cov1, cov2))
    if not (m1.shape == m2.shape and c1.shape == c2.shape == m1.shape * 2):
        raise ValueError(f"shapes do not match: {m1.shape}, {c1.shape}, {m2.shape}, {c2.shape}")
    if not all(np.isfinite(array).all() for array in (m1, m2, c1, c2)):
        raise ValueError("the means and covariances must be finite")
    root = _factorize_covariance(backend.to_float64(c1), backend)
    eigenvalues = backend.xp.linalg.eigvalsh(root.T @ backend.to_float64(c2) @ root)
    root_trace = np.sqrt(backend.to_numpy(eigenvalues).clip(min=0)).sum()
    return max(0.0, float(np.square(m1 - m2).sum() + c1.trace() + c2.trace() - 2 * root_trace))


def format_sample_count_warning(image_count: int, feature_count: int) -> str | None:
    """Return a warning if the covariance of `image_count` images is singular. It is stored in
    records, so its wording must not change."""
    if image_count > feature_count:
        return None
    return (
        f"{image_count:,} images are too few for a sound covariance of {feature_count:,} features: "
        "the distance comes out too high."
    )
