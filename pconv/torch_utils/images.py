"""Conversion between stored pixels and the images that the networks compute with."""

from torch import Tensor


def to_unit_range(pixels: Tensor) -> Tensor:
    """uint8 (N, H, W, 3) → float32 (N, 3, H, W) in [−1, 1], channels-last."""
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def to_pixels(images: Tensor) -> Tensor:
    """(N, 3, H, W) → uint8 (N, H, W, 3). The scale is always [−1, 1], not the images' range."""
    return ((images + 1) * 127.5).round_().clamp_(0, 255).byte().permute(0, 2, 3, 1)
