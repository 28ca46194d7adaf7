"""The residual generator (the paper's Table 1)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pconv.nn.convolution import Conv
from pconv.nn.resampling import add_upsampled


def check_labels(class_count: int, labels: Tensor | None) -> None:
    if class_count and labels is None:
        raise ValueError(
            "This generator is conditional, so it needs labels: call generator(z, labels), with "
            f"one class index from 0 to {class_count - 1} per row of z."
        )


class ConditionalBatchNorm(nn.BatchNorm2d):
    """Batch norm with a scale and a shift per class, or the usual ones if `class_count` is 0."""

    def __init__(self, width: int, class_count: int = 0) -> None:
        super().__init__(width, eps=2e-5, momentum=0.1, affine=not class_count)
        if class_count:
            self.scale = nn.Embedding.from_pretrained(torch.ones(class_count, width), freeze=False)
            self.shift = nn.Embedding.from_pretrained(torch.zeros(class_count, width), freeze=False)

    def forward(self, input: Tensor, labels: Tensor | None = None) -> Tensor:
        x = super().forward(input)
        if self.affine:
            return x
        scale = self.scale(labels).to(x.dtype)[..., None, None]
        shift = self.shift(labels).to(x.dtype)[..., None, None]
        return (x * scale).add_(shift)


class UpBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, class_count: int) -> None:
        super().__init__()
        self.norm1 = ConditionalBatchNorm(in_channels, class_count)
        self.conv1 = Conv(in_channels, out_channels, 3, "up", gain=2**0.5)
        self.norm2 = ConditionalBatchNorm(out_channels, class_count)
        self.conv2 = Conv(out_channels, out_channels, 3, gain=2**0.5)
        # A 1×1 convolution commutes with upsampling, so it runs at the lower resolution.
        self.shortcut = Conv(in_channels, out_channels, 1)

    def forward(self, x: Tensor, labels: Tensor | None) -> Tensor:
        h = self.conv1(self.norm1(x, labels).relu_())
        h = self.conv2(self.norm2(h, labels).relu_())
        return add_upsampled(h, self.shortcut(x))


class Generator(nn.Module):
    """Noise (N, latent) and labels (N,) → images (N, 3, size, size) in [−1, 1].

    `widths` contains the first feature map's width, then each block's. A block doubles the size.
    The blocks compute in `dtype`, if given. The dtype of the weights does not change.
    """

    def __init__(
        self,
        image_size: int,
        widths: Sequence[int],
        latent_size: int = 128,
        class_count: int = 0,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.size, self.latent, self.classes = image_size, latent_size, class_count  # public API
        self.class_names: list[str] = []  # by label; `load_generator` sets them
        self.dtype = dtype
        self.base_size = image_size >> (len(widths) - 1)
        self.linear = nn.Linear(latent_size, self.base_size**2 * widths[0])
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        self.blocks = nn.ModuleList(
            UpBlock(in_channels, out_channels, class_count)
            for in_channels, out_channels in pairwise(widths)
        )
        self.norm = ConditionalBatchNorm(widths[-1])
        self.conv = Conv(widths[-1], 3, 3)

    def forward(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        check_labels(self.classes, labels)
        x = self.linear(z).to(self.dtype or z.dtype)
        x = x.view(len(z), self.base_size, self.base_size, -1).permute(0, 3, 1, 2)  # channels-last
        for block in self.blocks:
            x = block(x, labels)
        return self.conv(self.norm(x).relu_()).to(z.dtype).tanh()
