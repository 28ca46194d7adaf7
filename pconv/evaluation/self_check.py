"""An end-to-end check of the FID path: the Inception Score of CIFAR-10's training images."""

from collections.abc import Iterable, Iterator

import numpy as np

from pconv.config import paper_protocol
from pconv.config.schema import EvaluationConfig
from pconv.data.subset import Subset
from pconv.evaluation.backends import Backend
from pconv.evaluation.metrics import compute_inception_score, compute_logits

MESSAGE_PREFIX = "FID self-check:"  # the `reference` rule copies such lines to the console
PUBLISHED_SCORE = 11.24  # torch-fidelity's README: TensorFlow resize, logits without the bias
TOLERANCE = 0.05  # about half the published standard deviation of one split's score


def is_cifar10_with_inception(subset: Subset, config: EvaluationConfig) -> bool:
    """Return whether the extractor is Inception and `subset` is CIFAR-10's 50,000 images."""
    return config.extractor == "inception" and (
        subset.digest == paper_protocol.CIFAR10_DIGESTS["all"]
        or subset.unordered_digest == paper_protocol.CIFAR10_UNORDERED_DIGEST
    )


def format_message(score: float, resize: str) -> str:
    if resize != "tensorflow":
        conclusion = (
            f"is not comparable with the published {PUBLISHED_SCORE}, which requires "
            f"`evaluate.resize: tensorflow`, not `{resize}`."
        )
    elif abs(score - PUBLISHED_SCORE) <= TOLERANCE:
        conclusion = f"agrees with the published {PUBLISHED_SCORE}."
    else:
        conclusion = (
            f"DOES NOT AGREE with the published {PUBLISHED_SCORE} (tolerance {TOLERANCE}). Do not "
            "trust this build's FID values; report this line with the output of `pconv doctor`."
        )
    return f"{MESSAGE_PREFIX} the real CIFAR-10 images' Inception Score, {score:.2f}, {conclusion}"


def report_inception_score(
    features: Iterable[np.ndarray], classifier: np.ndarray, resize: str, backend: Backend
) -> Iterator[np.ndarray]:
    """Yield `features` unchanged, then print the Inception Score of all rows, in seeded splits."""
    chunks, parameters = [], backend.to_operand(classifier)
    for chunk in features:
        logits = compute_logits(chunk, parameters, backend)
        chunks.append(backend.to_numpy(logits).astype(np.float32))
        yield chunk
    logits = np.concatenate(chunks)
    order = np.random.RandomState(0).permutation(len(logits))  # a subset may be sorted by class
    score = compute_inception_score(logits[order], backend)
    print(format_message(score, resize), flush=True)
