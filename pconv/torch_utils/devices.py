"""Selecting a device, and configuring this process for it."""

import ctypes
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from pconv.errors import DEMO_HINT, UserError
from pconv.nn.precision import has_bf16
from pconv.utils.gpus import format_torch_install_hint, list_visible_gpus

NO_GPU_MESSAGE = (
    "No CUDA GPU is visible, and the scale sets `device: cuda`. To train on the CPU, which takes "
    "days for one of the paper's runs, set `device: cpu` in the scale's file."
)
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # the parameters of `mallopt`, from malloc.h


def configure_malloc() -> None:
    """Make glibc reuse large blocks. If it returns them to the kernel, page faults take half of
    the time of training on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def _describe_unsupported_gpu(cause: str) -> str | None:
    """Return the message for a GPU that torch cannot use, or None if the driver reports none."""
    gpu = next((gpu for gpu in list_visible_gpus() if gpu.capability), None)
    if gpu is None:
        return None
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    return (
        f"{gpu.name} (compute capability {gpu.capability:.1f}, with a driver for CUDA "
        f"{gpu.driver_cuda_version:.1f}) cannot run torch {torch.__version__}, "
        f"which is built {build}: {cause}. {format_torch_install_hint(gpu)}"
    )


def _find_cuda_error() -> str | None:
    """Return why CUDA is unavailable, or None if it is available."""
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        if torch.cuda.is_available():
            return None
    if caught_warnings:
        return str(caught_warnings[0].message).split(". ")[0]
    return "torch finds no GPU"


def _resolve_device_type(name: str) -> str:
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("The scale sets `device: mps`, but torch finds no Apple GPU.")
    if name not in ("auto", "cuda"):
        return name
    cuda_error = _find_cuda_error()
    if not cuda_error:
        return "cuda"
    gpu_message = _describe_unsupported_gpu(cuda_error)
    if name == "cuda":
        raise UserError(f"{gpu_message or NO_GPU_MESSAGE}\n{DEMO_HINT}")
    if gpu_message:
        print(f"Computing on the CPU. {gpu_message}", file=sys.stderr)
    return "cpu"


def find_device(name: str, needs_bf16: bool = False) -> torch.device:
    """Return the device for the `device` setting `name`, without computing on it."""
    device = torch.device(_resolve_device_type(name))
    if needs_bf16 and not has_bf16(device):
        raise UserError(
            f"{get_device_name(device)} has no bfloat16 arithmetic, which `train.precision: mixed` "
            "needs to be fast. Set `train.precision: fp32`, or `emulate_bf16: true` to emulate "
            "bfloat16, which is slower."
        )
    return device


def _check_gpu(device: torch.device) -> None:
    """Run one convolution, and raise a `UserError` with the cause if it fails."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns if the GPU is too old
            x = torch.ones(1, 8, 8, 8, device=device)
            torch.conv2d(x, x[..., :3, :3]).sum().item()
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        if "out of memory" in cause or "busy" in cause:
            message = f"{get_device_name(device)} is in use by other processes: {cause}"
        else:
            message = _describe_unsupported_gpu(cause) or f"The GPU cannot compute: {cause}"
        raise UserError(message) from None


def prepare_device(name: str, needs_bf16: bool = False) -> torch.device:
    """Return `find_device`'s result, and configure this process to compute on it."""
    configure_malloc()
    device = find_device(name, needs_bf16)
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        _check_gpu(device)
    return device


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. A copy to CUDA from pinned memory does not synchronize."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@contextmanager
def full_precision() -> Iterator[None]:
    """Disable TF32 and cuDNN's autotuning in a block, so that a score does not depend on the GPU.

    This uses `fp32_precision` alone: reading `allow_tf32` raises once any code has set that.
    """
    backends: Any = torch.backends
    operators = (
        *(backends.cuda.matmul, backends.cudnn.conv),
        *(backends.mkldnn.matmul, backends.mkldnn.conv),
    )
    previous_precisions = [operator.fp32_precision for operator in operators]
    previous_benchmark = backends.cudnn.benchmark
    for operator in operators:
        operator.fp32_precision = "ieee"
    backends.cudnn.benchmark = False
    try:
        yield
    finally:
        for operator, precision in zip(operators, previous_precisions, strict=True):
            operator.fp32_precision = precision
        backends.cudnn.benchmark = previous_benchmark


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
