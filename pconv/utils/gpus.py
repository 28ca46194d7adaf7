"""Listing the NVIDIA GPUs through their driver, and assigning them to jobs.

The driver is queried in a subprocess, because it reads CUDA_VISIBLE_DEVICES only once per process.
"""

import ctypes
import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from pconv.errors import UserError
from pconv.utils.locks import acquire_lock
from pconv.utils.subprocesses import SubprocessError, run_in_subprocess

DRIVER_LIBRARY = "libcuda.so.1"
# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR in cuda.h.
CAPABILITY_MAJOR_ATTRIBUTE = 75
CAPABILITY_MINOR_ATTRIBUTE = 76


class TorchBuild(NamedTuple):
    cuda_version: tuple[int, int]
    torch_version: str
    min_capability: float
    max_capability: float

    def format_install_command(self) -> str:
        """Uninstall first, since pip treats all builds of a version as equal. `--force-reinstall`
        would also replace numpy, pillow and every other dependency."""
        major, minor = self.cuda_version
        return (
            "pip uninstall --yes torch torchvision && "
            f"pip install torch=={self.torch_version} torchvision "
            f"--index-url https://download.pytorch.org/whl/cu{major}{minor}"
        )


# The supported CUDA builds, newest first. 2.14.1 is the last torch that is built for CUDA 12.6.
TORCH_BUILDS = (TorchBuild((13, 2), "2.16.0", 7.5, 12.1), TorchBuild((12, 6), "2.14.1", 5.0, 9.0))


class GpuInfo(NamedTuple):
    selector: str  # its entry in CUDA_VISIBLE_DEVICES
    uuid: str  # the same in every allocation and container
    name: str = "GPU"
    capability: float = 0.0  # the compute capability; 0 without the NVIDIA driver
    driver_cuda_version: float = 0.0  # the newest CUDA version that the driver supports


def _read_gpus_from_driver() -> list[GpuInfo]:
    """Initialize CUDA in this process and return its GPUs, each with its index as `selector`."""
    cuda = ctypes.CDLL(DRIVER_LIBRARY)
    device_count, version, device, major, minor = (ctypes.c_int() for _ in range(5))
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(device_count)):
        return []
    cuda.cuDriverGetVersion(ctypes.byref(version))
    cuda_version = version.value // 1000 + version.value % 1000 / 100
    gpus = []
    for index in range(device_count.value):
        name_buffer, uuid_buffer = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetName(name_buffer, len(name_buffer), device)
        cuda.cuDeviceGetUuid_v2(uuid_buffer, device)  # v2 distinguishes the MIG slices of one GPU
        cuda.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR_ATTRIBUTE, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR_ATTRIBUTE, device)
        uuid, name = str(UUID(bytes=uuid_buffer.raw)), name_buffer.value.decode()
        gpus.append(GpuInfo(str(index), uuid, name, major.value + minor.value / 10, cuda_version))
    return gpus


def _query_driver(selectors: list[str] | None) -> list[GpuInfo]:
    """Return the GPUs that a process sees with `selectors` as its CUDA_VISIBLE_DEVICES, or with
    this process's environment if `selectors` is None."""
    try:
        ctypes.CDLL(DRIVER_LIBRARY)  # without a driver, skip the cost of a subprocess
    except OSError:
        return []
    environment = {} if selectors is None else {"CUDA_VISIBLE_DEVICES": ",".join(selectors)}
    try:
        return run_in_subprocess(_read_gpus_from_driver, quiet=True, environment=environment)
    except SubprocessError:
        return []


def _is_valid_selector(entry: str) -> bool:
    return entry.isdecimal() or entry.startswith(("GPU-", "MIG-"))


def list_visible_gpus() -> list[GpuInfo]:
    """Return the GPUs that this process may use. Without the NVIDIA driver, as under ROCm, these
    are the entries of CUDA_VISIBLE_DEVICES."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is None:
        return _query_driver(None)
    entries = (entry.strip() for entry in visible_devices.split(","))
    selectors = list(takewhile(_is_valid_selector, entries))
    # A process sees only the first MIG slice that it is given, so query each entry separately.
    has_slices = any(selector.startswith("MIG-") for selector in selectors)
    groups = [[selector] for selector in selectors] if has_slices else [selectors]
    gpus = [
        gpu._replace(selector=selector)
        for group in groups
        for selector, gpu in zip(group, _query_driver(group), strict=False)
    ]
    if gpus:
        return gpus
    allocation = f"{socket.gethostname()}-{os.environ.get('SLURM_JOB_ID', '')}"
    return [
        GpuInfo(selector, uuid=f"{allocation}-{selector.replace('/', '-')}")
        for selector in selectors
    ]


def format_torch_install_hint(gpu: GpuInfo) -> str:
    """Return instructions for installing a torch build that runs on `gpu`."""
    builds = [
        build
        for build in TORCH_BUILDS
        if build.min_capability <= gpu.capability <= build.max_capability
    ]
    if not builds:
        return "No known torch build supports it; see https://pytorch.org/get-started/locally/"
    for build in builds:
        # A driver supports every minor version of its major CUDA version.
        if build.cuda_version[0] <= gpu.driver_cuda_version:
            return f"Install a compatible torch: {build.format_install_command()}"
    return (
        f"Update the NVIDIA driver to CUDA {builds[-1].cuda_version[0]} or later, then install a "
        f"compatible torch: {builds[-1].format_install_command()}"
    )


def _lock_free_slot(
    gpus: list[GpuInfo], lock_directory: Path, runs_per_gpu: int, stack: ExitStack
) -> GpuInfo | None:
    """Add the lock of a free slot to `stack`, and return its GPU, or None if no slot is free."""
    for slot, gpu in product(range(runs_per_gpu), gpus):  # this order fills idle GPUs first
        lock = acquire_lock(lock_directory / f"gpu-{gpu.uuid}-{slot}", gpu.name, wait=False)
        try:
            stack.enter_context(lock)
        except UserError:
            continue
        return gpu
    return None


@contextmanager
def acquire_gpu(lock_directory: Path, runs_per_gpu: int) -> Iterator[None]:
    """Wait for one of the `runs_per_gpu` slots of any GPU, and make only that GPU visible.

    Call this before CUDA is initialized. Without a GPU, it has no effect.
    """
    gpus = list_visible_gpus()
    with ExitStack() as stack:
        if gpus:
            selected = _lock_free_slot(gpus, lock_directory, runs_per_gpu, stack)
            if selected is None:
                names = ", ".join(f"{gpu.name} {gpu.uuid}" for gpu in gpus)
                print(f"Waiting for a GPU: other jobs of this study are using {names}.", flush=True)
            while selected is None:
                time.sleep(1)
                selected = _lock_free_slot(gpus, lock_directory, runs_per_gpu, stack)
            os.environ["CUDA_VISIBLE_DEVICES"] = selected.selector
        yield
