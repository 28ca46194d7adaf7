"""The `record` job, which is the only writer of records, dataset versions and image grids."""

import math
from collections.abc import Iterable

from pconv.config.datasets import DatasetConfig
from pconv.config.run_spec import RunSpec
from pconv.config.schema import DeviceConfig
from pconv.data.subset import Subset
from pconv.data.subset_lookup import find_subset
from pconv.errors import UserError
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.job_specs import RunJobSpec
from pconv.pipeline.stages import STAGES, load_trained_network
from pconv.records.dataset_versions import get_local_version
from pconv.records.index import RecordMatch, get_grid_name, get_real_grid_name, select_record
from pconv.records.run_info import RunInfo
from pconv.records.schema import (
    Columns,
    DatasetVersion,
    Measurement,
    RunRecord,
    get_memorization_settings,
    get_score_settings,
)
from pconv.records.store import RecordStore
from pconv.utils.files import is_valid_json_file, read_json
lazy from pconv.evaluation import image_grid, sampling

MAX_LOG_ROWS = 60
PNG_TRAILER = b"IEND\xaeB`\x82"


def _replace_non_finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def downsample_log(rows: list[dict[str, str]]) -> Columns:
    """Reduce a log to at most `MAX_LOG_ROWS` rows by averaging the losses of consecutive rows."""
    group_size = max(1, math.ceil(len(rows) / MAX_LOG_ROWS))
    groups = [rows[start : start + group_size] for start in range(0, len(rows), group_size)]
    log: Columns = {"iteration": [int(group[-1]["iteration"]) for group in groups]}
    for column in ("d_loss", "g_loss"):
        means = (sum(float(row[column]) for row in group) / len(group) for group in groups)
        log[column] = [_replace_non_finite(float(f"{mean:.4g}")) for mean in means]
    return log


def _read_measurements(artifacts: RunArtifacts) -> list[Measurement]:
    settings = get_score_settings(artifacts.spec, artifacts.reference_subset.digest)
    score = Measurement(settings=settings, **read_json(artifacts.score_path))
    points = (
        read_json(artifacts.curve_path)["points"]
        if is_valid_json_file(artifacts.curve_path)
        else []
    )
    if points:
        points[-1] |= score.values  # the last point is that of the final weights, if any exist
        score.curve = {
            key: [_replace_non_finite(point.get(key)) for point in points] for key in points[0]
        }
    measurements = [score]
    if artifacts.spec.heldout and STAGES["memorization"].is_done(artifacts):
        settings = get_memorization_settings(artifacts.heldout_subset.digest)
        measurements.append(
            Measurement(settings=settings, **read_json(artifacts.memorization_path))
        )
    return measurements


def write_record(artifacts: RunArtifacts, store: RecordStore) -> None:
    """Write a run's record, including the measurements in earlier records of the same weights."""
    run_info = RunInfo.load(artifacts.run_directory)
    log = downsample_log(artifacts.read_log_rows())
    record = RunRecord(run=run_info, measurements=_read_measurements(artifacts), log=log)
    for earlier_record in store.find_records(RunRecord, run_info.id).values():
        if earlier_record.run != run_info:
            continue
        for earlier_measurement in earlier_record.measurements:
            measurement = record.find_measurement(earlier_measurement.settings)
            if not measurement:
                record.measurements.append(earlier_measurement)
            elif not measurement.curve:
                measurement.curve = earlier_measurement.curve
    record.measurements.sort(key=lambda measurement: measurement.model_dump_json())
    store.add_record(run_info.id, record)


def _get_training_digest(version: DatasetVersion, spec: RunSpec) -> str:
    metadata = version.get_metadata(spec.run.data)
    assert metadata
    return metadata.digest


def _find_training_subset(spec: RunSpec, digest: str) -> Subset | None:
    subset = find_subset(spec.run.data)
    return subset if subset and subset.digest == digest else None


def can_restore_dataset_files(
    store: RecordStore, version: DatasetVersion, spec: RunSpec, dataset: DatasetConfig
) -> bool:
    """Return whether `save_dataset_files` would add a file."""
    stored_versions = store.find_records(DatasetVersion, version.recipe.dataset)
    version_paths = [path for path, stored in stored_versions.items() if stored == version]
    if not any(map(store.is_in_current_scale, version_paths)):
        return True
    digest = _get_training_digest(version, spec)
    grid_path = next(store.find_grids(get_real_grid_name(digest)), None)
    if grid_path:
        return dataset.public and not store.is_in_current_scale(grid_path)
    return _find_training_subset(spec, digest) is not None


def save_dataset_files(
    store: RecordStore, version: DatasetVersion, spec: RunSpec, dataset: DatasetConfig
) -> None:
    """Save the dataset version and, if available, a grid of the run's real training images. The
    grid goes under results/ only if `dataset.public` is true."""
    store.add_record(version.recipe.dataset, version)
    digest = _get_training_digest(version, spec)
    grid_name = get_real_grid_name(digest)
    if grid_path := next(store.find_grids(grid_name), None):
        png = grid_path.read_bytes()
    elif subset := _find_training_subset(spec, digest):
        png = image_grid.render_real_grid(subset)
    else:
        return
    store.add_grid(grid_name, png, is_private=not dataset.public)


def _has_complete_grid(artifacts: RunArtifacts) -> bool:
    return artifacts.grid_path.exists() and artifacts.grid_path.read_bytes().endswith(PNG_TRAILER)


def _find_sample_grid_run(
    store: RecordStore, seed_matches: Iterable[tuple[RunSpec, RecordMatch | None]]
) -> tuple[RunSpec, RunInfo] | None:
    """Return a cell's first run whose sample grid is stored, or is available under work/.

    The search ends at a seed without a record, because that seed's `record` job repeats it.
    """
    for spec, match in seed_matches:
        if not match:
            return None
        if not match.score.values:
            continue  # the run diverged
        run_info, artifacts = match.record.run, RunArtifacts(spec)
        if next(store.find_grids(get_grid_name(run_info)), None):
            return spec, run_info
        is_local_run = artifacts.load_info() == run_info
        if is_local_run and (_has_complete_grid(artifacts) or artifacts.has_weights):
            return spec, run_info
    return None


def can_restore_sample_grid(
    store: RecordStore, seed_matches: Iterable[tuple[RunSpec, RecordMatch | None]]
) -> bool:
    """Return whether a `record` job would add a cell's sample grid to the store's scale."""
    grid_run = _find_sample_grid_run(store, seed_matches)
    if not grid_run:
        return False
    _, run_info = grid_run
    grid_path = next(store.find_grids(get_grid_name(run_info)), None)
    return not grid_path or not store.is_in_current_scale(grid_path)


def _save_sample_grid(store: RecordStore, spec: RunSpec, run_info: RunInfo) -> None:
    """Copy a run's sample grid from any scale or from work/, or else render it from the weights."""
    artifacts, grid_name = RunArtifacts(spec), get_grid_name(run_info)
    if grid_path := next(store.find_grids(grid_name), None):
        png = grid_path.read_bytes()
    elif _has_complete_grid(artifacts):
        png = artifacts.grid_path.read_bytes()
    else:
        cpu_spec = spec.model_copy(update={"machine": DeviceConfig(device="cpu")})
        generator = load_trained_network(RunArtifacts(cpu_spec), "generator")
        png = sampling.render_sample_grid(generator, spec.run.seed)
    store.add_grid(grid_name, png)


def run_record_job(job_spec: RunJobSpec) -> None:
    """Give a scale a run's record, its dataset version, and the image grids of the run's cell.

    The record is written from the run's artifacts, unless some scale already has a matching one.
    """
    spec = job_spec.spec
    versions = job_spec.dataset_versions or list(map(get_local_version, job_spec.datasets))
    if not job_spec.dataset_versions:
        write_record(RunArtifacts(spec), RecordStore(job_spec.scale))
    # Listed after the write, so that of two concurrent jobs at least one sees both records.
    store = RecordStore(job_spec.scale)
    match = select_record(store, spec, job_spec.memorization, versions)
    if not match:
        raise UserError("its images changed during the build. Run the same command again.")
    if not match.score.values:
        print(f"{job_spec.description} diverged at iteration {match.record.run.iteration:,}.")
    store.copy_to_scale(match.path)
    save_dataset_files(store, match.dataset_version, spec, job_spec.datasets[0])
    for version in match.dataset_versions[1:]:  # those of the run's ancestors
        store.add_record(version.recipe.dataset, version)

    cell_specs = map(spec.with_seed, job_spec.cell_seeds)
    seed_matches = (
        (other, select_record(store, other, job_spec.memorization, versions))
        for other in cell_specs
    )
    if grid_run := _find_sample_grid_run(store, seed_matches):
        _save_sample_grid(store, *grid_run)
