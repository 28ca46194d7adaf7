"""A whole training step on the CPU, which attributes any failure to a user function."""

from itertools import chain

import torch

from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.models.custom_networks import CustomDiscriminator, CustomGenerator
from pconv.models.user_code import wrap_user_errors
from pconv.training.step_inputs import make_synthetic_sampler
from pconv.training.trainer import GanTrainer

MAX_BATCH_SIZE = 8  # of the built-in networks


def check_user_code(run_config: RunConfig, class_count: int) -> None:
    """Build the networks, and run a step with one discriminator update. Raise `UserError`."""
    run_config = run_config.with_settings({"train.d_steps": 1, "train.precision": "fp32"})
    run_config, cpu = run_config.with_max_batch(MAX_BATCH_SIZE), torch.device("cpu")
    trainer = GanTrainer(run_config, class_count, cpu)
    mask_sampler = trainer.discriminator.sample_masks
    inputs = make_synthetic_sampler(run_config, class_count, cpu, mask_sampler).sample(0)
    try:
        trainer.train_step(inputs)
    except UserError:
        raise
    except Exception as error:  # in a backward pass, whose traceback contains no user code
        _check_backward_passes(trainer)
        references = map(run_config.list_function_references, run_config.user_function_keys)
        names = " and ".join(chain.from_iterable(references))
        raise UserError(
            f"A training step with {names} failed: {type(error).__name__}: {error}"
        ) from error


def _check_backward_passes(trainer: GanTrainer) -> None:
    """Raise an error that names a custom network whose backward pass fails in isolation."""
    for network in (trainer.discriminator, trainer.generator):
        if isinstance(network, CustomGenerator | CustomDiscriminator):
            parameters = [value for value in network.parameters() if value.requires_grad]
            with wrap_user_errors(network.function_name):
                network.run_probe().sum().backward(inputs=parameters)
