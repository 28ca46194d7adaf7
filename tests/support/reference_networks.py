"""Reference forward passes on the weights of pconv's networks, with nothing fused or reordered."""

import torch
import torch.nn.functional as F


def _normalize_weight(module):
    matrix, u = module.weight.reshape(len(module.weight), -1), module.normalise.u
    with torch.no_grad():
        v = F.normalize(matrix.T @ u, dim=0)
        u.copy_(F.normalize(matrix @ v, dim=0))
    return module.weight / (u.clone() @ matrix @ v)


def _convolve(conv, x):
    return F.conv2d(x, conv.weight.contiguous(), conv.bias, padding=conv.padding)


def _perturb_and_convolve(conv, x, masks):
    if conv.perturb and masks is not None and conv.perturb.perturbation.has_mask:
        x = x * next(masks)[..., None, None]
    elif conv.perturb:
        x = conv.perturb(x)
    return F.conv2d(x, _normalize_weight(conv).contiguous(), conv.bias, padding=conv.padding)


def _apply_batch_norm(norm, x, labels):
    statistics = norm.running_mean, norm.running_var
    x = F.batch_norm(x, *statistics, norm.weight, norm.bias, norm.training, 0.1, 2e-5)
    if norm.affine:
        return x
    return x * norm.scale(labels)[..., None, None] + norm.shift(labels)[..., None, None]


def _upsample(x):
    return F.interpolate(x, scale_factor=2, mode="nearest")


def generate(generator, z, labels=None):
    x = generator.linear(z).view(len(z), generator.base_size, generator.base_size, -1)
    x = x.permute(0, 3, 1, 2).contiguous()
    for block in generator.blocks:
        h = _convolve(block.conv1, _upsample(F.relu(_apply_batch_norm(block.norm1, x, labels))))
        h = _convolve(block.conv2, F.relu(_apply_batch_norm(block.norm2, h, labels)))
        x = h + _convolve(block.shortcut, _upsample(x))
    return torch.tanh(_convolve(generator.conv, F.relu(_apply_batch_norm(generator.norm, x, None))))


def discriminate(discriminator, images, labels=None, masks=None):
    if masks is not None and discriminator.masked_convs:
        masks = iter(masks.split([conv.in_channels for conv in discriminator.masked_convs], 1))
    x = images.contiguous()
    for index, block in enumerate(discriminator.blocks):
        h = _perturb_and_convolve(block.conv1, F.relu(x) if index else x, masks)
        h = _perturb_and_convolve(block.conv2, F.relu(h), masks)
        if isinstance(block.shortcut, torch.nn.Conv2d):
            x = _perturb_and_convolve(block.shortcut, x, masks)
        x = F.avg_pool2d(h, 2) + F.avg_pool2d(x, 2) if block.downsamples else h + x
    features = F.relu(x).sum((2, 3))
    score = F.linear(features, _normalize_weight(discriminator.linear), discriminator.bias)[:, 0]
    if discriminator.projection is None:
        return score
    return score + (_normalize_weight(discriminator.projection)[labels] * features).sum(1)
