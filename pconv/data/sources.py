"""Downloading a dataset's source, and instructions for obtaining it manually."""

from pconv.config.datasets import DATASETS_FILE, DatasetConfig
from pconv.data.downloads import are_downloads_allowed, download_file
from pconv.data.readers.lsun import SCENES
from pconv.data.readers.registry import SOURCE_NAMES, find_source_paths
from pconv.data.source_state import load_source_state, matches_source_path
from pconv.data.subset_lookup import find_built_subsets
from pconv.errors import UserError


def is_source_missing(dataset: DatasetConfig) -> bool:
    """Return whether the dataset has neither a source nor built subsets on disk."""
    return not find_source_paths(dataset) and not find_built_subsets(dataset)


def can_fetch_source(dataset: DatasetConfig) -> bool:
    return bool(dataset.sha256) and are_downloads_allowed()


def fetch_source(dataset: DatasetConfig) -> None:
    if not dataset.sha256:
        raise UserError(format_download_instructions(dataset))
    target = dataset.path.expanduser() / dataset.url.rsplit("/", 1)[-1]
    download_file(dataset.url, dataset.sha256, target)


def format_download_instructions(dataset: DatasetConfig) -> str:
    recorded_path = load_source_state(dataset).get("path")
    path_hint = ""
    if not matches_source_path(dataset, recorded_path):
        path_hint = f" Its subsets were built from {recorded_path}."
    if dataset.reader == "images":
        return (
            f"{dataset.title}: {dataset.path}, which {DATASETS_FILE} names, is absent or contains "
            f"no images.{path_hint}"
        )
    if dataset.reader == "lsun":
        expected_files = f"<scene>_train_lmdb or its zip, for {', '.join(SCENES)},"
    else:
        expected_files = " or ".join(SOURCE_NAMES[dataset.reader])
    message = f"{dataset.title}: put {expected_files} in {dataset.path}.{path_hint}"
    if can_fetch_source(dataset):
        return f"{message} `pconv download {dataset.name}` fetches it."
    if dataset.url:
        return f"{message} Get it from {dataset.url}"
    return message
