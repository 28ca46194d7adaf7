"""A view of some of a subset's images, which needs no second copy on disk."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from pconv.config.schema import SubsetConfig
from pconv.data.selection import sort_rows_by_rank
from pconv.data.subset import Subset
from pconv.utils.hashing import hash_file

CHUNK_PIXELS = 2**22


def hash_keys(subset: Subset) -> str:
    return hash_file(subset.directory / "keys.json")


def get_selection_digest(subset_digest: str, keys_sha256: str, image_count: int) -> str:
    """Return the digest of a view. The three arguments determine which images it contains."""
    return hashlib.sha256(f"{subset_digest} {keys_sha256} {image_count}".encode()).hexdigest()


def select_stratified_rows(
    keys: list[str], labels: np.ndarray, seed: int, row_count: int
) -> np.ndarray:
    """Return `row_count` row indices that cover the same fraction of each class's ranking.

    The `half` and `quarter` splits do the same. A smaller selection is a subset of a larger one.
    """
    ranked_rows = sort_rows_by_rank(keys, seed)
    quantiles = np.empty(len(ranked_rows))
    for label in np.unique(labels):
        class_indices = np.flatnonzero(labels[ranked_rows] == label)
        quantiles[class_indices] = (np.arange(len(class_indices)) + 0.5) / len(class_indices)
    return np.sort(ranked_rows[quantiles.argsort(kind="stable")[:row_count]])


@dataclass(frozen=True)
class SubsetView(Subset):
    """The images of `base` that `SubsetConfig.training_images` selects."""

    base: Subset = field(kw_only=True)

    @classmethod
    def from_subset(cls, base: Subset, config: SubsetConfig) -> Self:
        image_count = config.get_training_image_count(base.count)
        return cls(
            directory=base.directory,
            recipe=config,
            count=image_count,
            classes=base.classes,
            digest=get_selection_digest(base.digest, hash_keys(base), image_count),
            unordered_digest=base.unordered_digest,
            notes=base.notes,
            base=base,
        )

    @cached_property
    def rows(self) -> np.ndarray:
        return select_stratified_rows(
            self.base.load_keys(), self.base.load_labels(), self.recipe.seed, self.count
        )

    def load_images(self) -> np.ndarray:
        return self.base.load_images()[self.rows]

    def iter_chunks(self) -> Iterator[np.ndarray]:
        images = self.base.load_images()
        rows_per_chunk = max(1, CHUNK_PIXELS // self.recipe.size**2)
        for start in range(0, self.count, rows_per_chunk):
            yield images[self.rows[start : start + rows_per_chunk]]

    def load_labels(self) -> np.ndarray:
        return self.base.load_labels()[self.rows]

    def load_keys(self) -> list[str]:
        keys = self.base.load_keys()
        return [keys[row] for row in self.rows]

    def verify_digest(self) -> None:
        self.base.verify_digest()
