"""`pconv verify --retrain`: check a run's record by training and scoring the run again."""

import math
import shutil

import torch

from pconv.analysis.results import CellResult, RunResult
from pconv.analysis.statistics import compute_prediction_interval
from pconv.commands.evaluate import evaluate_single_run
from pconv.commands.train import train_single_run
from pconv.config import paths
from pconv.records.run_info import RunInfo
from pconv.torch_utils.devices import find_device

SCORE_TOLERANCE = 1e-6  # relative; NumPy's rounding depends on its version and thread count

Scores = dict[str, float]  # by metric key; empty if the run diverged


def _retrain(run: RunResult) -> tuple[RunInfo, Scores]:
    """Train and score `run` in a separate directory, with its recorded thread count."""
    evaluation_config = run.spec.evaluate.model_copy(update={"every": None})
    spec = run.spec.model_copy(update={"evaluate": evaluation_config})
    run_directory = paths.WORK / "verify" / run.run_info.id
    torch.set_num_threads(run.run_info.starts[-1].threads)
    artifacts = train_single_run(spec, run_directory, expected_digest=run.run_info.data_digest)
    run_info = RunInfo.load(run_directory)
    scores = {} if artifacts.has_diverged else evaluate_single_run(spec, run_directory)["values"]
    shutil.rmtree(run_directory)
    return run_info, scores


def _print_scores(run: RunResult, new_scores: Scores) -> None:
    print(f"{'':24}{'recorded':>14}{'retrained':>14}")
    for key in new_scores or ["fd"]:
        recorded, new = (
            f"{scores[key]:.6g}" if key in scores else "diverged"
            for scores in (run.values, new_scores)
        )
        print(f"{run.spec.evaluate.get_metric_name(key):24}{recorded:>14}{new:>14}")


def _are_scores_equal(run: RunResult, new_scores: Scores) -> bool:
    if not new_scores:
        return run.diverged
    return all(
        math.isclose(run.get_value(key), value, rel_tol=SCORE_TOLERANCE, abs_tol=1e-9)
        for key, value in new_scores.items()
    )


def _list_environments(run_info: RunInfo) -> list[str]:
    """Describe everything that determines rounding, once for each distinct training attempt."""
    return sorted(
        {
            f"{attempt.device} ({attempt.execution}, threads: {attempt.threads}), "
            f"pconv {attempt.version}, torch {attempt.libraries.get('torch')}"
            for attempt in run_info.starts
        }
    )


def _is_within_seed_spread(cell_result: CellResult, new_scores: Scores) -> bool:
    """Return whether the new Fréchet distance is plausible for the cell's seeds, and print why."""
    distances = [value for value in cell_result.get_finite_values("fd") if value > 0]
    if len(distances) < 2:
        print("The record is not confirmed: that needs the scores of at least 2 seeds of its cell.")
        return False
    low, high = map(math.exp, compute_prediction_interval(list(map(math.log, distances))))
    is_inside = low <= new_scores.get("fd", math.nan) <= high
    print(
        f"The new {cell_result.spec.evaluate.get_metric_name()} is "
        f"{'inside' if is_inside else 'outside'} the 95% prediction interval of the cell's "
        f"{len(distances)} seeds, {low:.4g} to {high:.4g}."
    )
    return is_inside


def compare_with_record(
    run: RunResult, cell_result: CellResult, new_info: RunInfo, new_scores: Scores, *, is_cpu: bool
) -> bool:
    """Print whether a retraining confirms the record of `run`, and return it.

    Training on a CPU is deterministic, so in the recorded environment the result must be equal.
    """
    _print_scores(run, new_scores)
    are_scores_equal = _are_scores_equal(run, new_scores)
    if are_scores_equal and new_info.weights_sha256 == run.run_info.weights_sha256:
        print("The weights are equal, bit for bit.")
        return True
    difference = "weights" if are_scores_equal else "scores"
    recorded, current = _list_environments(run.run_info), _list_environments(new_info)
    if is_cpu and recorded == current:
        print(
            f"The {difference} differ, although both trainings ran on {current[0]}. The record is "
            "wrong, or the code is not deterministic or has changed."
        )
        return False
    print(
        f"The {difference} differ, and only the same CPU model and releases give equal ones.\n"
        f"Recorded on: {'; '.join(recorded)}\nRetrained on: {'; '.join(current)}"
    )
    return are_scores_equal or _is_within_seed_spread(cell_result, new_scores)


def check_by_retraining(run: RunResult, cell_result: CellResult) -> bool:
    """Retrain `run`, a seed of `cell_result`, and return whether that confirms its record."""
    new_info, new_scores = _retrain(run)
    is_cpu = find_device(run.spec.machine.device).type == "cpu"
    return compare_with_record(run, cell_result, new_info, new_scores, is_cpu=is_cpu)
