"""Computing image features with a network: resizing, batching and transfers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pconv.torch_utils.devices import copy_to_device, full_precision

GPU_TRANSFER_ROW_COUNT = 2048  # features per copy to the host; each copy synchronizes the GPU


def get_extractor_batch_size(image_size: int, device: torch.device) -> int:
    """A CPU is fastest on batches that fit in its cache, a GPU on large ones."""
    pixel_count = 1 << 18 if device.type == "cpu" else 1 << 23
    batch_size = min(256, max(8, pixel_count // image_size**2))
    if device.type == "cuda":  # a power of two is a multiple or a divisor of the sampling batch
        return 1 << (batch_size - 1).bit_length()
    return batch_size


def _resize_like_tensorflow(images: Tensor, size: int, dim: int) -> Tensor:
    """TensorFlow 1's bilinear resize along `dim`. Output i reads the input at i × input_size /
    size, without the half-pixel shift of other libraries, and without antialiasing."""
    input_size = images.shape[dim]
    positions = torch.arange(size, device=images.device) * (input_size / size)
    lower_indices = positions.long()
    upper_indices = (lower_indices + 1).clamp(max=input_size - 1)
    lower, upper = images.index_select(dim, lower_indices), images.index_select(dim, upper_indices)
    weights = (positions - lower_indices).view(-1, *[1] * (3 - dim))
    return lower.lerp_(upper, weights)


def resize_pixels(pixels: Tensor, size: int, mode: str) -> Tensor:
    """uint8 (N, H, W, 3) → float32 (N, 3, size, size) in [0, 255], not rounded. `mode` is an
    `evaluate.resize` value."""
    if mode == "tensorflow":
        images = _resize_like_tensorflow(pixels.float(), size, dim=2)
        return _resize_like_tensorflow(images, size, dim=1).permute(0, 3, 1, 2)
    images = pixels.permute(0, 3, 1, 2).float()
    if mode == "bilinear":
        return F.interpolate(images, (size, size), mode="bilinear")
    return F.interpolate(images, (size, size), mode="bicubic", antialias=True).clamp_(0, 255)


@dataclass
class Extractor:
    """A feature network and its preprocessing."""

    network: Callable[[Tensor], Tensor]  # takes (N, 3, size, size) in [0, 255]
    size: int
    mode: str  # an `evaluate.resize` value
    device: torch.device
    # The linear layer from features to class outputs: weights, then a bias, for each class.
    classifier: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    memory_format: torch.memory_format = torch.channels_last  # of the input to `network`

    def __call__(self, chunks: Iterable[np.ndarray | Tensor]) -> Iterator[np.ndarray]:
        """Yield float32 features of uint8 (N, H, W, 3) chunks, whose N, H and W may vary."""
        min_row_count = GPU_TRANSFER_ROW_COUNT if self.device.type == "cuda" else 1
        pending: list[Tensor] = []
        for images in self._resize_into_batches(chunks):
            pending.append(self._compute_features(images))
            if sum(map(len, pending)) >= min_row_count:
                yield torch.cat(pending).cpu().numpy()
                pending = []
        if pending:
            yield torch.cat(pending).cpu().numpy()

    def _resize_into_batches(self, chunks: Iterable[np.ndarray | Tensor]) -> Iterator[Tensor]:
        batch_size = get_extractor_batch_size(self.size, self.device)
        pending = torch.empty(0, 3, self.size, self.size, device=self.device)
        for chunk in chunks:
            for pixels in torch.as_tensor(chunk).split(batch_size):
                images = resize_pixels(copy_to_device(pixels, self.device), self.size, self.mode)
                pending = torch.cat([pending, images]) if len(pending) else images
                if len(pending) >= batch_size:
                    yield pending[:batch_size]
                    pending = pending[batch_size:]
        if len(pending):
            yield pending

    @torch.no_grad()
    @full_precision()
    def _compute_features(self, images: Tensor) -> Tensor:
        features = self.network(images.contiguous(memory_format=self.memory_format))
        return features.contiguous()  # a class token is a view that would retain all the tokens


def stack_classifier(weight: Tensor, bias: Tensor | None) -> np.ndarray:
    """Return a linear layer in the format of `Extractor.classifier`."""
    bias = torch.zeros_like(weight[:, 0]) if bias is None else bias
    return torch.column_stack([weight, bias]).detach().cpu().numpy()
