"""A run's TensorBoard event files, in the subdirectory events/ of its run directory.

Each writer has its own file, so a record that a kill has truncated is never followed by another.
"""

import csv
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

lazy from tensorboard.compat.proto.event_pb2 import Event, SessionLog
lazy from tensorboard.compat.proto.summary_pb2 import Summary
lazy from tensorboard.summary.writer.record_writer import RecordWriter

from pconv.config.metrics import SCORE_KEYS
from pconv.config.run_spec import RunSpec
from pconv.pipeline.artifacts import RunArtifacts

FILE_PREFIX = "events.out.tfevents."
# The tag of each training statistic. TensorBoard groups charts by the text before the slash, and
# expands only the first two groups in alphabetical order.
STATISTIC_TAGS = {
    "d_loss": "loss/D",
    "g_loss": "loss/G",
    "penalty": "loss/penalty",
    "real_score": "output/real_score",
    "fake_score": "output/fake_score",
    "real_sign": "output/real_sign",
    "learning_rate": "training/learning_rate",
    "d_learning_rate": "training/d_learning_rate",
    "augment_probability": "training/augment_probability",
    "images_per_second": "training/images_per_second",
}


def get_events_directory(run_directory: Path) -> Path:
    return run_directory / "events"


def _format_score_tag(key: str, spec: RunSpec) -> str:
    """Return a tag such as "evaluation/FID (samples: 2000)". Scores share a chart only if their
    settings are equal."""
    if spec.heldout and key not in SCORE_KEYS:
        return f"overfitting/{key} ({spec.heldout.part})"
    fields = spec.evaluate.get_non_default_fields("every", "weights")
    settings = ", ".join(f"{name}: {value}" for name, value in fields.items())
    name = spec.evaluate.get_metric_name(key) + (f" ({settings})" if settings else "")
    return f"evaluation/{name.replace('/', ' ')}"


class EventWriter:
    """Writes synchronously, unlike `SummaryWriter`, so an event is never lost while a later
    checkpoint survives. TensorBoard reads a directory's files in the order of their names."""

    def __init__(self, run_directory: Path) -> None:
        self._path = get_events_directory(run_directory) / f"{FILE_PREFIX}{time.time_ns()}"

    def _write_event(self, **fields: object) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            writer = RecordWriter(file)
            if not file.tell():
                header = Event(wall_time=time.time(), file_version="brain.Event:2")
                writer.write(header.SerializeToString())
            writer.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def _write_scalars(self, iteration: int, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._write_event(step=iteration, summary=Summary(value=values))

    def write_restart(self, first_iteration: int) -> None:
        """Make TensorBoard discard the earlier events of `first_iteration` and later ones."""
        self._write_event(step=first_iteration, session_log=SessionLog(status=SessionLog.START))

    def write_statistics(self, iteration: int, statistics: Mapping[str, float]) -> None:
        scalars = {STATISTIC_TAGS.get(name, name): value for name, value in statistics.items()}
        self._write_scalars(iteration, scalars)

    def write_scores(self, iteration: int, scores: Mapping[str, float], spec: RunSpec) -> None:
        scalars = {_format_score_tag(key, spec): value for key, value in scores.items()}
        self._write_scalars(iteration, scalars)

    def write_grid(self, iteration: int, png: bytes) -> None:
        value = Summary.Value(tag="samples", image=Summary.Image(encoded_image_string=png))
        self._write_event(step=iteration, summary=Summary(value=[value]))


def convert_log(artifacts: RunArtifacts) -> None:
    """Write the rows of log.csv as events if the run has no event file, as after a training by
    version 0.5. The events end at a corrupt row."""
    if any(get_events_directory(artifacts.run_directory).glob(f"{FILE_PREFIX}*")):
        return
    writer = EventWriter(artifacts.run_directory)
    with suppress(csv.Error, KeyError, TypeError, ValueError):
        if rows := artifacts.read_log_rows():
            writer.write_restart(1)
        for row in rows:
            statistics = {name: float(row[name]) for name in row if name in STATISTIC_TAGS}
            writer.write_statistics(int(row["iteration"]), statistics)
