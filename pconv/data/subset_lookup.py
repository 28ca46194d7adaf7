"""Finding built subsets under data/subsets."""

from typing import get_args

from pconv.config import paths
from pconv.config.datasets import DatasetConfig
from pconv.config.schema import SplitName, SubsetConfig
from pconv.data.readers.registry import find_source_paths
from pconv.data.source_state import load_source_state, matches_source_path
from pconv.data.subset import Subset
from pconv.data.subset_view import SubsetView
from pconv.errors import CorruptFileError, UserError


class SubsetNotFoundError(UserError):
    """No built subset matches the requested configuration."""


def find_subset(config: SubsetConfig) -> Subset | None:
    """Return the subset built with `config`, or None if it is missing or its manifest corrupt."""
    try:
        subset = Subset.load_if_exists(paths.get_subset_directory(config))
    except CorruptFileError:
        return None
    if not subset or subset.recipe != config.with_split(config.part):
        return None
    if config.training_images is None:
        return subset
    return SubsetView.from_subset(subset, config)


def find_built_subsets(dataset: DatasetConfig) -> dict[SplitName, Subset]:
    """Return a dataset's built subsets by split.

    They remain valid if the source is deleted, but not if `path` changes to a missing location.
    """
    if not find_source_paths(dataset):
        recorded_path = load_source_state(dataset).get("path")
        if not matches_source_path(dataset, recorded_path):
            return {}
    subsets = {}
    for split in get_args(SplitName):
        subset = find_subset(dataset.get_subset_config(split))
        if subset:
            subsets[split] = subset
    return subsets if "all" in subsets else {}


def require_subset(config: SubsetConfig) -> Subset:
    subset = find_subset(config)
    if subset:
        return subset
    full_subset = find_subset(config.with_split("all"))
    if full_subset:
        raise SubsetNotFoundError(
            f"Dataset {config.dataset!r} has no {config.part!r} split: its {full_subset.count:,} "
            "images are too few, or it was built with `parts: false` and its source is missing."
        )
    raise SubsetNotFoundError(
        f"{paths.get_subset_directory(config)} is missing or was built with other settings. "
        "Run `dvc repro`."
    )
