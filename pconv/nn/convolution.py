"""The networks' convolution, with resampling folded in to save multiplications."""

from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from pconv.nn.perturbation import Perturb, Perturbation
from pconv.nn.precision import conv2d, convolve, convolve_pointwise
from pconv.nn.resampling import Direction, convolve_and_resample
from pconv.nn.spectral_norm import SingularVector


class Conv(nn.Conv2d):
    """A padded convolution, optionally before 2×2 mean pooling or, if 3×3, after upsampling.

    It computes in its input's dtype. Only the discriminator gives a `perturbation`. It then passes
    the spectrally normalized weight to `forward`, and the mask if it has sampled one.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Literal[1, 3],
        resample: Direction | None = None,
        gain: float = 1.0,
        perturbation: Perturbation | None = None,
    ) -> None:
        self.gain = gain  # the base class calls `reset_parameters`, which reads it
        super().__init__(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
        self.resample = resample
        self.normalise = SingularVector(out_channels) if perturbation else None
        self.perturb: Perturb | None = None
        if perturbation and perturbation.applies_to(in_channels, self.kernel_size):
            self.perturb = Perturb(perturbation)

    def reset_parameters(self) -> None:
        assert self.bias is not None
        nn.init.xavier_uniform_(self.weight, self.gain)
        nn.init.zeros_(self.bias)

    def forward(
        self, input: Tensor, weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        if weight is None:
            weight = self.weight
        x = input
        is_pointwise = self.kernel_size == (1, 1)
        if is_pointwise and self.resample == "down":
            # A 1×1 kernel and a mask commute with pooling, so both run at the lower resolution.
            x = F.avg_pool2d(x, 2)
        if self.perturb:
            x = self.perturb(x, mask)
        if is_pointwise:
            return convolve(convolve_pointwise, x, weight, self.bias)
        if self.resample:
            return convolve_and_resample(x, weight, self.bias, self.resample)
        return convolve(conv2d, x, weight, self.bias, padding=1)
