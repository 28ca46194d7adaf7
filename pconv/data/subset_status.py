"""Whether a dataset's subsets are up to date, and the subset properties that planning needs.

data/built/NAME.json stores the source state of the last build and the digests that it produced.
The subsets are up to date while both are unchanged.
"""

from pathlib import Path
from typing import Any

from pconv.config import paths
from pconv.config.datasets import DatasetConfig
from pconv.config.run_spec import RunConfig
from pconv.data.readers.registry import find_source_paths
from pconv.data.source_state import SourceState, get_source_state
from pconv.data.subset_lookup import find_built_subsets, find_subset
from pconv.errors import UserError
from pconv.utils.files import is_valid_json_file, read_json, write_json

ASSUMED_CLASS_COUNT = 10  # For estimating the size of a subset that is not built yet.


def _get_build_state_path(dataset: DatasetConfig) -> Path:
    return paths.BUILT / f"{dataset.name}.json"


def _get_build_state(dataset: DatasetConfig, source_state: SourceState | None) -> dict[str, Any]:
    digests = {split: subset.digest for split, subset in find_built_subsets(dataset).items()}
    return {"source": source_state, "digests": digests}


def save_build_state(dataset: DatasetConfig, source_state: SourceState | None) -> None:
    write_json(_get_build_state_path(dataset), _get_build_state(dataset, source_state))


def matches_build_state(dataset: DatasetConfig, source_state: SourceState | None) -> bool:
    """Return whether the subsets on disk were built from `source_state`."""
    path = _get_build_state_path(dataset)
    return is_valid_json_file(path) and read_json(path) == _get_build_state(dataset, source_state)


def are_subsets_intact(dataset: DatasetConfig) -> bool:
    """Return whether the subsets exist and match their manifests. This reads all images."""
    subsets = find_built_subsets(dataset)
    try:
        for subset in subsets.values():
            subset.verify_digest()
            if len(subset.load_keys()) != subset.count:
                return False
    except UserError:
        return False
    return bool(subsets)


def is_outdated(dataset: DatasetConfig) -> bool:
    """Return whether the source exists and the subsets were not built from its current state."""
    if not find_source_paths(dataset):
        return False
    return not matches_build_state(dataset, get_source_state(dataset))


def is_ready(dataset: DatasetConfig) -> bool:
    return bool(find_built_subsets(dataset)) and not is_outdated(dataset)


def get_class_count(run_config: RunConfig) -> int | None:
    """Return the number of conditioning classes, or None if it depends on an unbuilt subset."""
    conditional = run_config.network.conditional
    if not conditional:
        return 0
    subset = find_subset(run_config.data)
    return len(subset.get_conditioning_classes(conditional)) if subset else None


def estimate_subset_bytes(dataset: DatasetConfig) -> int:
    """Return the size of the images of a dataset's `all` split."""
    subset = find_subset(dataset.get_subset_config())
    if subset:
        image_count = subset.count
    elif dataset.per_class:
        image_count = ASSUMED_CLASS_COUNT * dataset.per_class
    else:
        image_count = dataset.images or 0
    return image_count * dataset.size**2 * 3
