"""Counting the tensor operations of a training step. On a GPU, each is a kernel launch."""

from collections.abc import Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pconv.config.run_spec import RunConfig
from pconv.training.step_inputs import make_synthetic_sampler
from pconv.training.trainer import GanTrainer


class _OperationCounter(TorchDispatchMode):
    operation_count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if not func.is_view:  # a view launches no kernel
            self.operation_count += 1
        return func(*args, **(kwargs or {}))


def count_operations(run_step: Callable[[int], object]) -> int:
    """Count the operations of `run_step(1)`. Step 0 is excluded, because it may initialize."""
    run_step(0)
    with _OperationCounter() as counter:
        run_step(1)
    return counter.operation_count


def count_step_operations(run_config: RunConfig, class_count: int = 0) -> int:
    """The count includes sampling the inputs, and does not depend on the batch size."""
    run_config, device = run_config.with_settings({"train.batch": 2}), torch.device("cpu")
    trainer = GanTrainer(run_config, class_count, device)
    sampler = make_synthetic_sampler(
        run_config, class_count, device, trainer.discriminator.sample_masks
    )
    return count_operations(lambda step_index: trainer.train_step(sampler.sample(step_index)))
