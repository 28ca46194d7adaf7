"""The error for a GPU that the installed torch cannot use."""

import re

import pytest
import torch

from pconv.errors import UserError
from pconv.torch_utils import devices
from pconv.utils import gpus


@pytest.mark.parametrize(
    ("capability", "cuda_version", "hint_pattern"),
    [
        (7.0, 13.0, "^Install .* && pip install torch==2.14.1 torchvision .*/cu126$"),
        (8.0, 12.2, "^Install .*torch==2.14.1 .*/cu126$"),
        (9.0, 13.1, "^Install .*torch==2.16.0 .*/cu132$"),
        (12.0, 12.8, "Update the NVIDIA driver to CUDA 13 or later, then install .*/cu132$"),
        (3.5, 11.4, "No known torch build"),
    ],
)
@pytest.mark.parametrize("is_cuda_available", [False, True])
def test_unsupported_gpu_is_reported_with_an_install_hint(
    capability, cuda_version, hint_pattern, is_cuda_available, monkeypatch
):
    def raise_kernel_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    gpu = gpus.GpuInfo("0", "x", "Some GPU", capability, cuda_version)
    monkeypatch.setattr(devices, "list_visible_gpus", lambda: [gpu])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_cuda_available)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    with pytest.raises(UserError, match=f"^Some GPU .compute capability {capability}") as error:
        devices.prepare_device("cuda")
    assert ("no kernel image" in str(error.value)) == is_cuda_available
    assert gpus.format_torch_install_hint(gpu) in str(error.value)
    assert re.search(hint_pattern, gpus.format_torch_install_hint(gpu))
