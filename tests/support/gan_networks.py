"""Small networks in the manner of StyleGAN2, R3GAN and SAGAN, written as a user's code.

Tests copy this file into a study, so it imports only torch.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 16
STDDEV_GROUP_SIZE = 4


class BlockNetwork(nn.Module):
    """Runs `blocks` in order, and checkpoints all but the first unless `use_reentrant` is None."""

    def __init__(self, *blocks):
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.use_reentrant = None

    def forward(self, x):
        for index, block in enumerate(self.blocks):
            if index and self.use_reentrant is not None:
                x = checkpoint(block, x, use_reentrant=self.use_reentrant)
            else:
                x = block(x)
        return x


def make_blur_kernel():
    taps = torch.tensor([1.0, 2.0, 1.0]) / 4
    return torch.outer(taps, taps)


def apply_blur(x, kernel):
    channel_count = x.shape[1]
    weight = kernel.to(x)[None, None].repeat(channel_count, 1, 1, 1)
    return F.conv2d(x, weight, padding=1, groups=channel_count)


class ScaledConv(nn.Module):
    """An equalized learning rate convolution. It blurs its input if it downsamples."""

    def __init__(self, in_channels, out_channels, kernel_size, stride=1):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, kernel_size, kernel_size))
        self.gain, self.stride = (in_channels * kernel_size**2) ** -0.5, stride
        self.padding = kernel_size // 2
        self.register_buffer("blur_kernel", make_blur_kernel())

    def forward(self, x):
        if self.stride > 1:
            x = apply_blur(x, self.blur_kernel)
        return F.conv2d(x, self.weight * self.gain, stride=self.stride, padding=self.padding)


class ScaledBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = ScaledConv(WIDTH, WIDTH, 3), ScaledConv(WIDTH, WIDTH, 3, 2)
        self.skip = ScaledConv(WIDTH, WIDTH, 1, 2)

    def forward(self, x):
        h = F.leaky_relu(self.conv2(F.leaky_relu(self.conv1(x), 0.2)), 0.2)
        return (h + self.skip(x)) * 0.5**0.5


class MinibatchStddev(nn.Module):
    """Appends a channel. The batch size must be a multiple of `STDDEV_GROUP_SIZE`."""

    def forward(self, x):
        groups = x.reshape(STDDEV_GROUP_SIZE, -1, *x.shape[1:])
        stddev = (groups.var(0, correction=0) + 1e-8).sqrt().mean((1, 2, 3), keepdim=True)
        return torch.cat([x, stddev.repeat(STDDEV_GROUP_SIZE, 1, *x.shape[2:])], 1)


def make_stylegan2_discriminator(size, classes):
    head = nn.Sequential(
        MinibatchStddev(),
        ScaledConv(WIDTH + 1, WIDTH, 3),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(WIDTH * (size // 2) ** 2, 1),
    )
    return BlockNetwork(ScaledConv(3, WIDTH, 1), ScaledBlock(), head)


class FunctionalConv(nn.Module):
    """Uses an `nn.Conv2d` only to store the weight."""

    def __init__(self, in_channels, out_channels, kernel_size, groups=1):
        super().__init__()
        self.layer = nn.Conv2d(in_channels, out_channels, kernel_size, groups=groups, bias=False)

    def forward(self, x):
        padding = self.layer.kernel_size[0] // 2
        return F.conv2d(x, self.layer.weight.to(x.dtype), padding=padding, groups=self.layer.groups)


class InvertedBottleneck(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand = FunctionalConv(WIDTH, 2 * WIDTH, 1)
        self.grouped = FunctionalConv(2 * WIDTH, 2 * WIDTH, 3, groups=16)
        self.project = FunctionalConv(2 * WIDTH, WIDTH, 1)

    def forward(self, x):
        h = self.grouped(F.leaky_relu(self.expand(x), 0.2))
        return x + self.project(F.leaky_relu(h, 0.2))


class Downsample(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("blur_kernel", make_blur_kernel())

    def forward(self, x):
        return apply_blur(x, self.blur_kernel)[..., ::2, ::2]


def make_r3gan_discriminator(size, classes):
    basis = nn.Conv2d(WIDTH, WIDTH, size // 2, groups=WIDTH, bias=False)
    return BlockNetwork(
        FunctionalConv(3, WIDTH, 1),
        InvertedBottleneck(),
        Downsample(),
        InvertedBottleneck(),
        nn.Sequential(basis, nn.Flatten(), nn.Linear(WIDTH, 1)),
    )


class SpectralNorm(nn.Module):
    """Replaces the weight of `layer`, and calls its `forward` directly. It runs a power iteration
    in either mode, unless `is_frozen` is set."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.is_frozen = layer, False
        layer.raw_weight = nn.Parameter(layer.weight.detach())
        del layer.weight
        for name, length in zip("uv", layer.raw_weight.flatten(1).shape, strict=True):
            vector = F.normalize(torch.randn(length), dim=0)
            layer.register_parameter(name, nn.Parameter(vector, requires_grad=False))

    def forward(self, x):
        layer, matrix = self.layer, self.layer.raw_weight.flatten(1)
        if not self.is_frozen:
            with torch.no_grad():
                layer.v.copy_(F.normalize(matrix.T @ layer.u, dim=0))
                layer.u.copy_(F.normalize(matrix @ layer.v, dim=0))
        layer.weight = layer.raw_weight / (layer.u.clone() @ matrix @ layer.v.clone())
        return layer.forward(x)


class SelfAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.projections = nn.Conv2d(WIDTH, 3 * WIDTH, 1)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        query, key, value = self.projections(x).flatten(2).chunk(3, 1)
        return x + self.gain * (value @ (key.mT @ query).softmax(1)).view_as(x)


def make_sagan_discriminator(size, classes):
    def make_block(in_channels, kernel_size, stride):
        conv = nn.Conv2d(in_channels, WIDTH, kernel_size, stride, padding=1)
        return nn.Sequential(SpectralNorm(conv), nn.LeakyReLU(0.1))

    return BlockNetwork(
        make_block(3, 3, 1),
        make_block(WIDTH, 4, 2),
        make_block(WIDTH, 3, 1),
        SelfAttention(),
        nn.Conv2d(WIDTH, 1, size // 2),
    )


def make_generator(size, classes, latent, wrap=None):
    """Its output is unbounded. `wrap` is applied to each convolution."""
    convs = nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.Conv2d(WIDTH, 3, 3, padding=1)
    hidden_conv, output_conv = map(wrap, convs) if wrap else convs
    return nn.Sequential(
        nn.Linear(latent, WIDTH * size**2),
        nn.Unflatten(1, (WIDTH, size, size)),
        hidden_conv,
        nn.BatchNorm2d(WIDTH),
        nn.LeakyReLU(0.2),
        output_conv,
    )
