"""Adversarial losses, computed from D's scores of real and generated images.

To add a loss:

1. Add it to `LOSSES` below or, if it has settings like LSGAN, to `build_loss`.
2. Add its name to `LOSSES` in pconv/config/schema.py. If G's loss reads the real images' scores,
   also add it to `TrainConfig.has_paired_loss`.
3. Add its description to pconv/report/text/deviations.py.

A term that is added to D's loss, such as R1, belongs in penalties.py.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.models import user_code

ScoreFunction = Callable[[Tensor, Tensor], Tensor]  # of the real and the generated images' scores


class Loss(NamedTuple):
    discriminator: ScoreFunction
    # Its real scores are empty unless `TrainConfig.has_paired_loss`.
    generator: ScoreFunction
    # Positive for each real image that D classifies as real.
    real_margin: ScoreFunction = lambda real, fake: real


def _compute_cross_entropy(real: Tensor, fake: Tensor) -> Tensor:
    """−E log σ(D(x)) − E log(1 − σ(D(G(z))))"""
    return softplus(-real).mean() + softplus(fake).mean()


LOSSES = {
    "hinge": Loss(
        discriminator=lambda real, fake: (1 - real).relu().mean() + (1 + fake).relu().mean(),
        generator=lambda real, fake: -fake.mean(),
    ),
    "ce": Loss(_compute_cross_entropy, generator=lambda real, fake: softplus(-fake).mean()),
    "ce_minimax": Loss(_compute_cross_entropy, generator=lambda real, fake: -softplus(fake).mean()),
    # Jolicoeur-Martineau, 2019. It leaves D's offset undetermined, so D(x) > 0 has no meaning.
    "relativistic": Loss(
        discriminator=lambda real, fake: softplus(fake - real).mean(),
        generator=lambda real, fake: softplus(real - fake).mean(),
        real_margin=torch.sub,
    ),
}


def _build_lsgan_loss(real_target: float, fake_target: float, generator_target: float) -> Loss:
    def compute_error(scores: Tensor, target: float) -> Tensor:
        return (scores - target).square().mean()

    return Loss(
        lambda real, fake: (
            (compute_error(real, real_target) + compute_error(fake, fake_target)) / 2
        ),
        lambda real, fake: compute_error(fake, generator_target) / 2,
        lambda real, fake: (real - (real_target + fake_target) / 2) * (real_target - fake_target),
    )


def _is_shift_invariant(function: ScoreFunction, batch_size: int) -> bool:
    """Return whether adding a constant to all scores preserves the value, as it does for the
    relativistic and the Wasserstein loss."""
    real, fake = torch.linspace(1, -1, 2 * batch_size).chunk(2)
    expected = function(real, fake)
    shifted = (function(real + offset, fake + offset) for offset in (-3, 3))
    return all(torch.isclose(value, expected, atol=1e-5) for value in shifted)


def _load_user_loss(run_config: RunConfig) -> Loss:
    name = run_config.train.loss
    function = user_code.load_user_function(run_config, "train.loss")

    def compute_loss(real: Tensor, fake: Tensor, index: int) -> Tensor:
        with user_code.wrap_user_errors(name):
            losses = function(real, fake)
        if not isinstance(losses, tuple | list) or len(losses) != 2:
            raise UserError(f"{name} must return two values: D's loss and G's loss.")
        loss = user_code.check_scalar(losses[index], name)
        user_code.check_differentiable(loss, fake, name)
        return loss

    loss = Loss(partial(compute_loss, index=0), partial(compute_loss, index=1))
    if _is_shift_invariant(loss.discriminator, run_config.train.batch):
        return loss._replace(real_margin=torch.sub)
    return loss


def build_loss(run_config: RunConfig) -> Loss:
    config = run_config.train
    if config.loss == "lsgan":
        return _build_lsgan_loss(*config.lsgan_targets)
    return LOSSES.get(config.loss) or _load_user_loss(run_config)
