"""Selecting a run's recorded training curve.

Snapshots are deleted once they are scored, so a curve cannot be computed again. If the evaluation
settings have changed since then, the recorded curve is shown with the settings that it has.
"""

from dataclasses import dataclass
from typing import Any

from pconv.config.run_spec import RunSpec
from pconv.config.schema import EvaluationConfig
from pconv.records.index import RecordMatch
from pconv.records.schema import Columns

# The keys of `Measurement.settings` that are fields of `EvaluationConfig`.
EVALUATION_KEYS = ("extractor", "size", "resize", "samples")


@dataclass(frozen=True)
class Curve:
    columns: Columns  # metric values, by `iteration`
    evaluation_config: EvaluationConfig  # as recorded; it determines the names of the metrics
    recorded_settings: str = ""  # those that differ from the table's, such as "samples: 2000"


def _describe_differences(recorded: dict[str, Any], requested: dict[str, Any]) -> list[str]:
    """Describe each of the `recorded` measurement settings that differs from `requested`."""
    differences = [
        f"{key}: {recorded.get(key, 'unset')}"
        for key in EVALUATION_KEYS
        if recorded.get(key) != requested.get(key)
    ]
    if recorded.get("against") != requested["against"]:
        differences.append(f"reference: digest {str(recorded.get('against'))[:12]}")
    if recorded.get("versions") != requested["versions"]:
        differences.append("another version of the scoring method")
    return differences


def _describe_interval(iterations: list[int], requested: set[int], final_iteration: int) -> str:
    """Describe the interval of a curve that lacks some of the `requested` iterations."""
    recorded = set(iterations) - {final_iteration}
    if recorded and recorded == set(range(min(recorded), final_iteration, min(recorded))):
        return f"every: {min(recorded)}"
    # A curve with the requested interval has no point where the samples were not finite.
    return "" if recorded <= requested else "every: changed during training"


def select_curve(spec: RunSpec, match: RecordMatch) -> Curve | None:
    """Return the record's curve whose settings are nearest to those of `spec`, or None if `spec`
    requests none or the record has none."""
    measurements = [item for item in match.record.measurements if item.curve]
    if not spec.evaluate.every or not measurements:
        return None
    requested_settings = match.score.settings
    measurement = min(
        measurements, key=lambda item: len(_describe_differences(item.settings, requested_settings))
    )
    differences = _describe_differences(measurement.settings, requested_settings)

    columns, final_iteration = measurement.curve, match.record.run.iteration
    iterations = [int(iteration or 0) for iteration in columns["iteration"]]
    requested = set(range(spec.evaluate.every, final_iteration, spec.evaluate.every))
    if requested <= set(iterations):  # another table may have requested additional iterations
        requested.add(final_iteration)
        indices = [index for index, iteration in enumerate(iterations) if iteration in requested]
        columns = {key: [values[index] for index in indices] for key, values in columns.items()}
    else:
        differences.append(_describe_interval(iterations, requested, final_iteration))

    fields = {key: value for key, value in measurement.settings.items() if key in EVALUATION_KEYS}
    return Curve(columns, EvaluationConfig(**fields), ", ".join(filter(None, differences)))
