"""The training step: `train.d_steps` updates of the discriminator (D), then one of the
generator (G)."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from pconv.config.run_spec import RunConfig
from pconv.models.factory import build_discriminator, build_generator
from pconv.training.augment import AugmentationPipeline
from pconv.training.ema import ExponentialMovingAverage
from pconv.training.losses import build_loss
from pconv.training.optimizer import Adam
from pconv.training.penalties import DiscriminatorContext, ForwardPass, build_penalties
from pconv.training.step_inputs import StepInputs

Step = Callable[[StepInputs], Tensor]  # `GanTrainer.train_step`, or an optimized equivalent
# The attributes of `GanTrainer` that have state. Their names prefix the checkpoint keys.
STATE_ATTRIBUTES = (
    "generator",
    "discriminator",
    "g_adam",
    "d_adam",
    "g_average",
    "penalties",
    "augmentation",
)
# What every step reports. D's values are means over its updates, and `d_loss` excludes penalties.
METRIC_NAMES = ("d_loss", "g_loss", "real_score", "fake_score", "real_sign")


class GanTrainer:
    def __init__(self, run_config: RunConfig, class_count: int, device: torch.device) -> None:
        self.run_config, self.class_count = run_config, class_count
        self.train_config = run_config.train
        dtype = torch.bfloat16 if self.train_config.precision == "mixed" else None
        self.generator = build_generator(run_config, class_count, device, dtype)
        self.discriminator = build_discriminator(run_config, class_count, device, dtype)
        self.g_adam = Adam(self.generator, self.train_config.betas)
        self.d_adam = Adam(self.discriminator, self.train_config.betas)
        self.g_average = ExponentialMovingAverage(self.generator, self.train_config.ema)
        self.penalties: nn.ModuleDict = build_penalties(run_config).to(device)
        self.augmentation = AugmentationPipeline(run_config).to(device)
        self.loss = build_loss(run_config)
        self.metric_names: tuple[str, ...] = METRIC_NAMES
        if self.penalties:
            self.metric_names += ("penalty",)
        if self.train_config.augment_target:
            self.metric_names += ("augment_probability",)
        # The step calls the networks through these, which `wrap_networks` replaces.
        self.generate: ForwardPass = self.generator
        self.discriminate: ForwardPass = self.discriminator

    def train_step(self, inputs: StepInputs) -> Tensor:
        """Return the values of `metric_names`. This call can be captured as a CUDA graph, so no
        Python value in it may change between iterations."""
        *d_updates, g_update = inputs.split_updates(self.train_config)
        results = [self.update_discriminator(update) for update in d_updates]
        metrics = {name: torch.stack([result[name] for result in results]) for name in results[0]}
        metrics["g_loss"] = self.update_generator(g_update)
        signs = self.loss.real_margin(metrics["real_score"], metrics["fake_score"]).sign()
        metrics["real_sign"] = signs
        if self.train_config.augment_target:
            probability = self.augmentation.adapt_probability(signs, inputs.iteration)
            metrics["augment_probability"] = probability
        return torch.stack([metrics[name].mean() for name in self.metric_names])

    def update_discriminator(self, inputs: StepInputs) -> dict[str, Tensor]:
        with torch.no_grad():
            images = self._make_batch(inputs)
        real_scores, fake_scores = self._score_batch(images, inputs)
        loss = self.loss.discriminator(real_scores, fake_scores)
        metrics = {"d_loss": loss, "real_score": real_scores, "fake_score": fake_scores}
        if self.penalties:
            metrics["penalty"] = self._sum_penalties(images, real_scores, fake_scores, inputs)
            loss = loss + metrics["penalty"]
        self.d_adam.step(loss, inputs.d_learning_rate)
        return {name: value.detach() for name, value in metrics.items()}

    def update_generator(self, inputs: StepInputs) -> Tensor:
        images = self._make_batch(inputs)
        # A compiled D would otherwise compute their gradients. They stay frozen in the backward
        # pass, where activation checkpointing must repeat the same forward pass.
        with self.d_adam.freeze_parameters():
            loss = self.loss.generator(*self._score_batch(images, inputs))
            self.g_adam.step(loss, inputs.g_learning_rate)
        self.g_average.update()
        return loss.detach()

    def _make_batch(self, inputs: StepInputs) -> Tensor:
        """Return the update's real images, if any, and then its generated images, augmented."""
        images = self.generate(inputs.noise, inputs.labels[len(inputs.real) :])
        if len(inputs.real):
            images = torch.cat([inputs.real, images])
        return self.augmentation.forward(images, inputs.augmentation)

    def _score_batch(self, images: Tensor, inputs: StepInputs) -> tuple[Tensor, ...]:
        """Return D's scores of the real and of the generated images, from one pass or from two."""
        if not len(inputs.real):
            scores = self.discriminate(images, inputs.labels, inputs.masks)
            return scores[:0], scores
        if self.run_config.joint_pass:
            return self.discriminate(images, inputs.labels, inputs.masks).chunk(2)
        halves = zip(images.chunk(2), inputs.labels.chunk(2), inputs.masks.chunk(2), strict=True)
        return tuple(self.discriminate(*half) for half in halves)

    def _sum_penalties(
        self, images: Tensor, real_scores: Tensor, fake_scores: Tensor, inputs: StepInputs
    ) -> Tensor:
        labels = inputs.labels[: len(inputs.real)] if self.class_count else None
        context = DiscriminatorContext(
            self.discriminator,
            self.discriminate,
            labels,
            real_scores,
            fake_scores,
            inputs.iteration,
        )
        first, *others = (penalty(context, *images.chunk(2)) for penalty in self.penalties.values())
        return sum(others, start=first)

    def wrap_networks(self, wrap: Callable[[nn.Module], ForwardPass]) -> Self:
        """Return a copy that shares all state with this one, and calls each network through
        `wrap(network)`. The `state_dict` keys, which are the checkpoint format, do not change."""
        wrapped = copy.copy(self)
        wrapped.generate, wrapped.discriminate = wrap(self.generator), wrap(self.discriminator)
        return wrapped

    def state_dict(self) -> dict[str, Tensor]:
        """Return a checkpoint's tensors. They share memory with the trainer's state."""
        return {
            f"{attribute}.{key}": tensor
            for attribute in STATE_ATTRIBUTES
            for key, tensor in getattr(self, attribute).state_dict().items()
        }

    def copy_state(self) -> dict[str, Tensor]:
        return {key: tensor.to("cpu", copy=True) for key, tensor in self.state_dict().items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for key, tensor in self.state_dict().items():
            tensor.copy_(state[key])

    @contextmanager
    def preserve_state(self) -> Iterator[None]:
        """Undo the training steps that the block takes."""
        saved_state = self.copy_state()
        try:
            yield
        finally:
            self.load_state_dict(saved_state)
            self.generator.zero_grad()  # a failed backward pass leaves gradients behind
            self.discriminator.zero_grad()
