"""Rejecting a plan that would retrain a recorded run, or rebuild a table from the wrong images."""

from typing import Any

from pconv.config import paths
from pconv.data.readers.registry import find_source_paths
from pconv.errors import UserError
from pconv.pipeline.job_plan import RunPlan
from pconv.pipeline.record_index import RUNS_SUFFIX
from pconv.pipeline.study_state import StudyState
from pconv.records.schema import DatasetVersion, RunRecord
from pconv.records.store import RECORD_SUBDIRECTORIES


def get_training_digest(run: RunPlan, version: DatasetVersion | None) -> str | None:
    """Return the 12-character digest of the run's training subset in `version`."""
    metadata = version.get_metadata(run.spec.run.data) if version else None
    return metadata.digest[:12] if metadata else None


def find_replaced_digest(run: RunPlan, digest: str | None, state: StudyState) -> str | None:
    """Return the digest that the built table lists for the run, if it differs from `digest`."""
    digests_by_run = state.get_record_index(run.table.scale).get_last_used_digests(run.table)
    last_used_digests = digests_by_run.get(run.run_id)
    if digest and last_used_digests and digest not in last_used_digests:
        return min(last_used_digests)
    return None


def _check_record_names(run: RunPlan, record_type: Any, key: str, state: StudyState) -> None:
    """Raise for a file that resembles a record of `key`, but that the store does not read."""
    store = state.get_record_index(run.table.scale).store
    indexed_names = {path.name for path in store.find_records(record_type, key)}
    for path in state.record_like_files.get(key.lower(), ()):
        if path.name not in indexed_names:
            expected_path = store.scale_directory / RECORD_SUBDIRECTORIES[record_type] / key
            raise UserError(
                f"{path} is ignored because of its name or directory, but {run.label} may need it. "
                f"Rename it to {expected_path}-HASH.json, with HASH in lowercase, or move it out "
                f"of {paths.RESULTS}."
            )


def _check_dataset_version(run: RunPlan, state: StudyState) -> None:
    """Raise if the source is missing, and the built table and the local data disagree.

    The table's version is used without an error if the local one is also recorded, as after pulling
    newer results, and the run needs no images.
    """
    table, dataset = run.table, run.table.datasets[run.spec.run.data.dataset]
    record_index = state.get_record_index(table.scale)
    digest = get_training_digest(run, record_index.get_dataset_version(table, dataset.name))
    local_digest = get_training_digest(run, record_index.get_local_version(table, dataset.name))
    if table_digest := find_replaced_digest(run, digest, state):
        available_digest = digest
    elif local_digest and local_digest != digest:
        versions = record_index.store.find_records(DatasetVersion, dataset.name).values()
        if run.match and any(get_training_digest(run, other) == local_digest for other in versions):
            return
        table_digest, available_digest = digest, local_digest
    else:
        return
    if not find_source_paths(dataset):
        results_directory = paths.get_results_directory(table.scale)
        raise UserError(
            f"The tables in {results_directory} were built from version {table_digest} of the "
            f"dataset {dataset.name!r}, but version {available_digest} is available here, and its "
            f"source is missing. Get the former with `dvc pull`, or put the intended images in "
            f"{dataset.path}. To rebuild the tables from version {available_digest}, delete "
            f"{results_directory}/*{RUNS_SUFFIX}."
        )


def check_run_plan(run: RunPlan, state: StudyState) -> None:
    dataset = run.table.datasets[run.spec.run.data.dataset]
    if run.has_job("train"):
        _check_record_names(run, RunRecord, run.run_id, state)
    if state.is_dataset_outdated(dataset):
        return  # the source determines the version
    if run.awaited_job and run.has_job("data"):
        _check_record_names(run, DatasetVersion, dataset.name, state)
    _check_dataset_version(run, state)
