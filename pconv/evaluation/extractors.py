"""Loading the feature extractor that `evaluate.extractor` names: Inception, timm or random."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
lazy import timm

from pconv.config.schema import EvaluationConfig
from pconv.errors import UserError
from pconv.evaluation.features import Extractor, get_extractor_batch_size, stack_classifier
from pconv.evaluation.inception_weights import fetch_inception_weights
from pconv.evaluation.state_dicts import load_state_dict
lazy from pconv.evaluation.inception import load_inception  # torchvision is slow to import

__all__ = ["Extractor", "get_extractor_batch_size", "load_extractor", "load_timm"]

RANDOM_INPUT_SIZE = 32


def _resize_position_embedding(model: Any, name: str, image_size: int) -> None:
    """Resample a transformer's position embedding for `image_size`. timm does so with antialiasing.
    DINOv2's code, with which papers compute FD-DINOv2, does not, and adds 0.1 to the grid size."""
    is_dinov2 = "dinov2" in name and "reg" not in name
    original = model.pos_embed.detach() if is_dinov2 else None
    model.set_input_size(img_size=(image_size, image_size))
    if original is not None and original.shape != model.pos_embed.shape:
        grid_size = math.isqrt(original.shape[1] - 1)
        grid = original[:, 1:].unflatten(1, (grid_size, grid_size)).permute(0, 3, 1, 2)
        scale = (model.patch_embed.grid_size[0] + 0.1) / grid_size
        grid = F.interpolate(grid, scale_factor=scale, mode="bicubic")
        model.pos_embed.data = torch.cat([original[:, :1], grid.flatten(2).mT], 1)


def load_timm(
    name: str, size: int | None, mode: str, device: torch.device, pretrained: bool = True
) -> Extractor:
    """Return the extractor of a timm model's pooled features. `size` defaults to the image size
    that the model was trained at."""
    create_model = timm.create_model  # outside the `try`, so that an import error propagates
    try:
        model: Any = create_model(name, pretrained=pretrained)
    except Exception as error:  # timm and its hub client raise many exception types
        raise UserError(
            f"Could not load the extractor timm:{name}: {str(error).splitlines()[0]}\n"
            "Its weights come from huggingface.co. `extractor: random` needs no download."
        ) from None
    head = model.get_classifier()
    model.reset_classifier(0)
    data_config = timm.data.resolve_model_data_config(model)
    mean = 255 * torch.tensor(data_config["mean"], device=device)[:, None, None]
    std = 255 * torch.tensor(data_config["std"], device=device)[:, None, None]
    default_size = data_config["input_size"][-1]
    size = size or default_size
    extractor = Extractor(lambda images: model((images - mean) / std), size, mode, device)
    try:
        if size != default_size and hasattr(model, "set_input_size"):
            _resize_position_embedding(model, name, size)
        model.eval().to(device, memory_format=torch.channels_last)
        next(extractor([torch.zeros(1, 8, 8, 3, dtype=torch.uint8)]))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UserError(f"timm:{name} does not support images of {size} px: {error}") from None
    if isinstance(head, nn.Linear):
        extractor.classifier = stack_classifier(head.weight, head.bias)
    return extractor


def _build_random_network(device: torch.device) -> Callable[[Tensor], Tensor]:
    """Return three convolutions with fixed, He-initialized weights, followed by mean pooling."""
    rng = np.random.RandomState(0)  # NumPy guarantees that this stream never changes
    kernels = []
    for in_channels, out_channels in ((3, 16), (16, 32), (32, 64)):
        std = (2 / (9 * in_channels)) ** 0.5
        kernel = rng.normal(0, std, (out_channels, in_channels, 3, 3))
        kernels.append(torch.from_numpy(kernel).float().to(device))

    def compute_features(images: Tensor) -> Tensor:
        x = images / 127.5 - 1
        for kernel in kernels:
            x = F.conv2d(x, kernel, stride=2, padding=1).relu()
        return x.mean((2, 3))

    return compute_features


def load_extractor(config: EvaluationConfig, device: torch.device) -> Extractor:
    if config.extractor == "inception":
        state_dict = load_state_dict(fetch_inception_weights(config))
        return load_inception(state_dict, config.resize, device)
    if config.extractor == "random":
        return Extractor(_build_random_network(device), RANDOM_INPUT_SIZE, config.resize, device)
    return load_timm(config.extractor.removeprefix("timm:"), config.size, config.resize, device)
