"""A 3×3 convolution after 2× nearest-neighbor upsampling, or before 2×2 mean pooling.

Both kinds of resampling contain a 2×2 box filter. Filters commute, so it can be applied to the
activations or to the kernel, and the convolution then runs with stride 2. Both are exact.
"""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from pconv.nn.precision import convolve, uses_gpu_path

Direction = Literal["up", "down"]


class BoxFilter(torch.autograd.Function):
    """A depthwise 2×2 convolution with equal weights, which is faster than pooling on a CPU.

    Its gradient is the same filter with the other padding. With this explicit backward pass, the
    second derivatives that R1 needs do not iterate over the channels.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, padding: int, bias: Tensor | None) -> Tensor:
        ctx.kernel, ctx.padding = kernel, padding
        return convolve(F.conv2d, x, kernel, bias, padding=padding, groups=len(kernel))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        bias_gradient = gradient.sum((0, 2, 3)) if ctx.needs_input_grad[3] else None
        input_gradient = BoxFilter.apply(gradient, ctx.kernel, 1 - ctx.padding, None)
        return input_gradient, None, None, bias_gradient


def transpose_kernel(weight: Tensor) -> Tensor:
    """Convert the weight of a `conv2d` to that of the equivalent `conv_transpose2d`."""
    return weight.flip(2, 3).transpose(0, 1)


def sum_windows(x: Tensor) -> Tensor:
    """Sum each 2×2 window of the last two dimensions. Unlike a convolution, slices fuse."""
    return x[..., :-1, :-1] + x[..., 1:, :-1] + x[..., :-1, 1:] + x[..., 1:, 1:]


def convolve_with_box_filter(
    x: Tensor, weight: Tensor, bias: Tensor | None, direction: Direction
) -> Tensor:
    """Filter the activations: 1/4 of the multiplications, and one more pass over memory."""
    if direction == "down":
        means = BoxFilter.apply(x, x.new_full((x.shape[1], 1, 2, 2), 0.25), 1, None)
        return convolve(F.conv2d, means, weight, bias, stride=2)
    x = convolve(F.conv_transpose2d, x, transpose_kernel(weight), None, stride=2)
    return BoxFilter.apply(x, x.new_ones(x.shape[1], 1, 2, 2), 0, bias)


def convolve_with_4x4_kernel(
    x: Tensor, weight: Tensor, bias: Tensor | None, direction: Direction
) -> Tensor:
    """Filter the kernel: 4/9 of the multiplications, and no additional pass over memory."""
    kernel = sum_windows(F.pad(weight, (1, 1, 1, 1)))
    if direction == "down":
        return convolve(F.conv2d, x, kernel / 4, bias, stride=2, padding=1)
    return convolve(F.conv_transpose2d, x, transpose_kernel(kernel), bias, stride=2, padding=1)


def convolve_and_resample(
    x: Tensor, weight: Tensor, bias: Tensor | None, direction: Direction
) -> Tensor:
    """Use the method that suits the device: a CPU is limited by arithmetic, a GPU by memory."""
    if uses_gpu_path(x):
        return convolve_with_4x4_kernel(x, weight, bias, direction)
    return convolve_with_box_filter(x, weight, bias, direction)


def add_upsampled(x: Tensor, low_resolution: Tensor) -> Tensor:
    """Return `x` plus `low_resolution` upsampled by 2, in channels-last layout.

    The gradient of `F.interpolate` compiles to a scatter, so the GPU path broadcasts instead. The
    gradient of that is a strided sum, which is several times slower on a CPU.
    """
    if not uses_gpu_path(x):
        return x + F.interpolate(low_resolution, scale_factor=2)
    batch_size, channel_count, height, width = low_resolution.shape
    windows = x.movedim(1, -1).reshape(batch_size, height, 2, width, 2, channel_count)
    total = windows + low_resolution.movedim(1, -1)[:, :, None, :, None]
    return total.reshape(batch_size, 2 * height, 2 * width, channel_count).movedim(-1, 1)
