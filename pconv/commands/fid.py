"""`pconv fid`: score two image sets against each other."""

from pathlib import Path
from typing import Any

from pconv.commands.options import validate_device_name
from pconv.commands.score_output import print_scores
from pconv.config.datasets import SourceOptions
from pconv.config.schema import EvaluationConfig
from pconv.config.validation import validate_config
lazy from pconv.evaluation.image_sets import compare_image_sets


def run_fid(
    real_path: Path,
    fake_path: Path,
    *,
    evaluation_options: dict[str, Any],
    weights_path: str | None,
    source_options: dict[str, str | None],
    device_name: str,
    all_metrics: bool,
    as_json: bool,
) -> None:
    if weights_path:
        evaluation_options = evaluation_options | {"weights": weights_path}
    real_options = validate_config(SourceOptions, source_options, "--")
    config = validate_config(EvaluationConfig, evaluation_options, "--")
    device_name = validate_device_name(device_name)
    result = compare_image_sets(
        real_path, fake_path, config, device_name, all_metrics, real_options
    )
    print_scores(result, as_json)
