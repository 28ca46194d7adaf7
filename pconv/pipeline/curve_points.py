"""The points of a training curve: one JSON file of scores per scored snapshot.

They are stored beside score.json, so each combination of evaluation settings has its own.
"""

from functools import cached_property
from pathlib import Path

from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.event_files import EventWriter
from pconv.records.run_info import RunInfo
from pconv.utils.files import is_valid_json_file, read_json, write_json
lazy from pconv.evaluation.snapshot_scores import SnapshotScorer
lazy from pconv.models.weights import read_weights

Point = dict[str, float]  # `iteration`, and the scores by metric key


def _get_points_directory(artifacts: RunArtifacts) -> Path:
    return artifacts.score_path.with_name("points")


def _list_point_paths(artifacts: RunArtifacts) -> list[Path]:
    return sorted(_get_points_directory(artifacts).glob("[!.]*.json"))


def read_latest_point(artifacts: RunArtifacts) -> Point | None:
    path = next(filter(is_valid_json_file, reversed(_list_point_paths(artifacts))), None)
    return read_json(path) if path else None


def has_curve_data(artifacts: RunArtifacts) -> bool:
    """Return whether the run has snapshots, or points for the spec's evaluation settings."""
    return bool(artifacts.list_snapshots() or read_latest_point(artifacts))


def discard_later_outputs(artifacts: RunArtifacts, iteration: int) -> None:
    """Delete the snapshots and points after `iteration`, for all evaluation settings. A run that
    resumes there on a GPU does not reach the same weights again."""
    point_paths = artifacts.run_directory.glob("scores/*/points/[!.]*.json")
    for path in [*point_paths, *artifacts.list_snapshots()]:
        if int(path.stem) > iteration:
            path.unlink()


class CurveBuilder:
    """Adds points to the curve of `artifacts.spec`, and writes each as an event too."""

    def __init__(self, artifacts: RunArtifacts, event_writer: EventWriter) -> None:
        self.artifacts, self._event_writer = artifacts, event_writer

    @cached_property
    def _scorer(self) -> "SnapshotScorer":
        artifacts = self.artifacts
        subsets = (artifacts.subset, artifacts.heldout_subset) if artifacts.spec.heldout else None
        class_count = len(RunInfo.load(artifacts.run_directory).classes)
        return SnapshotScorer(artifacts.spec, class_count, artifacts.reference_path, subsets)

    def _make_point(self, iteration: int, scores: dict[str, float]) -> Point:
        self._event_writer.write_scores(iteration, scores, self.artifacts.spec)
        return {"iteration": iteration, **scores}

    def add_point(self, snapshot_path: Path) -> None:
        """Score a snapshot unless it has a point. It gets none if its images are not finite."""
        path = _get_points_directory(self.artifacts) / f"{snapshot_path.stem}.json"
        if not is_valid_json_file(path) and (scores := self._scorer.score_snapshot(snapshot_path)):
            write_json(path, self._make_point(int(snapshot_path.stem), scores))

    def write_curve(self) -> None:
        """Write curve.json. A finished run's last point is for the final weights. It contains only
        D's scores, because score.json has the other metrics of those weights."""
        run_directory = self.artifacts.run_directory
        point_paths = filter(is_valid_json_file, _list_point_paths(self.artifacts))
        points = list(map(read_json, point_paths))
        run_info = RunInfo.load(run_directory)
        if run_info.status == "finished":
            scores = self._scorer.score_discriminator(read_weights(run_directory, "discriminator"))
            points.append(self._make_point(run_info.iteration, scores))
        write_json(self.artifacts.curve_path, {"points": points})
