"""Where the metrics compute: in NumPy on the CPU, or in torch on a GPU.

Each metric is written once against `Backend.xp`, and takes and returns NumPy arrays or floats.
Only `TorchBackend` imports torch, so the CPU `evaluate` job does not.
"""

from typing import Any

import numpy as np
lazy import torch

type Array = Any  # an np.ndarray or a torch.Tensor, depending on the backend


class Backend:
    """NumPy. The methods are the operations that NumPy and torch spell differently."""

    xp: Any = np  # the array namespace
    device: Any = "cpu"
    block_row_count = 500  # rows per block of a pairwise matrix

    def to_float64(self, array: Array) -> Array:
        """Return `array` in float64 on `device`. The result may share memory with `array`."""
        return self.xp.asarray(array, dtype=self.xp.float64, device=self.device)

    def to_operand(self, array: Array) -> Array:
        """Return `array` on `device`, for a product that needs at least float32 precision."""
        return array

    def to_numpy(self, array: Array) -> np.ndarray:
        return array

    def select_kth_smallest(self, matrix: Array, index: int) -> Array:
        """Return the value that sorting each row would put at `index`."""
        return np.partition(matrix, index)[:, index].copy()

    def logsumexp(self, matrix: Array, axis: int) -> Array:
        return np.logaddexp.reduce(matrix, axis=axis, keepdims=True)


class TorchBackend(Backend):
    block_row_count = 2_500  # 200 MB per block of 10,000 columns

    def __init__(self, device: "torch.device") -> None:
        self.xp, self.device = torch, device

    def to_operand(self, array: Array) -> Array:
        return self.to_float64(array)  # a float32 product would depend on the TF32 setting

    def to_numpy(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()

    def select_kth_smallest(self, matrix: Array, index: int) -> Array:
        return matrix.topk(index + 1, largest=False).values[:, index]

    def logsumexp(self, matrix: Array, axis: int) -> Array:
        return matrix.logsumexp(axis, keepdim=True)


NUMPY = Backend()


def select_backend(device: "torch.device") -> Backend:
    """Return torch for a CUDA device, and NumPy otherwise: MPS does not support float64."""
    return TorchBackend(device) if device.type == "cuda" else NUMPY
