"""The metric registry: the name, format and optimum of every metric. Nothing is computed here.

To add a metric:

1. Compute it, and return its value under a new key:
   - a score of the samples, in `compute_additional_metrics` of `pconv/evaluation/metrics.py`;
   - a memorization metric, in `compute_memorization_metrics` of
     `pconv/evaluation/memorization.py`.
2. Add that key to `_SCORES` or `_MEMORIZATION_METRICS` below. A table can then list a score under
   `metrics`, or show a memorization metric with `memorization: true`, and a claim can use either.
3. Increment `SCORE` or `MEMORIZATION` in `pconv/config/stage_versions.py`, because existing records
   do not contain the new key. This rescores every run, and retrains those whose weights are gone.
4. Update tests/compatibility/test_golden_values.py, the tests of the metric keys, and the lists of
   metrics in docs/method.md and docs/verdicts.md.

Keys are stored in records and used in params files, so they must never be renamed.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Metric:
    """How a metric is named, printed and ranked."""

    title: str  # for a score, its name in the literature
    digits: int  # decimal digits to print
    ideal: float | None  # the best mean is the one nearest to this value; None if none is best
    two_sided: bool = False  # values fall on both sides of `ideal`, so claims compare the distance
    # The fields below apply only to scores.
    prefix: str = ""  # the name is "<prefix>-<extractor>", unless `title` implies the extractor
    implies_inception: bool = True  # whether `title` denotes the 2015 Inception network
    description: str = ""  # completes "<name> is ..." in a table's note
    random_extractor_digits: int | None = None  # replaces `digits`: random features are small


_SCORES = {
    "fd": Metric("FID", digits=2, ideal=0.0, prefix="FD", random_extractor_digits=4),
    "kid": Metric(
        "KID",
        digits=4,
        ideal=0.0,
        prefix="KD",
        description="the kernel distance (lower is better)",
        random_extractor_digits=6,
    ),
    "precision": Metric(
        "Precision",
        digits=3,
        ideal=1.0,
        prefix="Precision",
        implies_inception=False,  # the literature uses VGG-16
        description="the share of samples near real images (higher is better)",
    ),
    "recall": Metric(
        "Recall",
        digits=3,
        ideal=1.0,
        prefix="Recall",
        implies_inception=False,
        description="the share of real images near samples (higher is better)",
    ),
    "is": Metric(
        "IS",
        digits=2,
        ideal=1e6,  # above any attainable score, so the highest mean is the best
        prefix="IS",
        description="the Inception Score (higher is better)",
    ),
}

# Each is measured with the perturbation off, and again with it on, as "<key>_perturbed".
_MEMORIZATION_METRICS = {
    "train_accuracy": Metric("Training accuracy, %", digits=1, ideal=None),
    "heldout_accuracy": Metric("Held-out accuracy, %", digits=1, ideal=None),
    "gap": Metric("Gap, points", digits=1, ideal=0.0, two_sided=True),
    "auc": Metric("AUC", digits=3, ideal=0.5, two_sided=True),
}
_PERTURBED_METRICS = {
    f"{key}_perturbed": replace(metric, title=f"{metric.title} (perturbed)")
    for key, metric in _MEMORIZATION_METRICS.items()
}

# These appear only in training curves.
_DISCRIMINATOR_OUTPUTS = {
    "d_train": Metric("D's mean output, training images", digits=2, ideal=None),
    "d_heldout": Metric("D's mean output, held-out images", digits=2, ideal=None),
}

METRICS = _SCORES | _MEMORIZATION_METRICS | _PERTURBED_METRICS | _DISCRIMINATOR_OUTPUTS
SCORE_KEYS = tuple(_SCORES)
MEMORIZATION_KEYS = (*_MEMORIZATION_METRICS, *_PERTURBED_METRICS)
DISCRIMINATOR_OUTPUT_KEYS = tuple(_DISCRIMINATOR_OUTPUTS)
CLAIM_KEYS = SCORE_KEYS + MEMORIZATION_KEYS  # valid as `metric` of a claim or a published value


def format_score_name(key: str, extractor_name: str | None) -> str:
    """Return a score's name, such as "FD-resnet18". `extractor_name` is None for Inception."""
    metric = METRICS[key]
    if extractor_name is None and metric.implies_inception:
        return metric.title
    return f"{metric.prefix}-{extractor_name or 'Inception'}"
