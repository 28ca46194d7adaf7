"""The inputs of a training step: every value that changes between iterations, as a tensor."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pconv.config.run_spec import RunConfig
from pconv.config.schema import TrainConfig
from pconv.torch_utils.rng import make_generator, seed_global_generator
from pconv.training.augment import count_uniforms_per_image, flip_images
from pconv.training.data_loader import BatchLoader
from pconv.training.optimizer import get_learning_rate

MaskSampler = Callable[[Sequence[int], torch.Generator], Tensor]


class StepInputs(NamedTuple):
    """The inputs of an iteration, or of one of its updates.

    `labels`, `masks` and `augmentation` have a row for each image that D scores. In an update
    the real images come first, then the generated ones. G's update has real images only if
    `TrainConfig.has_paired_loss`.
    """

    real: Tensor  # (image count, 3, size, size) in [−1, 1]
    noise: Tensor  # (generated image count, latent)
    labels: Tensor
    masks: Tensor  # see Discriminator.forward
    augmentation: Tensor  # the `uniforms` of pconv.training.augment
    g_learning_rate: Tensor
    d_learning_rate: Tensor
    iteration: Tensor  # counted from 1

    def split_updates(self, config: TrainConfig) -> list["StepInputs"]:
        """Return views of the inputs of each D update, followed by those of the G update."""

        def split_rows(tensor: Tensor, d_row_count: int) -> Sequence[Tensor]:
            g_row_count = len(tensor) - d_row_count * config.d_steps
            return tensor.split([d_row_count] * config.d_steps + [g_row_count])

        updates = zip(
            split_rows(self.real, config.batch),
            split_rows(self.noise, config.batch),
            split_rows(self.labels, 2 * config.batch),
            split_rows(self.masks, 2 * config.batch),
            split_rows(self.augmentation, 2 * config.batch),
            strict=True,
        )
        scalars = self.g_learning_rate, self.d_learning_rate, self.iteration
        return [StepInputs(*tensors, *scalars) for tensors in updates]


class InputSampler:
    """Samples the inputs of any iteration. Noise, masks and augmentation have separate random
    streams, so that runs with the same seed get the same noise regardless of their layer."""

    def __init__(
        self,
        run_config: RunConfig,
        class_count: int,
        loader: BatchLoader,
        mask_sampler: MaskSampler,
    ) -> None:
        self.run_config, self.class_count = run_config, class_count
        self.loader, self.mask_sampler = loader, mask_sampler
        self.device = loader.device
        config = run_config.train
        g_batch_size = config.batch * config.g_batch_factor
        # The number of generated and of real images in each update.
        self.fake_counts = [config.batch] * config.d_steps + [g_batch_size]
        self.real_counts = [*self.fake_counts[:-1], g_batch_size if config.has_paired_loss else 0]
        self.pass_sizes: list[int] = []  # the batch size of each of D's forward passes
        for counts in zip(self.real_counts, self.fake_counts, strict=True):
            self.pass_sizes += [sum(counts)] if run_config.joint_pass else filter(None, counts)

    def sample(self, step_index: int) -> StepInputs:
        """Return the inputs of iteration `step_index + 1`. This also seeds torch's global
        generator, which penalties and user functions sample from."""
        config, seed, device = self.run_config.train, self.run_config.input_seed, self.device
        seed_global_generator(seed, "iteration", step_index, device)
        real, real_labels = self.loader.read_batch(step_index, sum(self.real_counts))

        rng = make_generator(seed, "noise", step_index, device)
        noise_shape = sum(self.fake_counts), self.run_config.network.latent
        noise = torch.randn(noise_shape, device=device, generator=rng)
        labels = self._sample_labels(real_labels, rng)

        rng = make_generator(seed, "masks", step_index, device)
        masks = self.mask_sampler(self.pass_sizes, rng)

        rng = make_generator(seed, "augmentation", step_index, device)
        column_count = count_uniforms_per_image(config)
        uniforms = torch.rand(len(labels), column_count, device=device, generator=rng)
        if config.flip:
            real = flip_images(real, torch.rand(len(real), 1, device=device, generator=rng))
        if config.dequantize:
            real = real + torch.empty_like(real).uniform_(0, 1 / 128, generator=rng)

        g_learning_rate = get_learning_rate(config, step_index)
        initial_d_learning_rate = config.d_learning_rate or config.learning_rate
        d_learning_rate = g_learning_rate * initial_d_learning_rate / config.learning_rate
        return StepInputs(
            real=real,
            noise=noise,
            labels=labels,
            masks=masks,
            augmentation=uniforms,
            g_learning_rate=torch.full((), g_learning_rate, device=device),
            d_learning_rate=torch.full((), d_learning_rate, device=device),
            iteration=torch.full((), step_index + 1, device=device),
        )

    def _sample_labels(self, real_labels: Tensor, rng: torch.Generator) -> Tensor:
        if not self.class_count:
            return real_labels.new_zeros(sum(self.pass_sizes))
        config, shape = self.run_config.train, (sum(self.fake_counts),)
        fake_labels = torch.randint(self.class_count, shape, device=self.device, generator=rng)
        if config.has_paired_loss or config.r2 or config.consistency or config.penalty:
            # These compare or mix the n-th real and the n-th generated image, or score generated
            # images with the real labels, so the two must have the same class.
            fake_labels[: len(real_labels)] = real_labels
        updates = zip(
            real_labels.split_with_sizes(self.real_counts),
            fake_labels.split_with_sizes(self.fake_counts),
            strict=True,
        )
        return torch.cat([labels for update in updates for labels in update])


def make_synthetic_sampler(
    run_config: RunConfig, class_count: int, device: torch.device, mask_sampler: MaskSampler
) -> InputSampler:
    """Return a sampler of random pixels, for checks and timings that need no dataset."""
    image_count = 2 * run_config.train.d_steps * run_config.train.batch
    shape = (image_count, run_config.data.size, run_config.data.size, 3)
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    labels = np.arange(image_count) % max(1, class_count)
    loader = BatchLoader(images, labels, run_config.seed, device)
    return InputSampler(run_config, class_count, loader, mask_sampler)
