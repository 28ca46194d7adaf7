"""Differentiable augmentation (Zhao et al., 2020), optionally with an adaptive probability.

Each function takes images (N, 3, size, size) and `uniforms`, a row of U[0, 1) values per image.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pconv.config.run_spec import RunConfig
from pconv.config.schema import TrainConfig
from pconv.errors import UserError
from pconv.models import user_code

AugmentFunction = Callable[[Tensor, Tensor], Tensor]


def jitter_color(images: Tensor, uniforms: Tensor) -> Tensor:
    """Brightness + U(−0.5, 0.5), then saturation × U(0, 2), then contrast × U(0.5, 1.5)."""
    brightness, saturation, contrast = uniforms[..., None, None, None].unbind(1)
    x = images + (brightness - 0.5)
    x = x.mean(1, keepdim=True).lerp(x, 2 * saturation)
    return x.mean((1, 2, 3), keepdim=True).lerp(x, contrast + 0.5)


def translate_images(images: Tensor, uniforms: Tensor) -> Tensor:
    """Shift by up to an eighth of the size along each axis, filling with zeros."""
    size = images.shape[-1]
    max_shift = (size + 4) // 8
    starts = (uniforms.T[..., None] * (2 * max_shift + 1)).long()
    rows, columns = starts + torch.arange(size, device=images.device)
    indices = (rows[:, :, None] * (size + 2 * max_shift) + columns[:, None, :]).flatten(1)
    padded = F.pad(images, (max_shift,) * 4).permute(0, 2, 3, 1).flatten(1, 2)
    shifted = padded.gather(1, indices[..., None].expand(-1, -1, 3))
    return shifted.unflatten(1, (size, size)).permute(0, 3, 1, 2)


def apply_cutout(images: Tensor, uniforms: Tensor) -> Tensor:
    """Zero a square of half the size. Its center can be any pixel, so the border may clip it."""
    size = images.shape[-1]
    cutout_size = size // 2
    centers = (uniforms.T[..., None] * (size + 1 - cutout_size % 2)).long()
    positions = torch.arange(cutout_size // 2, size + cutout_size // 2, device=images.device)
    offsets = positions - centers
    is_row_outside, is_column_outside = (offsets < 0) | (offsets >= cutout_size)
    return images * (is_row_outside[:, None, :, None] | is_column_outside[:, None, None, :])


def flip_images(images: Tensor, uniforms: Tensor) -> Tensor:
    """Flip each image horizontally with probability 0.5."""
    return torch.where(uniforms[..., None, None] < 0.5, images.flip(3), images)


# Each built-in value of `train.augment`: its function, and its columns of `uniforms`.
AUGMENTATIONS: dict[str, tuple[AugmentFunction, slice]] = {
    "color": (jitter_color, slice(0, 3)),
    "translation": (translate_images, slice(3, 5)),
    "cutout": (apply_cutout, slice(5, 7)),
}
BUILT_IN_COLUMN_COUNT = 7
# The probability changes once per window of real images, by default ADA's four batches of 64. In a
# much smaller window, the controller would hold the median of a noisy mean sign at the target.
WINDOW_IMAGES, MIN_WINDOWS_PER_RAMP = 256, 20


def count_uniforms_per_image(config: TrainConfig) -> int:
    """With an adaptive probability, each augmentation has an additional column at the end, which
    decides whether it applies to the image."""
    if not config.augment:
        return 0
    return BUILT_IN_COLUMN_COUNT + (len(config.augmentations) if config.augment_target else 0)


def _load_user_augmentation(run_config: RunConfig, name: str) -> AugmentFunction:
    function = user_code.load_user_function(run_config, "train.augment", name)

    def augment_images(images: Tensor, uniforms: Tensor) -> Tensor:
        with user_code.wrap_user_errors(name):
            # The function may modify its argument, or call `view` on it.
            result = function(images.clone(memory_format=torch.contiguous_format))
        expected = images.shape, images.dtype
        if not isinstance(result, Tensor) or (result.shape, result.dtype) != expected:
            raise UserError(
                f"{name} must return a tensor with its input's shape and dtype, "
                f"{tuple(images.shape)} and {images.dtype}."
            )
        user_code.check_differentiable(result, images, name)
        return result

    return augment_images


class AugmentationPipeline(nn.Module):
    """Applies `train.augment`. With `train.augment_target`, each augmentation applies to an image
    with a `probability` that ADA's controller adapts (Karras et al., 2020)."""

    probability: Tensor | None
    sign_excess: Tensor  # the sum of (mean sign − target) over the current window's iterations

    def __init__(self, run_config: RunConfig) -> None:
        super().__init__()
        self.config = run_config.train
        self.functions = [
            AUGMENTATIONS.get(name) or (_load_user_augmentation(run_config, name), slice(0))
            for name in self.config.augmentations
        ]
        for name in ("probability", "sign_excess"):
            self.register_buffer(name, torch.zeros(()) if self.config.augment_target else None)

    def forward(self, images: Tensor, uniforms: Tensor) -> Tensor:
        for index, (function, columns) in enumerate(self.functions):
            augmented = function(images, uniforms[:, columns])
            if self.probability is not None:
                is_selected = uniforms[:, BUILT_IN_COLUMN_COUNT + index] < self.probability
                augmented = torch.where(is_selected[:, None, None, None], augmented, images)
            images = augmented
        return images

    def adapt_probability(self, real_signs: Tensor, iteration: Tensor) -> Tensor:
        """At the end of a window, raise the probability if the mean sign was above the target, and
        lower it if it was below. `real_signs` has one element per real image of `iteration`."""
        assert self.probability is not None
        assert self.config.augment_target is not None
        ramp_images, image_count = self.config.augment_ramp_images, real_signs.numel()
        interval = math.ceil(min(WINDOW_IMAGES, ramp_images / MIN_WINDOWS_PER_RAMP) / image_count)
        self.sign_excess += real_signs.mean() - self.config.augment_target
        is_window_end = iteration % interval == 0  # a factor, because a graph would freeze an `if`
        direction = self.sign_excess.sign() * is_window_end
        self.sign_excess *= ~is_window_end
        return self.probability.add_(direction, alpha=interval * image_count / ramp_images).clamp_(
            0, 1
        )
