"""`pconv evaluate`: score one run without Snakemake, through the same stages as a build."""

import sys
from pathlib import Path
from typing import Any

from pconv.commands.score_output import print_scores
from pconv.config import paths
from pconv.config.run_spec import RunSpec
from pconv.errors import UserError
from pconv.models import user_code
from pconv.pipeline import stages
from pconv.pipeline.artifacts import RunArtifacts
from pconv.records.run_info import RunInfo
from pconv.utils.files import read_json


def evaluate_single_run(spec: RunSpec, run_directory: Path) -> dict[str, Any]:
    """Score the run in `run_directory` with `spec.evaluate`, and return its score.json."""
    run_info = RunInfo.load_finished(run_directory)
    stored_artifacts = RunArtifacts(
        spec.model_copy(update={"run": run_info.settings}), run_directory
    )
    needs_curve = not stages.STAGES["curve"].is_done(stored_artifacts)
    required_keys = ["network.generator"]
    if needs_curve:
        required_keys += ["network.discriminator", "layer.kind"]
    trusted_functions = [spec.run.get_setting(key) for key in spec.run.user_function_keys]
    run_config = user_code.resolve_trusted_functions(
        run_info.settings, required_keys, trusted_functions
    )
    artifacts = RunArtifacts(spec.model_copy(update={"run": run_config}), run_directory)
    if artifacts.subset.digest != run_info.data_digest:
        raise UserError(
            f"Subset digest mismatch: {artifacts.subset.directory} has digest "
            f"{artifacts.subset.digest[:12]}, but the run in {run_directory} was trained on "
            f"{run_info.data_digest[:12]}. Restore the original images, or retrain the run."
        )
    for run_stage in (
        stages.run_reference_stage,
        stages.run_sample_stage,
        stages.run_evaluate_stage,
    ):
        run_stage(artifacts, [artifacts.spec])
    if needs_curve:
        stages.run_curve_stage(artifacts, [artifacts.spec])
        print(f"Its scores during training are in {artifacts.curve_path}.", file=sys.stderr)
    score = read_json(artifacts.score_path)
    if not score["values"]:
        raise UserError(f"The generator in {run_directory} generates images that are not finite.")
    return score


def run_evaluate(spec: RunSpec, run: Path, as_json: bool) -> None:
    score = evaluate_single_run(spec, paths.find_run_directory(run))
    values = {spec.evaluate.get_metric_name(key): value for key, value in score["values"].items()}
    main_metric = spec.evaluate.get_metric_name()
    main_value = values.pop(main_metric)
    print_scores(
        {
            "metric": main_metric,
            "value": main_value,
            "further": values,
            "warning": score["warning"],
        },
        as_json,
    )
