"""Batches of real images, in an order that depends only on the seed and the step."""

import warnings

import numpy as np
import torch
from torch import Tensor

from pconv.torch_utils.devices import copy_to_device
from pconv.torch_utils.images import to_unit_range
from pconv.torch_utils.rng import derive_seed


class BatchLoader:
    """An infinite sequence of shuffled epochs, with random access to its batches."""

    def __init__(
        self, images: np.ndarray, labels: np.ndarray, seed: int, device: torch.device
    ) -> None:
        self.seed, self.device = seed, device
        # The images are stored on the GPU if they take less than a tenth of its free memory.
        fits_on_gpu = device.type == "cuda" and images.nbytes < torch.cuda.mem_get_info()[0] / 10
        self.storage_device = device if fits_on_gpu else torch.device("cpu")
        with warnings.catch_warnings(action="ignore"):  # torch warns about a read-only memory map
            self.images = torch.from_numpy(images).to(self.storage_device)
        self.labels = torch.from_numpy(labels).to(self.storage_device)
        self.cached_epoch, self.cached_permutation = -1, torch.empty(0)

    def read_batch(self, batch_index: int, batch_size: int) -> tuple[Tensor, Tensor]:
        """Return the images and labels of a batch, which may span several epochs."""
        index_chunks = []
        position, end = batch_index * batch_size, (batch_index + 1) * batch_size
        while position < end:
            epoch, start = divmod(position, len(self.images))
            index_chunks.append(self._get_permutation(epoch)[start : start + end - position])
            position += len(index_chunks[-1])
        indices = torch.cat(index_chunks)
        pixels = copy_to_device(self.images.index_select(0, indices), self.device)
        labels = copy_to_device(self.labels.index_select(0, indices), self.device)
        return to_unit_range(pixels), labels

    def _get_permutation(self, epoch: int) -> Tensor:
        if epoch != self.cached_epoch:
            rng = torch.Generator().manual_seed(derive_seed(self.seed, "order", epoch))
            permutation = torch.randperm(len(self.images), generator=rng)
            self.cached_epoch, self.cached_permutation = epoch, permutation.to(self.storage_device)
        return self.cached_permutation
