"""The statistics of the real images' features, which are stored once and used by many runs."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pconv.errors import CorruptFileError
from pconv.evaluation.backends import NUMPY, Backend
from pconv.evaluation.metrics import (
    FeatureSummary,
    compute_additional_metrics,
    compute_frechet_distance,
    summarize_features,
)


@dataclass(frozen=True)
class ReferenceStatistics:
    summary: FeatureSummary
    classifier: np.ndarray  # `Extractor.classifier`

    def save(self, path: Path) -> None:
        np.savez(path, classifier=self.classifier, **self.summary._asdict())

    @classmethod
    def load(cls, path: Path) -> Self:
        """A corrupt file is deleted, so that the next build recomputes it."""
        try:
            with np.load(path) as file:
                summary = FeatureSummary(*(file[name] for name in FeatureSummary._fields))
                return cls(summary, file["classifier"])
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            path.unlink()
            raise CorruptFileError(
                f"{path} was corrupt, and has been deleted. Run the same command to recompute it."
            ) from None

    def compute_scores(
        self, feature_chunks: Iterable[np.ndarray], sample_count: int, backend: Backend = NUMPY
    ) -> dict[str, float]:
        """Return the value of every metric for `sample_count` generated images, by metric key."""
        real, fake = self.summary, summarize_features(feature_chunks, sample_count, backend)
        return {
            "fd": compute_frechet_distance(real, fake, backend),
            **compute_additional_metrics(real, fake, self.classifier, backend),
        }
