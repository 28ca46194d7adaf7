"""The stages of dvc.yaml, and the `data` job. This is the only module that calls DVC.

Both build through `build_subsets`, which decides whether the subsets are stale. DVC versions the
result, so that `dvc push` and `dvc pull` can transfer it.
"""

import subprocess
import sys
from typing import Any

lazy from dvc.api import DVCFileSystem

from pconv.config import paths
from pconv.config.datasets import DATASETS_FILE, DatasetConfig
from pconv.config.yaml_loader import read_yaml
from pconv.data import sources
from pconv.data.readers.registry import find_source_paths
from pconv.data.source_state import get_source_state, save_source_state
from pconv.data.subset import Subset, replace_directory_atomically
from pconv.data.subset_lookup import find_built_subsets, require_subset
from pconv.data.subset_status import is_outdated, is_ready
from pconv.errors import UserError
from pconv.utils.locks import acquire_lock
lazy from pconv.data.subset_builder import build_subsets


def _list_tracked_datasets() -> list[str]:
    """Return the datasets that have stages. DVC ignores keys that YAML parses as numbers."""
    return [name for name in read_yaml(DATASETS_FILE)["datasets"] if isinstance(name, str)]


def _warn_untracked(dataset: DatasetConfig) -> None:
    print(
        f"DVC does not track {dataset.name}. To track it, quote its name in {DATASETS_FILE}.",
        file=sys.stderr,
    )


def _read_locked_stages() -> dict[str, Any]:
    return read_yaml(paths.DVC_LOCK).get("stages", {}) if paths.DVC_LOCK.exists() else {}


def _has_subset_files(dataset_name: str) -> bool:
    return any((paths.SUBSETS / dataset_name).glob("*"))


def _restore_from_dvc(dataset: DatasetConfig) -> None:
    """Fetch the subsets that dvc.lock lists.

    Otherwise DVC would record an empty directory instead, and `dvc pull` could never find them.
    """
    outputs = _read_locked_stages().get(f"subset@{dataset.name}", {}).get("outs", ())
    if not any(output.get("nfiles") for output in outputs):
        return
    target = paths.SUBSETS / dataset.name
    try:
        with replace_directory_atomically(target) as directory:
            DVCFileSystem(".").get(f"{target}/", str(directory), recursive=True)
            if not Subset.load_if_exists(directory / "all"):
                raise FileNotFoundError("not found in the cache or on a remote")
    except Exception as error:  # Each type of remote raises different exceptions.
        raise UserError(
            f"dvc.lock lists subsets of {dataset.name!r} that DVC cannot fetch ({error}), and "
            "their source is missing. Configure the remote and run `dvc pull`, or put the source "
            f"in {dataset.path}, or delete dvc.lock to discard them."
        ) from None


def run_source_stage(dataset: DatasetConfig) -> None:
    """Download a missing source that has `fetch: always`, and save the source state."""
    if (
        dataset.fetch == "always"
        and sources.is_source_missing(dataset)
        and sources.can_fetch_source(dataset)
    ):
        try:
            sources.fetch_source(dataset)
        except UserError as error:  # The other datasets can still be built.
            print(error, file=sys.stderr)
    save_source_state(dataset.name, get_source_state(dataset))


def run_subset_stage(dataset: DatasetConfig) -> None:
    """Build a dataset's subsets or, if both they and the source are missing, restore them."""
    if not find_source_paths(dataset) and not _has_subset_files(dataset.name):
        _restore_from_dvc(dataset)
    build_subsets(dataset)
    # DVC requires the stage's output to exist.
    (paths.SUBSETS / dataset.name).mkdir(parents=True, exist_ok=True)


def run_summary_stage(datasets: list[DatasetConfig]) -> str:
    """Build the datasets that have no stages, and return a list of what is built and missing."""
    tracked_names = _list_tracked_datasets()
    built_names = []
    instructions = []
    for dataset in datasets:
        if dataset.name not in tracked_names and is_outdated(dataset):
            _warn_untracked(dataset)
            build_subsets(dataset)
        if find_built_subsets(dataset):
            built_names.append(dataset.name)
        else:
            instructions.append(f"  {sources.format_download_instructions(dataset)}")
    lines = [f"Built: {', '.join(built_names) or 'nothing'}."]
    if instructions:
        lines += ["Missing:", *dict.fromkeys(instructions)]  # Datasets can share a source.
    return "\n".join(lines)


def _create_placeholders() -> list[str]:
    """Create empty outputs for unbuilt datasets, and return their names.

    `dvc pull` fails unless dvc.lock lists every stage.
    """
    locked_stages = _read_locked_stages()
    names = []
    for name in _list_tracked_datasets():
        if f"subset@{name}" not in locked_stages and not _has_subset_files(name):
            (paths.SUBSETS / name).mkdir(parents=True, exist_ok=True)
            save_source_state(name, None)
            names.append(name)
    return names


def _commit_stages(dataset_names: list[str]) -> None:
    """Record the outputs of these datasets in dvc.lock and DVC's cache, without running a stage.

    DVC's output is shown only on failure, because it warns about every empty placeholder.
    """
    stages = [f"{stage}@{name}" for name in dataset_names for stage in ("source", "subset")]
    result = subprocess.run(
        [sys.executable, "-m", "dvc", "--wait-for-lock", "commit", "--force", *stages],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        raise UserError(
            f"`dvc commit` failed with exit code {result.returncode}: {result.stdout.strip()}\n"
            "The subsets are built. Run `dvc repro` to record them in dvc.lock."
        )


def ensure_subsets(dataset: DatasetConfig) -> None:
    """Bring a dataset's subsets up to date in this process, and commit them to DVC."""
    with acquire_lock(paths.LOCKS / "dvc", "the subsets"):
        if is_ready(dataset):
            return
        if sources.is_source_missing(dataset):
            sources.fetch_source(dataset)
        build_subsets(dataset)
        require_subset(dataset.get_subset_config())
        if dataset.name in _list_tracked_datasets():
            _commit_stages([dataset.name, *_create_placeholders()])
        else:
            _warn_untracked(dataset)
