"""Loading a state dict in either of torch's file formats, without executing code from the file.

The Inception file was published before torch 1.6 introduced the zip format, and torch 2.16 rejects
the earlier format with `weights_only=True`. That format is five pickles (magic number, version,
system info, the object, the storage keys), then each storage's element count and bytes.
"""

import io
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

ZIP_SIGNATURE = b"PK\x03\x04"


def _rebuild_tensor(
    storage: Tensor, offset: int, shape: tuple[int, ...], stride: tuple[int, ...], *_: Any
) -> Tensor:
    return storage.as_strided(shape, stride, offset)


ALLOWED_GLOBALS = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.LongStorage": torch.int64,
}


class _TensorUnpickler(pickle.Unpickler):
    """Resolves only `ALLOWED_GLOBALS`, and allocates each storage as a flat tensor."""

    def __init__(self, file: io.BufferedReader) -> None:
        super().__init__(file, encoding="utf-8")
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{module}.{name}"
        if qualified_name not in ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"{qualified_name} is not allowed in a state dict")
        return ALLOWED_GLOBALS[qualified_name]

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, _, element_count, *_ = pid
        return self.storages.setdefault(key, torch.empty(element_count, dtype=dtype))


def load_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the state dict in `path`, on the CPU."""
    with path.open("rb") as file:
        if file.peek().startswith(ZIP_SIGNATURE):
            return torch.load(file, "cpu", weights_only=True)
        for _ in range(3):  # the header
            _TensorUnpickler(file).load()
        unpickler = _TensorUnpickler(file)
        state_dict = unpickler.load()
        for key in _TensorUnpickler(file).load():
            storage = unpickler.storages[key].numpy()
            element_count = int.from_bytes(file.read(8), "little")
            if element_count != storage.size or file.readinto(storage.data) != storage.nbytes:
                raise pickle.UnpicklingError(f"storage {key} in {path} is truncated")
    return state_dict
