"""Convolution calls that suit the hardware: its bfloat16 support and its preferred shapes."""

import platform
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

IMAGE_CHANNELS = 3
CHANNEL_PADDING = 5  # tensor cores read channels in groups of 8


def _detect_cpu_bf16() -> bool:
    if platform.machine() == "x86_64":  # oneDNN also reports support where it would only emulate
        return torch.cpu._is_avx512_bf16_supported()
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


CPU_HAS_BF16 = _detect_cpu_bf16()  # a constant, because `torch.compile` cannot trace the detection


def has_bf16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 arithmetic in hardware."""
    if device.type == "cuda":
        return torch.version.hip is not None or torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    return CPU_HAS_BF16


def uses_gpu_path(x: Tensor) -> bool:
    """Return whether to convolve `x` as on a GPU. Compiled code does, so a CPU can test it."""
    return x.is_cuda or torch.compiler.is_compiling()


def convolve_pointwise(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A 1×1 convolution. On a CPU a matrix product starts faster; on a GPU it would lose TF32."""
    if uses_gpu_path(x) or not x.is_cpu:
        return conv2d(x, weight, bias)
    return F.linear(x.movedim(1, -1), weight.flatten(1), bias).movedim(-1, 1)


def conv2d(x: Tensor, weight: Tensor, bias: Tensor, padding: int = 0) -> Tensor:
    """`F.conv2d`. On the GPU path, the 3 image channels are padded with zeros for tensor cores."""
    output_count, input_count = weight.shape[:2]
    if uses_gpu_path(x) and input_count == IMAGE_CHANNELS:
        x, weight = (F.pad(tensor, (0, 0, 0, 0, 0, CHANNEL_PADDING)) for tensor in (x, weight))
    if uses_gpu_path(x) and output_count == IMAGE_CHANNELS:
        weight = F.pad(weight, (0, 0, 0, 0, 0, 0, 0, CHANNEL_PADDING))
        return F.conv2d(x, weight, padding=padding)[:, :output_count] + bias[:, None, None]
    return F.conv2d(x, weight, bias, padding=padding)


def convolve(
    function: Any, x: Tensor, weight: Tensor, bias: Tensor | None, **options: Any
) -> Tensor:
    """Convolve in the dtype of `x`. Hardware without bfloat16 sums the rounded operands in
    float32 and rounds the result, as other hardware does. torch's own fallback is much slower."""
    operands = [None if tensor is None else tensor.to(x.dtype) for tensor in (x, weight, bias)]
    if x.dtype == torch.bfloat16 and not has_bf16(x.device):
        operands = [None if tensor is None else tensor.float() for tensor in operands]
        return function(*operands, **options).bfloat16()
    return function(*operands, **options)
