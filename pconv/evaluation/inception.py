"""The 2015-12-05 Inception network, which defines FID, loaded from its published state dict."""

from collections.abc import Mapping

import torch
from cleanfid import inception_pytorch as fid_blocks
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.models.inception import BasicConv2d, Inception3, inception_v3

from pconv.evaluation.features import Extractor, stack_classifier

INPUT_SIZE = 299
CLASS_COUNT = 1008


def _assemble_network() -> Inception3:
    """Return torchvision's network with clean-fid's blocks, which pool as the TensorFlow graph
    does. clean-fid's own constructor is not used, because it downloads the weights unchecked."""
    network = inception_v3(num_classes=CLASS_COUNT, aux_logits=False, init_weights=False)
    for name, input_width, pool_width in (("5b", 192, 32), ("5c", 256, 64), ("5d", 288, 64)):
        network.set_submodule(f"Mixed_{name}", fid_blocks.FIDInceptionA(input_width, pool_width))
    for name, inner_width in (("6b", 128), ("6c", 160), ("6d", 160), ("6e", 192)):
        network.set_submodule(f"Mixed_{name}", fid_blocks.FIDInceptionC(768, inner_width))
    network.Mixed_7b = fid_blocks.FIDInceptionE_1(1280)
    network.Mixed_7c = fid_blocks.FIDInceptionE_2(2048)
    return network.eval().requires_grad_(False)


def build_inception() -> Inception3:
    """Return the network with random weights, for tests and benchmarks. He initialization keeps
    the activations near unit scale, so the features depend on the image."""
    network = _assemble_network()
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
    return network


def _fold_batch_norms(network: nn.Module) -> None:
    """In eval mode a batch norm is affine per channel, so the preceding convolution absorbs it."""
    for module in list(network.modules()):
        if isinstance(module, BasicConv2d):
            module.conv, module.bn = fuse_conv_bn_eval(module.conv, module.bn), nn.Identity()


def normalize_images(images: Tensor) -> Tensor:
    """Scale values in [0, 255] as the TensorFlow graph does."""
    return (images - 128).div_(128)


def load_inception(
    state_dict: Mapping[str, Tensor],
    mode: str,
    device: torch.device,
    memory_format: torch.memory_format | None = None,
) -> Extractor:
    """Return the extractor of the 2,048 pooled features. `mode` is an `evaluate.resize` value.

    `memory_format` defaults to contiguous on CUDA, where channels-last mainly benefits the tensor
    cores, which float32 without TF32 does not use. Elsewhere it defaults to channels-last.
    """
    if memory_format is None:
        memory_format = torch.contiguous_format if device.type == "cuda" else torch.channels_last
    network = _assemble_network()
    network.load_state_dict(state_dict)
    classifier = stack_classifier(network.fc.weight, None)  # the Inception Score omits the bias
    network.fc = nn.Identity()
    _fold_batch_norms(network)
    network.to(device, memory_format=memory_format)

    def compute_features(images: Tensor) -> Tensor:
        return network(normalize_images(images))

    return Extractor(compute_features, INPUT_SIZE, mode, device, classifier, memory_format)
