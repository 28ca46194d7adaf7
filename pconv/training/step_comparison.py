"""Numerical checks that an optimized training step computes what the eager step does."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from pconv.config.run_spec import RunConfig
from pconv.torch_utils.devices import full_precision
from pconv.training.step_inputs import InputSampler
from pconv.training.trainer import GanTrainer, Step

TensorGroups = dict[str, dict[str, Tensor]]  # tensors by group name and tensor name

# Steps are compared at the end of a schedule of this length. Their small learning rates keep
# rounding errors from growing, and differ from the rate of the first step, which is captured.
SCHEDULE_LENGTH = 100
GRAPH_STEP_COUNT = 3
# A correct step can exceed a tolerance by chance, because a GPU's reductions are not deterministic
# and rounding can flip a ReLU or a hinge. An incorrect step exceeds it in every attempt.
ATTEMPT_COUNT = 4
# An error may be a multiple of eager mode's own error, or a fraction of the expected norm.
GRAPH_ERROR_FACTOR, GRAPH_RELATIVE_TOLERANCE = 10, 1e-3
COMPILE_ERROR_FACTOR, COMPILE_RELATIVE_TOLERANCE = 2, 1e-2
# Some gradients are exactly 0, such as that of a bias before batch norm. For the tolerance, every
# tensor counts as at least this fraction of its group's norm.
MIN_NORM_FRACTION = 1e-2
MAX_EAGER_ERROR = 0.5  # above this relative error, the comparison would accept any gradient


def shorten_schedule(run_config: RunConfig) -> RunConfig:
    """Return `run_config` with the schedule that the comparisons expect."""
    length = SCHEDULE_LENGTH
    overrides = {"iterations": length, "decay_iterations": length, "lecam_start": length - 1}
    return run_config.with_settings({f"train.{name}": value for name, value in overrides.items()})


def _find_persistent_mismatch(compare: Callable[[int], str | None]) -> str | None:
    for attempt in range(ATTEMPT_COUNT):
        mismatch = compare(attempt)
        if not mismatch:
            break
    return mismatch


def _compute_state_changes(
    trainer: GanTrainer, sampler: InputSampler, step: Step
) -> dict[str, Tensor]:
    """Return the losses of the schedule's last steps, and the change in each part of the state."""
    initial_state = trainer.copy_state()
    indices = range(SCHEDULE_LENGTH - GRAPH_STEP_COUNT, SCHEDULE_LENGTH)
    changes = {"losses": [step(sampler.sample(index))[:2].cpu() for index in indices]}
    weight_names = {f"generator.{name}" for name in trainer.g_adam.parameter_names}
    weight_names |= {f"discriminator.{name}" for name in trainer.d_adam.parameter_names}
    for name, tensor in trainer.copy_state().items():
        # Counters and running statistics change much more than weights, and would mask them.
        if tensor.is_floating_point() and not name.endswith(".step"):
            group = name.partition(".")[0] + (" weights" if name in weight_names else " state")
            changes.setdefault(group, []).append((tensor - initial_state[name]).flatten())
    trainer.load_state_dict(initial_state)
    return {group: torch.cat(tensors) for group, tensors in changes.items()}


def find_graph_mismatch(
    trainer: GanTrainer, sampler: InputSampler, graphed_step: Step
) -> str | None:
    """Describe how `graphed_step` differs from `trainer.train_step`, if the difference exceeds
    that between repeated calls of `trainer.train_step`."""

    def compare_steps(attempt: int) -> str | None:
        expected, repeated, actual = (
            _compute_state_changes(trainer, sampler, step)
            for step in (trainer.train_step, trainer.train_step, graphed_step)
        )
        for group, tensor in expected.items():
            error = (actual[group] - tensor).norm().item()
            tolerance = max(
                GRAPH_ERROR_FACTOR * (repeated[group] - tensor).norm().item(),
                GRAPH_RELATIVE_TOLERANCE * tensor.norm().item(),
            )
            if not error <= tolerance:  # also true for NaN
                return f"the graph's error in the {group} is {error:.2g}, above {tolerance:.2g}"
        return None

    return _find_persistent_mismatch(compare_steps)


def _compute_step_results(
    trainer: GanTrainer, sampler: InputSampler, step_index: int
) -> TensorGroups:
    """Return one step's losses, gradients and buffer updates.

    The learning rate is 0, because Adam magnifies rounding errors in the weights. Its first
    moment starts at 0, and then contains the gradients.
    """
    inputs = sampler.sample(step_index)
    zero = torch.zeros_like(inputs.g_learning_rate)
    networks = {
        "G": (trainer.generator, trainer.g_adam),
        "D": (trainer.discriminator, trainer.d_adam),
    }
    results: TensorGroups = {}
    with trainer.preserve_state():
        torch._foreach_zero_([*trainer.g_adam.first_moments, *trainer.d_adam.first_moments])
        losses = trainer.train_step(inputs._replace(g_learning_rate=zero, d_learning_rate=zero))
        results["losses"] = dict(zip("DG", losses[:2].cpu(), strict=True))
        for label, (network, adam) in networks.items():
            gradients = zip(adam.parameter_names, adam.first_moments, strict=True)
            buffers = (item for item in network.named_buffers() if item[1].is_floating_point())
            for kind, items in (("gradients", gradients), ("buffers", buffers)):
                results[f"{label} {kind}"] = {
                    name: tensor.to("cpu", copy=True) for name, tensor in items
                }
    return results


def _compare_with_reference(
    reference: dict[str, Tensor], eager: dict[str, Tensor], compiled: dict[str, Tensor]
) -> str | None:
    names = list(reference)
    norms = torch.tensor([reference[name].norm().item() for name in names])
    eager_errors, compiled_errors = (
        torch.tensor([(results[name] - reference[name]).norm().item() for name in names])
        for results in (eager, compiled)
    )
    if not eager_errors.norm() <= MAX_EAGER_ERROR * norms.norm():
        return "eager mode is too far from the float32 reference for a comparison"
    scales = norms.clamp(min=MIN_NORM_FRACTION * norms.norm())
    # A small tensor's eager error can be low by chance, so the group's relative error is a floor.
    group_error = (eager_errors.norm() / norms.norm()).nan_to_num()
    tolerances = COMPILE_ERROR_FACTOR * eager_errors.maximum(group_error * scales)
    tolerances += COMPILE_RELATIVE_TOLERANCE * scales
    for name, error, tolerance in zip(names, compiled_errors, tolerances, strict=True):
        if not error <= tolerance:
            return f"the compiled error of {name} is {error:.2g}, above {tolerance:.2g}"
    return None


def find_compile_mismatch(
    eager: GanTrainer, compiled: GanTrainer, sampler: InputSampler
) -> str | None:
    """Describe a result in which `compiled` is much further than `eager` from a reference step
    in float32 without TF32."""
    reference_config = eager.run_config.with_settings({"train.precision": "fp32"})
    reference = GanTrainer(reference_config, eager.class_count, sampler.device)
    reference.load_state_dict(eager.state_dict())

    def compare_steps(attempt: int) -> str | None:
        compute = partial(
            _compute_step_results, sampler=sampler, step_index=SCHEDULE_LENGTH - 1 - attempt
        )
        with full_precision():
            expected = compute(reference)
        eager_results, compiled_results = compute(eager), compute(compiled)
        for group, tensors in expected.items():
            mismatch = _compare_with_reference(
                tensors, eager_results[group], compiled_results[group]
            )
            if mismatch:
                return f"in the {group}, {mismatch}"
        return None

    return _find_persistent_mismatch(compare_steps)
