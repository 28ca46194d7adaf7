"""Selecting how a training step runs: compiled, as a CUDA graph, or eagerly."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from pconv.config.run_spec import RunConfig
from pconv.config.schema import Execution
from pconv.training import cuda_graph, validation
from pconv.training.compilation import compile_networks
from pconv.training.step_inputs import StepInputs
from pconv.training.trainer import GanTrainer, Step

MODES = ("compiled", "graph", "eager")  # each mode falls back to the next


@dataclass
class ModeSelection:
    modes: list[str]  # those that passed validation, in order of preference
    rejections: dict[str, str]  # the reason, for each mode that would otherwise be preferred


def list_modes_to_validate(execution: Execution, device: torch.device) -> list[str]:
    """Return the modes other than eager that the setting `execution` allows on `device`."""
    if cuda_graph.supports_graphs(device):
        return list(MODES[0 if execution == "auto" else MODES.index(execution) : -1])
    return ["compiled"] if execution == "compiled" else []


def rank_modes(execution: Execution, result: validation.ValidationResult) -> ModeSelection:
    """Order the valid modes by speed if `execution` is "auto", and as in `MODES` otherwise."""
    seconds, rejections = result.step_seconds, dict(result.failures)
    modes = [mode for mode in MODES if mode in seconds] or ["eager"]
    if execution == "auto" and seconds:
        fastest = min(modes, key=seconds.__getitem__)
        for mode in modes[: modes.index(fastest)]:
            rejections[mode] = (
                f"a step takes {seconds[mode] * 1e3:.1f} ms, "
                f"against {seconds[fastest] * 1e3:.1f} ms in {fastest} mode"
            )
        modes = modes[modes.index(fastest) :]
    return ModeSelection(modes, rejections)


def select_modes(
    execution: Execution, run_config: RunConfig, class_count: int, device: torch.device
) -> ModeSelection:
    """Call this before the process uses the GPU, since a GPU may admit only one process."""
    if modes := list_modes_to_validate(execution, device):
        result = validation.get_cached_validation(run_config, class_count, device, modes)
        return rank_modes(execution, result)
    return ModeSelection(["eager"], {"graph": "it needs CUDA"} if execution == "graph" else {})


def format_selection(mode: str, rejections: dict[str, str]) -> str:
    reasons = (f"not {rejected}, because {reason}" for rejected, reason in rejections.items())
    return "; ".join([mode, *reasons])


def build_step(mode: str, trainer: GanTrainer, example_inputs: StepInputs) -> Step:
    """Return the training step of `mode`. `trainer`'s state is unchanged, even after an error."""
    if mode == "eager":
        return trainer.train_step
    if mode == "compiled":
        trainer = compile_networks(trainer, example_inputs)
    if cuda_graph.supports_graphs(example_inputs.noise.device):
        return cuda_graph.GraphedStep(trainer, example_inputs)
    # A user's network may later take a new branch, where recompiling could fail the run.
    return torch.compiler.set_stance("eager_on_recompile")(trainer.train_step)


@contextmanager
def _raise_after_timeout(seconds: float) -> Iterator[None]:
    def raise_timeout(*_: object) -> None:
        raise TimeoutError(f"timed out after {seconds:g} s")

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    # The signal repeats, because Python ignores an exception that is raised in a finalizer.
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


def build_preferred_step(
    selection: ModeSelection, trainer: GanTrainer, example_inputs: StepInputs
) -> tuple[str, Step]:
    """Return the first mode that can be built in this process, and its step. A mode that passed
    validation can still fail here, for example on a node with a read-only cache."""
    rejections = dict(selection.rejections)
    for mode in selection.modes:
        try:
            with _raise_after_timeout(validation.TIMEOUT_SECONDS):
                step = build_step(mode, trainer, example_inputs)
            break
        except Exception as error:
            rejections[mode] = validation.format_error(error)
    if rejections:
        print(f"Execution mode: {format_selection(mode, rejections)}.", file=sys.stderr)
    return mode, step
