"""Listing and acquiring GPUs, with a fake NVIDIA driver."""

import re
import shutil
import subprocess

import pytest
import torch

from pconv.utils import gpus
from tests.support.processes import run_python, start_process

# Two V100s on a driver for CUDA 12.2. $ALLOCATED simulates an allocation of one of them.
# Of a list of MIG slices, only the first is visible; its ID is the character after "MIG-".
DRIVER_SOURCE = """
#include <stdlib.h>
#include <string.h>
static int get_only_device(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !strncmp(visible, "MIG-", 4)) return visible[4];
    return getenv("ALLOCATED") ? atoi(getenv("ALLOCATED")) : -1;
}
int cuInit(int flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cuDeviceGetCount(int *count) { *count = get_only_device() < 0 ? 2 : 1; return 0; }
int cuDeviceGet(int *device, int n) { *device = get_only_device() < 0 ? n : get_only_device(); return 0; }
int cuDeviceGetName(char *name, int length, int device) { strcpy(name, "Tesla V100"); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, device + 1, 16); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 7 : 0; return 0; }
"""  # noqa: E501
ACQUIRE_SCRIPT = """
import contextlib, os, pathlib, sys
from pconv.utils.gpus import acquire_gpu
with contextlib.ExitStack() as stack:
    for _ in range({count}):
        environment = dict(os.environ)
        stack.enter_context(acquire_gpu(pathlib.Path("locks"), runs_per_gpu={runs_per_gpu}))
        print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
        os.environ.clear()
        os.environ.update(environment)
    sys.stdin.read()
"""


@pytest.fixture
def driver_environment(tmp_path):
    """The environment of a machine with the fake driver and no `nvidia-smi`."""
    if not shutil.which("cc") or torch.cuda.is_available():
        pytest.skip("needs a C compiler, and no real driver")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / gpus.DRIVER_LIBRARY]
    subprocess.run(command, input=DRIVER_SOURCE, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(tmp_path)}


def acquire_gpus(gpu_count, environment, directory):
    """Return the selectors of `gpu_count` successive acquisitions, with two slots per GPU."""
    code = ACQUIRE_SCRIPT.format(count=gpu_count, runs_per_gpu=2)
    return run_python(code, cwd=directory, env=environment, stdin=subprocess.DEVNULL).split()


def test_idle_gpus_are_acquired_first(driver_environment, tmp_path):
    assert acquire_gpus(4, driver_environment, tmp_path) == ["0", "1", "0", "1"]


def test_each_mig_slice_gets_one_job(driver_environment, tmp_path):
    environment = driver_environment | {"CUDA_VISIBLE_DEVICES": "MIG-a,MIG-b"}
    assert acquire_gpus(2, environment, tmp_path) == ["MIG-a", "MIG-b"]


def test_gpus_with_the_same_index_are_locked_by_uuid(driver_environment, tmp_path):
    code = ACQUIRE_SCRIPT.format(count=1, runs_per_gpu=1)
    lines, processes = [], []
    for allocated_gpu in ("0", "1", "0"):
        environment = driver_environment | {"ALLOCATED": allocated_gpu, "CUDA_VISIBLE_DEVICES": "0"}
        process = start_process(
            "python", "-c", code, cwd=tmp_path, env=environment, stdin=subprocess.PIPE
        )
        processes.append(process)
        lines.append(process.stdout.readline().strip())
    for process in processes:
        process.communicate()
    assert lines[:2] == ["0", "0"]
    assert re.match(
        "Waiting for a GPU: other jobs of this study are using Tesla V100 0101", lines[2]
    )
