"""The stages from a subset to a score. Each has a Snakemake rule of the same name.

A stage locks its output directory and skips completed work, so it is idempotent. A partially
written artifact counts as missing.
"""

import shutil
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pconv.config.run_spec import RunSpec
from pconv.data.npy_io import read_rows, write_rows
from pconv.data.subset_lookup import SubsetNotFoundError
from pconv.evaluation.backends import NUMPY, Backend, select_backend
from pconv.evaluation.frechet import format_sample_count_warning
from pconv.evaluation.metrics import summarize_features
from pconv.evaluation.reference_statistics import ReferenceStatistics
from pconv.evaluation.self_check import is_cifar10_with_inception, report_inception_score
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.curve_points import CurveBuilder, has_curve_data
from pconv.pipeline.event_files import EventWriter
from pconv.records.run_info import RunInfo
from pconv.utils.files import atomic_write, is_valid_json_file, write_file, write_json
from pconv.utils.locks import lock_directory
from pconv.utils.progress import show_progress, track_progress
lazy from pconv.evaluation import extractors, sampling
lazy from pconv.evaluation.memorization import measure_memorization
lazy from pconv.models.factory import build_discriminator, build_generator
lazy from pconv.models.loading import load_weights_for_inference
lazy from pconv.models.weights import read_weights
lazy from pconv.pipeline.run_monitor import RunMonitor
lazy from pconv.torch_utils.devices import find_device, prepare_device
lazy from pconv.training import training_loop
lazy from pconv.training.fine_tuning import Parent


@dataclass(frozen=True)
class Stage:
    # The second argument contains the specs that request a curve of the run.
    run: Callable[[RunArtifacts, Sequence[RunSpec]], None]
    get_job_name: Callable[
        [RunSpec], str
    ]  # the job's name; specs with the same name share the artifact
    has_artifact: Callable[[RunArtifacts], bool]
    dependencies: tuple[str, ...]  # the rules whose artifacts it reads
    uses_torch: bool = True
    uses_extractor: bool = False

    def list_libraries(self, spec: RunSpec) -> list[str]:
        """Return the slow imports that this stage needs."""
        libraries = ["torch"] if self.uses_torch else []
        if self.uses_extractor and spec.evaluate.extractor.startswith("timm:"):
            libraries.append("timm")
        return libraries

    def is_done(self, artifacts: RunArtifacts) -> bool:
        try:
            return self.has_artifact(artifacts)
        except SubsetNotFoundError:
            return False


def load_trained_network(artifacts: RunArtifacts, network_name: str) -> Any:
    """Load a finished run's `generator` or `discriminator`. It is built from the spec, so code that
    run.json names is never executed."""
    spec, run_directory = artifacts.spec, artifacts.run_directory
    class_count = len(RunInfo.load_finished(run_directory).classes)
    build_network: Any = build_generator if network_name == "generator" else build_discriminator
    network = build_network(spec.run, class_count, prepare_device(spec.machine.device))
    return load_weights_for_inference(network, read_weights(run_directory, network_name))


def _clear_run_directory(run_directory: Path) -> None:
    for subdirectory in filter(Path.is_dir, run_directory.iterdir()):
        shutil.rmtree(subdirectory)
    for path in list(run_directory.glob("*.safetensors")):
        path.unlink()
    for name in ("log.csv", "run.json"):
        (run_directory / name).unlink(missing_ok=True)


def run_train_stage(artifacts: RunArtifacts, curve_specs: Sequence[RunSpec]) -> None:
    spec, run_directory = artifacts.spec, artifacts.run_directory
    with lock_directory(run_directory):
        run_info = artifacts.load_info()
        is_finished = run_info is not None and run_info.status == "finished"
        if is_finished and not artifacts.has_weights and not artifacts.run_directory_override:
            # The new weights may differ from the deleted ones, so all measurements are invalid.
            _clear_run_directory(run_directory)
    device = find_device(spec.machine.device, spec.needs_bf16)
    monitor = RunMonitor(artifacts, curve_specs, lambda other: run_reference_stage(other, []))
    parent_directory = artifacts.parent_directory
    parent = Parent(parent_directory, artifacts.ancestor_digests) if parent_directory else None
    run_info = training_loop.train_run(
        spec.run, artifacts.subset, run_directory, device, monitor, spec.machine.execution, parent
    )
    print(f"The run {run_info.status} at iteration {run_info.iteration:,}: {run_directory}")


def run_reference_stage(artifacts: RunArtifacts, curve_specs: Sequence[RunSpec]) -> None:
    """Compute the statistics of the real images' features, once per subset and extractor."""
    spec, subset = artifacts.spec, artifacts.reference_subset
    with lock_directory(artifacts.reference_path.parent):
        if STAGES["reference"].is_done(artifacts):
            return
        subset.verify_digest()
        extractor = extractors.load_extractor(spec.evaluate, prepare_device(spec.machine.device))
        features = track_progress("Reference", subset.count, extractor(subset.iter_chunks()))
        backend = select_backend(extractor.device)
        if is_cifar10_with_inception(subset, spec.evaluate):
            resize = spec.evaluate.resize
            features = report_inception_score(features, extractor.classifier, resize, backend)
        summary = summarize_features(features, subset.count, backend)
        with atomic_write(artifacts.reference_path) as path:
            ReferenceStatistics(summary, extractor.classifier).save(path)


def _write_score(artifacts: RunArtifacts, features: Iterable[np.ndarray], backend: Backend) -> None:
    statistics = ReferenceStatistics.load(artifacts.reference_path)
    sample_count = artifacts.spec.evaluate.samples
    values = statistics.compute_scores(features, sample_count, backend)
    min_count = min(sample_count, artifacts.reference_subset.count)
    warning = format_sample_count_warning(min_count, len(statistics.summary.mean))
    spec = artifacts.spec
    if spec.evaluate.every:  # the last point of the curve
        event_writer = EventWriter(artifacts.run_directory)
        event_writer.write_scores(spec.run.train.iterations, values, spec)
    write_json(artifacts.score_path, {"values": values, "warning": warning})


def _extract_sample_features(artifacts: RunArtifacts) -> None:
    spec, sample_count = artifacts.spec, artifacts.spec.evaluate.samples
    generator = load_trained_network(artifacts, "generator")
    write_file(artifacts.grid_path, sampling.render_sample_grid(generator, spec.run.seed))
    extractor = extractors.load_extractor(spec.evaluate, next(generator.parameters()).device)
    samples = sampling.generate_samples(generator, sample_count, spec.run.seed)
    features = track_progress("Sampling", sample_count, extractor(samples))
    backend = select_backend(extractor.device)
    if backend is NUMPY:
        with atomic_write(artifacts.features_path) as path:
            write_rows(path, features)
    else:
        _write_score(artifacts, features, backend)


def run_sample_stage(artifacts: RunArtifacts, curve_specs: Sequence[RunSpec]) -> None:
    """Stream generated images into the extractor. At 512 px, storing them would take 24 GB per run.

    On CUDA this also writes the score, because `evaluate` may run on a node without a GPU. On other
    devices it stores the features for `evaluate`.
    """
    diverged_score: dict[str, object] = {"values": {}, "warning": None}
    with lock_directory(artifacts.score_path.parent):
        if STAGES["sample"].is_done(artifacts):
            return
        if artifacts.has_diverged:
            write_json(artifacts.score_path, diverged_score)
            return
        try:
            _extract_sample_features(artifacts)
        except sampling.NonFiniteSamplesError:
            write_json(artifacts.score_path, diverged_score)


def run_evaluate_stage(artifacts: RunArtifacts, curve_specs: Sequence[RunSpec]) -> None:
    """Score the samples' features, and then delete them."""
    with lock_directory(artifacts.score_path.parent):
        if not STAGES["evaluate"].is_done(artifacts):
            _write_score(artifacts, read_rows(artifacts.features_path), NUMPY)
        artifacts.features_path.unlink(missing_ok=True)


def run_memorization_stage(artifacts: RunArtifacts, curve_specs: Sequence[RunSpec]) -> None:
    """Compare the discriminator's outputs on training images and on held-out images."""
    measurement = {}
    with lock_directory(artifacts.memorization_path.parent):
        if not artifacts.has_diverged:
            discriminator = load_trained_network(artifacts, "discriminator")
            subsets = artifacts.subset, artifacts.heldout_subset
            for subset in subsets:
                subset.verify_digest()
            measurement = measure_memorization(discriminator, *subsets, artifacts.spec.run.seed)
        write_json(artifacts.memorization_path, measurement)


def run_curve_stage(artifacts: RunArtifacts, curve_specs: Sequence[RunSpec]) -> None:
    """Write the curve from the points that were scored during training, any remaining snapshots,
    and the final weights. Delete the snapshots once every spec in `curve_specs` has its curve."""
    with lock_directory(artifacts.score_path.parent):
        if not _has_curve(artifacts):
            builder = CurveBuilder(artifacts, EventWriter(artifacts.run_directory))
            snapshots = artifacts.list_snapshots()
            with show_progress("Scoring snapshots", len(snapshots)) as advance_progress:
                for snapshot in snapshots:
                    builder.add_point(snapshot)
                    advance_progress(1)
            builder.write_curve()
    directory_override = artifacts.run_directory_override
    if all(_has_curve(RunArtifacts(other, directory_override)) for other in curve_specs):
        for snapshot in artifacts.list_snapshots():
            snapshot.unlink(missing_ok=True)


def _has_curve(artifacts: RunArtifacts) -> bool:
    """Also true for a run that ended without snapshots, which is not retrained for a curve."""
    if is_valid_json_file(artifacts.curve_path):
        return True
    has_ended = STAGES["train"].is_done(artifacts) or is_valid_json_file(artifacts.score_path)
    return has_ended and not has_curve_data(artifacts)


def _has_score_or_features(artifacts: RunArtifacts) -> bool:
    if is_valid_json_file(artifacts.score_path):
        return True
    try:
        np.load(artifacts.features_path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return False
    return True


def _get_scoring_job_name(spec: RunSpec) -> str:
    return f"{spec.run.id}-{spec.score_id}"


def _get_memorization_job_name(spec: RunSpec) -> str:
    return f"{spec.run.id}-{spec.heldout.part if spec.heldout else None}"


# By rule name. Users' profiles refer to these names.
STAGES: dict[str, Stage] = {
    "train": Stage(
        run=run_train_stage,
        get_job_name=lambda spec: spec.run.id,
        has_artifact=lambda artifacts: artifacts.has_diverged or artifacts.has_weights,
        dependencies=("data",),
    ),
    "reference": Stage(
        run=run_reference_stage,
        get_job_name=lambda spec: spec.reference_id,
        has_artifact=lambda artifacts: zipfile.is_zipfile(artifacts.reference_path),
        dependencies=("data",),
        uses_extractor=True,
    ),
    "sample": Stage(
        run=run_sample_stage,
        get_job_name=_get_scoring_job_name,
        has_artifact=_has_score_or_features,
        dependencies=("train", "reference"),
        uses_extractor=True,
    ),
    "evaluate": Stage(
        run=run_evaluate_stage,
        get_job_name=_get_scoring_job_name,
        has_artifact=lambda artifacts: is_valid_json_file(artifacts.score_path),
        dependencies=("sample", "reference"),
        uses_torch=False,
    ),
    "memorization": Stage(
        run=run_memorization_stage,
        get_job_name=_get_memorization_job_name,
        has_artifact=lambda artifacts: is_valid_json_file(artifacts.memorization_path),
        dependencies=("train",),
    ),
    "curve": Stage(
        run=run_curve_stage,
        get_job_name=_get_scoring_job_name,
        has_artifact=_has_curve,
        dependencies=("train", "reference"),
        uses_extractor=True,
    ),
}
