"""The paper's method: scale a convolution's input channels at random."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.fx
from torch import Tensor, nn

Kind = str | Callable[[Tensor, float], Tensor]  # a name, or a function of the input and the ratio
CHOICES = {
    "kind": ("none", "pconv", "sdrop", "sdrop_random", "sdrop_gaussian"),
    "per": ("sample", "batch"),
    "factor": ("shared", "channel"),
    "gaussian": ("variance", "std"),
}


@dataclass(frozen=True)
class Perturbation:
    """How channels are scaled, and in which convolutions. See docs/method.md."""

    kind: Kind = "pconv"
    ratio: float = 0.1  # the paper's λ_R: the fraction of channels that are scaled
    per: str = "sample"  # one mask per image, or one per batch
    factor: str = "shared"  # one factor for a mask's selected channels, or one per channel
    factor_range: tuple[float, float] = (0.0, 1.0)  # of the uniform factor of "pconv"
    rescale: bool = False  # divide a mask by its expected value
    ratio_spread: float = 0.1  # "sdrop_random" samples its ratio from ratio ± ratio_spread
    gaussian: str = "variance"  # what ratio × (1 − ratio) is for "sdrop_gaussian"
    shortcuts: bool = False  # also perturb 1×1 convolutions
    image: bool = False  # also perturb convolutions whose input is the image

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value not in choices and not (name == "kind" and callable(value)):
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        if not 0 <= self.ratio < 1:
            raise ValueError(f"ratio must be in [0, 1), not {self.ratio}")
        if not 0 <= self.factor_range[0] <= self.factor_range[1]:
            raise ValueError(
                f"factor_range must be (low, high) with 0 <= low <= high, not {self.factor_range}"
            )

    @property
    def has_mask(self) -> bool:
        """False for "none", and for a user function, which samples its random values itself."""
        return self.kind != "none" and not callable(self.kind)

    def applies_to(self, channel_count: int, kernel_size: Sequence[int]) -> bool:
        """Return whether to perturb a convolution with `channel_count` input channels."""
        reads_image, is_shortcut = channel_count <= 3, tuple(kernel_size) == (1, 1)
        return (self.image or not reads_image) and (self.shortcuts or not is_shortcut)

    def selects_no_channel(self, channel_count: int) -> bool:
        """Return whether the ratio is positive, but rounds to 0 of `channel_count` channels."""
        if self.kind not in ("pconv", "sdrop", "sdrop_random"):
            return False
        max_ratio = self.ratio
        if self.kind == "sdrop_random":
            max_ratio += self.ratio_spread
        return max_ratio > 0 and round(max_ratio * channel_count) == 0

    def sample_masks(
        self,
        mask_count: int,
        channel_count: int,
        device: torch.device,
        rng: torch.Generator | None = None,
    ) -> Tensor:
        """Return (mask_count, channel_count) factors. `rng` defaults to the global generator."""
        options: dict[str, Any] = {"device": device}
        if rng:
            options["generator"] = rng

        def sample_uniform(column_count: int, low: float = 0.0, high: float = 1.0) -> Tensor:
            values = torch.rand(mask_count, column_count, **options)
            return values if (low, high) == (0, 1) else values * (high - low) + low

        if self.kind == "sdrop_gaussian":
            spread = self.ratio * (1 - self.ratio)
            std = spread**0.5 if self.gaussian == "variance" else spread
            return 1 + std * torch.randn(mask_count, channel_count, **options)

        selected_count: Tensor | int = round(self.ratio * channel_count)
        if self.kind == "sdrop_random":
            ratios = sample_uniform(
                1, self.ratio - self.ratio_spread, self.ratio + self.ratio_spread
            )
            selected_count = (ratios.clamp(0, 1) * channel_count).round()
        # The lowest entries of a random permutation are a uniformly random subset.
        is_selected = sample_uniform(channel_count).argsort() < selected_count

        is_pconv = self.kind == "pconv"
        low, high = self.factor_range if is_pconv else (0.0, 0.0)
        factor_count = channel_count if is_pconv and self.factor == "channel" else 1
        masks = torch.where(is_selected, sample_uniform(factor_count, low, high), 1.0)
        if self.rescale:
            expected = 1 - selected_count / channel_count * (1 - (low + high) / 2)
            return masks / (expected + 1e-12)  # `expected` is 0 only where the entire mask is 0
        return masks

    def sample_network_masks(
        self,
        pass_sizes: Sequence[int],
        widths: Sequence[int],
        device: torch.device,
        rng: torch.Generator,
    ) -> Tensor:
        """Return the masks of several convolutions and forward passes: one row per image of each
        pass, and one column per input channel of each convolution. Convolutions of equal width
        are sampled together, which takes fewer operations."""
        if not widths:
            return torch.empty(sum(pass_sizes), 0, device=device)
        row_count = sum(pass_sizes) if self.per == "sample" else len(pass_sizes)
        masks_by_width = {}
        for width, conv_count in Counter(widths).items():
            stacked_masks = self.sample_masks(conv_count * row_count, width, device, rng)
            masks_by_width[width] = iter(stacked_masks.chunk(conv_count))
        masks = torch.cat([next(masks_by_width[width]) for width in widths], 1)
        if self.per == "sample":
            return masks
        return torch.cat(
            [mask.expand(size, -1) for mask, size in zip(masks, pass_sizes, strict=True)]
        )


def apply_mask(x: Tensor, mask: Tensor) -> Tensor:
    if x.dim() != 4:  # an unbatched input
        mask = mask[0]
    return x * mask.to(x.dtype)[..., None, None]


def get_static_shape(tensor: Tensor) -> tuple[int, ...]:
    if not torch.jit.is_tracing():
        return tuple(tensor.shape)
    # Under torch.jit.trace a size is a tensor, and `int` warns that it becomes a constant.
    with warnings.catch_warnings(action="ignore"):
        return tuple(map(int, tensor.shape))


def perturb(x: Tensor, settings: tuple[Any, ...]) -> Tensor:
    """Perturb `x` with a new mask. `settings` contains the fields of a `Perturbation`."""
    perturbation = Perturbation(*settings)
    mask_count = x.shape[0] if x.dim() == 4 and perturbation.per == "sample" else 1
    channel_count = int(get_static_shape(x)[-3])
    return apply_mask(x, perturbation.sample_masks(mask_count, channel_count, x.device))


torch.fx.wrap("perturb")  # torch.fx cannot trace its branches, so it treats the call as one node


class Perturb(nn.Module):
    """Applies a perturbation in training mode. It has no parameters and no buffers."""

    def __init__(self, perturbation: Perturbation) -> None:
        super().__init__()
        self.perturbation = perturbation
        self.settings = tuple(vars(perturbation).values())

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        kind = self.perturbation.kind
        if not self.training or kind == "none":
            return x
        if not callable(kind):
            return perturb(x, self.settings) if mask is None else apply_mask(x, mask)
        result = kind(x, self.perturbation.ratio)
        # Under torch.fx, `x` is a proxy, whose shape cannot be compared.
        if isinstance(x, Tensor) and getattr(result, "shape", None) != x.shape:
            raise ValueError(f"{kind} must return a tensor of its input's shape, {x.shape}")
        return result.to(x.dtype)

    def extra_repr(self) -> str:
        return f"{self.perturbation.kind}, ratio={self.perturbation.ratio}"
