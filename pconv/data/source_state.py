"""The state of a dataset's source: a fingerprint of everything that its subsets depend on.

The state is stored in data/sources/NAME.json, which is the dependency of DVC's `subset` stage.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pconv.config import paths, stage_versions
from pconv.config.datasets import DATASETS_FILE, DatasetConfig
from pconv.data.file_tree import walk_files
from pconv.data.readers.registry import find_source_paths
from pconv.errors import UserError
from pconv.utils.files import is_valid_json_file, read_json, write_json

SourceState = dict[str, Any]


def _hash_file_metadata(source_paths: list[Path]) -> str:
    """Hash names, sizes and modification times. Hashing LSUN's content would take half an hour."""
    hash_sum = 0  # A sum is independent of the listing order.
    for root in source_paths:
        files = walk_files(root) if root.is_dir() else [(root.name, str(root))]
        for name, path in files:
            with suppress(FileNotFoundError):  # A broken link.
                stat = os.stat(path)  # noqa: PTH116 (a Path for each of 200,000 files is slow)
                line = os.fsencode(f"{name} {stat.st_size} {stat.st_mtime_ns}")
                hash_sum += int.from_bytes(hashlib.sha256(line).digest())
    return f"{hash_sum % 2**256:064x}"


def _check_no_overlap(dataset: DatasetConfig, source_paths: list[Path]) -> None:
    """Reject a source inside or above data/subsets, whose content a build replaces."""
    subsets_directory = paths.SUBSETS.resolve()
    for path in map(Path.resolve, source_paths):
        if path.is_relative_to(subsets_directory) or subsets_directory.is_relative_to(path):
            raise UserError(
                f"{DATASETS_FILE}: datasets.{dataset.name}.path: {dataset.path} overlaps "
                f"{paths.SUBSETS}, which builds overwrite. Move the images to another directory, "
                f"such as {paths.RAW}."
            )


def get_source_state(dataset: DatasetConfig) -> SourceState | None:
    """Return the current state or, if the source is missing, the last saved one."""
    source_paths = find_source_paths(dataset)
    if not source_paths:
        return load_source_state(dataset) or None
    _check_no_overlap(dataset, source_paths)
    return {
        "path": str(dataset.path),
        "files": _hash_file_metadata(source_paths),
        "recipe": dataset.get_subset_config().get_non_default_fields(),
        "checks": dataset.model_dump(include={"parts", "images", "min_side"}),
        "version": stage_versions.SUBSET,
    }


def _get_state_path(dataset_name: str) -> Path:
    return paths.SOURCES / f"{dataset_name}.json"


def load_source_state(dataset: DatasetConfig) -> SourceState:
    """Return the saved state, or an empty one if the file is missing, corrupt or a placeholder."""
    path = _get_state_path(dataset.name)
    if not is_valid_json_file(path):
        return {}
    return read_json(path) or {}


def save_source_state(dataset_name: str, state: SourceState | None) -> None:
    write_json(_get_state_path(dataset_name), state)


def matches_source_path(dataset: DatasetConfig, recorded_path: str | None) -> bool:
    """Return whether subsets built from `recorded_path` are valid while the source is missing.

    True if `dataset.path` equals `recorded_path` or the default data/raw, or if `recorded_path`
    is None (version 0.1 did not store it).
    """
    return recorded_path is None or dataset.path in (Path(recorded_path), paths.RAW)
