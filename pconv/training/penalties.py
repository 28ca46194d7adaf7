"""Terms that are added to D's loss: the built-in regularizers, and user-defined penalties.

Each is called as `penalty(discriminator, real, fake)`, with the images that D has just scored.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.models import user_code
from pconv.training.augment import flip_images, translate_images

LECAM_DECAY = 0.99
ForwardPass = Callable[..., Tensor]


@dataclass(frozen=True)
class DiscriminatorContext:
    """A penalty's interface to D. A call is a new forward pass, with new masks."""

    network: nn.Module
    discriminate: ForwardPass  # `network`, compiled if the training step is
    labels: Tensor | None  # of the real images; None in an unconditional run
    real_scores: Tensor  # from the pass that gave the adversarial loss
    fake_scores: Tensor
    iteration: Tensor  # counted from 1

    def __call__(self, images: Tensor) -> Tensor:
        # A gradient penalty differentiates the pass twice, which compiled code does not support.
        forward = self.network if images.requires_grad else self.discriminate
        if self.labels is None:
            return forward(images)
        if len(images) % len(self.labels):
            raise UserError(
                f"A conditional discriminator has labels for batches of {len(self.labels)} images, "
                f"so it takes a multiple of that number, not {len(images)}."
            )
        return forward(images, self.labels.repeat(len(images) // len(self.labels)))


PenaltyFunction = Callable[[DiscriminatorContext, Tensor, Tensor], Tensor]


class Penalty(nn.Module):
    """A weighted penalty function. The buffers of a subclass are saved in checkpoints."""

    def __init__(self, weight: float, function: PenaltyFunction) -> None:
        super().__init__()
        self.weight, self.function = weight, function

    def forward(self, discriminator: DiscriminatorContext, real: Tensor, fake: Tensor) -> Tensor:
        # Each penalty gets separate tensors, on which it may call `requires_grad_`.
        return self.weight * self.function(discriminator, real.detach(), fake.detach())


def _compute_gradient_penalty(discriminator: DiscriminatorContext, images: Tensor) -> Tensor:
    """½ E‖∇D(x)‖² (Mescheder et al., 2018)."""
    scores = discriminator(images.requires_grad_())
    (gradient,) = torch.autograd.grad(scores.sum(), images, create_graph=True)
    return gradient.square().sum((1, 2, 3)).mean() / 2


def compute_r1(discriminator: DiscriminatorContext, real: Tensor, fake: Tensor) -> Tensor:
    return _compute_gradient_penalty(discriminator, real)


def compute_r2(discriminator: DiscriminatorContext, real: Tensor, fake: Tensor) -> Tensor:
    return _compute_gradient_penalty(discriminator, fake)


def compute_consistency(discriminator: DiscriminatorContext, real: Tensor, fake: Tensor) -> Tensor:
    """E(D(x) − D(T(x)))² on real images plus the same on generated ones, where T is a random flip
    and translation (Zhao et al., 2021)."""
    uniforms = torch.rand(2 * len(real), 3, device=real.device)
    flipped = flip_images(torch.cat([real, fake]), uniforms[:, :1])
    augmented_real, augmented_fake = translate_images(flipped, uniforms[:, 1:]).chunk(2)
    real_term = (discriminator.real_scores - discriminator(augmented_real)).square().mean()
    fake_term = (discriminator.fake_scores - discriminator(augmented_fake)).square().mean()
    return torch.stack([real_term, fake_term]).sum()


class LeCam(Penalty):
    """Penalizes real scores above the moving average of generated scores, and generated scores
    below that of real scores (Tseng et al., 2021). Before `start_iteration` the penalty is 0, and
    the averages are the means of the current batch."""

    means: Tensor  # the moving averages of the real and of the generated images' scores

    def __init__(self, weight: float, start_iteration: int) -> None:
        super().__init__(weight, self._compute_lecam)
        self.start_iteration = start_iteration
        self.register_buffer("means", torch.zeros(2))

    def _compute_lecam(
        self, discriminator: DiscriminatorContext, real: Tensor, fake: Tensor
    ) -> Tensor:
        scores = torch.stack([discriminator.real_scores, discriminator.fake_scores])
        # A factor of 0 or 1, because a CUDA graph would freeze an `if`.
        is_active = (discriminator.iteration >= self.start_iteration).to(scores.dtype)
        self.means.lerp_(scores.detach().mean(1), 1 - LECAM_DECAY * is_active)
        excess = torch.stack([scores[0] - self.means[1], self.means[0] - scores[1]])
        return is_active * excess.relu().square().mean(1).sum()


def _load_user_penalty(run_config: RunConfig, name: str) -> PenaltyFunction:
    function = user_code.load_user_function(run_config, "train.penalty", name)

    def compute_penalty(discriminator: DiscriminatorContext, real: Tensor, fake: Tensor) -> Tensor:
        with user_code.wrap_user_errors(name):
            return user_code.check_scalar(function(discriminator, real, fake), name)

    return compute_penalty


def build_penalties(run_config: RunConfig) -> nn.ModuleDict:
    """Return the penalties with a nonzero weight. Their names prefix their checkpoint keys."""
    config = run_config.train
    penalties = {
        "r1": Penalty(config.r1, compute_r1),
        "r2": Penalty(config.r2, compute_r2),
        "lecam": LeCam(config.lecam, config.lecam_start),
        "consistency": Penalty(config.consistency, compute_consistency),
    }
    for index, name in enumerate(run_config.list_function_references("train.penalty")):
        penalties[f"user{index}"] = Penalty(1.0, _load_user_penalty(run_config, name))
    return nn.ModuleDict({name: penalty for name, penalty in penalties.items() if penalty.weight})
