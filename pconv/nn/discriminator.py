"""The residual discriminator (the paper's Table 2), whose convolutions are perturbed."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pconv.nn.convolution import Conv
from pconv.nn.perturbation import Perturbation
from pconv.nn.resampling import Direction
from pconv.nn.spectral_norm import SingularVector, normalize_weights

TensorsByLayer = dict[nn.Module, Tensor]


class DownBlock(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        downsamples: bool,
        is_first: bool,
        perturbation: Perturbation,
    ) -> None:
        super().__init__()
        self.is_first, self.downsamples = is_first, downsamples
        hidden_channels = out_channels if is_first else in_channels
        resample: Direction | None = "down" if downsamples else None
        self.conv1 = Conv(in_channels, hidden_channels, 3, None, 2**0.5, perturbation)
        self.conv2 = Conv(hidden_channels, out_channels, 3, resample, 2**0.5, perturbation)
        self.shortcut: Conv | None = None
        if downsamples or in_channels != out_channels:
            self.shortcut = Conv(in_channels, out_channels, 1, resample, 1.0, perturbation)

    def forward(self, x: Tensor, weights: TensorsByLayer, masks: TensorsByLayer) -> Tensor:
        def apply_conv(conv: Conv, x: Tensor) -> Tensor:
            return conv(x, weights[conv], masks.get(conv))

        h = x if self.is_first else x.relu()  # not in place, because the shortcut reads x
        h = apply_conv(self.conv1, h)
        h = apply_conv(self.conv2, h.relu_())
        return h.add_(apply_conv(self.shortcut, x) if self.shortcut else x)


class Head(nn.Module):
    """A spectrally normalized matrix. Each image uses one of its rows."""

    def __init__(self, row_count: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(row_count, width)))
        self.normalise = SingularVector(row_count)


class Discriminator(nn.Module):
    """Images (N, 3, size, size) and labels (N,) → one score per image.

    `blocks` contains each block's width, and whether it downsamples by 2. The blocks compute in
    `dtype`, if given. The dtype of the weights and of the head does not change.
    """

    def __init__(
        self,
        blocks: Sequence[tuple[int, bool]],
        perturbation: Perturbation,
        class_count: int = 0,
        dtype: torch.dtype | None = None,
        head_bias: bool = True,
    ) -> None:
        super().__init__()
        self.perturbation, self.dtype = perturbation, dtype
        self.blocks = nn.ModuleList()
        width = 3
        for index, (block_width, downsamples) in enumerate(blocks):
            self.blocks.append(DownBlock(width, block_width, downsamples, index == 0, perturbation))
            width = block_width
        self.linear = Head(1, width)
        self.bias = nn.Parameter(torch.zeros(1)) if head_bias else None
        self.projection = Head(class_count, width) if class_count else None

        self.normalized_layers = [
            module for module in self.modules() if isinstance(module, Conv | Head)
        ]
        self.masked_convs = [
            module
            for module in self.modules()
            if perturbation.has_mask and isinstance(module, Conv) and module.perturb
        ]

    @property
    def perturbed_layers(self) -> list[str]:
        """The names of the convolutions whose input the perturbation changes."""
        return [
            name
            for name, conv in self.named_modules()
            if isinstance(conv, Conv)
            and conv.perturb
            and self.perturbation.kind != "none"
            and not self.perturbation.selects_no_channel(conv.in_channels)
        ]

    def sample_masks(self, pass_sizes: Sequence[int], rng: torch.Generator) -> Tensor:
        """Return the concatenated `masks` of forward passes with the batch sizes `pass_sizes`."""
        widths = [conv.in_channels for conv in self.masked_convs]
        device = self.linear.weight.device
        masks = self.perturbation.sample_network_masks(pass_sizes, widths, device, rng)
        return masks.to(self.dtype or masks.dtype)

    def forward(
        self, images: Tensor, labels: Tensor | None = None, masks: Tensor | None = None
    ) -> Tensor:
        """`masks` has one row per image, and one column per input channel of each perturbed
        convolution. Without it, each convolution samples a mask from torch's global generator."""
        weights = normalize_weights(self.normalized_layers, update=self.training)
        masks_by_conv: TensorsByLayer = {}
        if masks is not None and self.masked_convs:
            widths = [conv.in_channels for conv in self.masked_convs]
            masks_by_conv.update(zip(self.masked_convs, masks.split(widths, 1), strict=True))

        x = images.to(self.dtype or images.dtype).contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            x = block(x, weights, masks_by_conv)
        features = x.relu_().sum((2, 3), dtype=images.dtype)
        head = weights[self.linear]
        if self.projection is not None:
            assert labels is not None, "a conditional discriminator needs labels"
            head = head + F.embedding(labels, weights[self.projection])
        score = (features * head).sum(1)
        return score if self.bias is None else score + self.bias
