"""How well a discriminator separates training images from held-out images (the paper's Table 4)."""

from typing import Any

import numpy as np
import torch

from pconv.data.subset import Subset
from pconv.models.custom_networks import CustomDiscriminator
from pconv.models.factory import AnyDiscriminator
from pconv.nn.layer import enable_perturbation
from pconv.torch_utils.devices import full_precision
from pconv.torch_utils.images import to_unit_range
from pconv.torch_utils.rng import derive_seed

HISTOGRAM_BIN_COUNT = 40


def compute_auc(positive_scores: np.ndarray, negative_scores: np.ndarray) -> float:
    """Return the probability that a positive scores above a negative. A tie counts as half."""
    sorted_negatives = np.sort(negative_scores)
    below_counts = np.searchsorted(sorted_negatives, positive_scores, "left")
    below_or_equal_counts = np.searchsorted(sorted_negatives, positive_scores, "right")
    return float((below_counts + below_or_equal_counts).mean() / (2 * len(negative_scores)))


def compute_memorization_metrics(
    train_scores: np.ndarray, heldout_scores: np.ndarray
) -> dict[str, float]:
    """An accuracy is the percentage of images with a score above 0."""
    train_accuracy = 100 * float((train_scores > 0).mean())
    heldout_accuracy = 100 * float((heldout_scores > 0).mean())
    return {
        "train_accuracy": train_accuracy,
        "heldout_accuracy": heldout_accuracy,
        "gap": train_accuracy - heldout_accuracy,
        "auc": compute_auc(train_scores, heldout_scores),
    }


@torch.no_grad()
@full_precision()
def _score_subset(discriminator: AnyDiscriminator, subset: Subset) -> np.ndarray:
    device = next(discriminator.parameters()).device
    pixels, labels = subset.load_images(), subset.load_labels()
    # Masks are sampled per batch, so the batch size must not depend on the device.
    batch_size, row_count = max(4, 2**16 // subset.recipe.size**2), subset.count
    if isinstance(discriminator, CustomDiscriminator):
        # Its last batch is filled with the first images, since duplicates of a few images would
        # distort statistics that it computes across the batch.
        batch_size = discriminator.batch_size
        row_count += -row_count % batch_size
    scores = []
    for start in range(0, row_count, batch_size):
        rows = np.arange(start, min(start + batch_size, row_count)) % subset.count
        images = to_unit_range(torch.tensor(pixels[rows], device=device))
        batch_labels = torch.tensor(labels[rows], device=device)
        scores.append(discriminator(images, batch_labels).cpu().numpy())
    return np.concatenate(scores)[: subset.count]


def compute_histogram(
    train_scores: np.ndarray, heldout_scores: np.ndarray
) -> dict[str, list[float]]:
    all_scores = np.concatenate([train_scores, heldout_scores]).astype(float)
    edges = np.histogram_bin_edges(all_scores, HISTOGRAM_BIN_COUNT)
    return {
        "edges": edges.tolist(),
        "train": np.histogram(train_scores, edges, density=True)[0].tolist(),
        "heldout": np.histogram(heldout_scores, edges, density=True)[0].tolist(),
    }


def measure_memorization(
    discriminator: AnyDiscriminator, train: Subset, heldout: Subset, seed: int
) -> dict[str, Any]:
    """Return the metrics without and with the perturbation, and a histogram of the unperturbed
    scores. Spectral norm is frozen in both cases."""

    def score_subsets() -> tuple[np.ndarray, np.ndarray]:
        torch.manual_seed(derive_seed(seed, "memorization"))
        return _score_subset(discriminator, train), _score_subset(discriminator, heldout)

    discriminator.eval()
    unperturbed_scores = score_subsets()
    with enable_perturbation(discriminator):
        perturbed_scores = score_subsets()
    values = compute_memorization_metrics(*unperturbed_scores)
    for name, value in compute_memorization_metrics(*perturbed_scores).items():
        values[f"{name}_perturbed"] = value
    return {"values": values, "histogram": compute_histogram(*unperturbed_scores)}


def measure_mean_scores(
    discriminator: AnyDiscriminator, train: Subset, heldout: Subset
) -> dict[str, float]:
    """Return D's unperturbed mean score on each subset, and the AUC, for a training curve."""
    discriminator.eval()
    train_scores = _score_subset(discriminator, train)
    heldout_scores = _score_subset(discriminator, heldout)
    return {
        "d_train": float(train_scores.mean()),
        "d_heldout": float(heldout_scores.mean()),
        "auc": compute_auc(train_scores, heldout_scores),
    }
