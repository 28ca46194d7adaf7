"""The checks and measurements that need a GPU, in under 9 minutes: python -m benchmarks.gpu

It needs no network and no dataset. Without a GPU it rehearses every part on the CPU at a tiny
size, and the timings are then meaningless. The report is written to work/gpu.txt.

The checks and the compilations run in parallel, one per core. The timings then run one at a time.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import torch

from benchmarks.gpu_variants import VARIANTS
from pconv.utils.system import count_usable_cores

REPORT = Path("work/gpu.txt")
LOG_DIRECTORY = Path("work/gpu_logs")
ON_GPU = torch.cuda.is_available()
# Each phase's timeout. A rehearsal compiles on few cores, and gets a multiple of it.
PARALLEL_SECONDS, TIMING_SECONDS, SCORING_SECONDS = 330, 130, 60
TIMEOUT_FACTOR = 1 if ON_GPU else 12
CHECKS = {
    "build": ["benchmarks.gpu_build"],
    "tests": ["pytest", "-q", "--tb=short", "-m", "cuda", *Path("tests").rglob("test_cuda*.py")],
}


def start_module(name: str, arguments: list[object], timeout: float) -> subprocess.Popen:
    """`timeout` also kills the module's child processes. Its output is kept in a log file."""
    environment = os.environ | {"PCONV_NO_DOWNLOAD": "1", "HF_HUB_OFFLINE": "1"}
    environment |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "3"}
    command = ["timeout", "--signal=KILL", timeout * TIMEOUT_FACTOR, sys.executable]
    command += ["-u", "-W", "ignore", "-m", *arguments]
    with (LOG_DIRECTORY / f"{name}.log").open("w") as log:
        streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        return subprocess.Popen(list(map(str, command)), env=environment, **streams)


def read_log(name: str) -> str:
    return (LOG_DIRECTORY / f"{name}.log").read_text(errors="replace")


def report_result(name: str, process: subprocess.Popen) -> bool:
    """Wait for the process, print its log, and return whether it succeeded."""
    process.communicate()
    status = f" (exit status {process.returncode})" if process.returncode else ""
    text = f"## {name}{status}\n{read_log(name)}"
    print(text, end="", flush=True)
    with REPORT.open("a") as report:
        report.write(text)
    return not process.returncode


def wait_for_compilations(
    variants: dict[str, subprocess.Popen], max_count: int, deadline: float
) -> None:
    """Wait until at most `max_count` variants are compiling. At `deadline`, terminate them."""
    while True:
        compiling = [
            p for n, p in variants.items() if p.poll() is None and "Ready" not in read_log(n)
        ]
        if len(compiling) <= max_count:
            return
        if time.monotonic() > deadline:
            for process in compiling:
                process.terminate()
        time.sleep(0.2)


def main(names: list[str]) -> None:
    """Run the parts in `names`, or all parts."""
    known_names = [*CHECKS, *VARIANTS, "scoring"]
    if set(names) - set(known_names):
        sys.exit(f"Choose from: {' '.join(known_names)}")
    names = names or known_names
    shutil.rmtree(LOG_DIRECTORY, ignore_errors=True)
    LOG_DIRECTORY.mkdir(parents=True)
    device_name = torch.cuda.get_device_name() if ON_GPU else "A rehearsal on the CPU"
    REPORT.write_text(f"{device_name}, torch {torch.__version__}\n")

    deadline = time.monotonic() + PARALLEL_SECONDS * TIMEOUT_FACTOR
    checks = {n: start_module(n, CHECKS[n], PARALLEL_SECONDS) for n in CHECKS if n in names}
    variants: dict[str, subprocess.Popen] = {}
    for name in [name for name in VARIANTS if name in names]:
        # With more compilers than cores, Inductor's file locks time out.
        wait_for_compilations(variants, max(1, count_usable_cores() - len(checks)) - 1, deadline)
        timeout = PARALLEL_SECONDS + TIMING_SECONDS
        variants[name] = start_module(name, ["benchmarks.gpu_variants", name], timeout)
    successes = [report_result(name, process) for name, process in checks.items()]
    wait_for_compilations(variants, 0, deadline)
    # A variant times itself when its standard input is closed.
    successes += [report_result(name, process) for name, process in variants.items()]
    if "scoring" in names:
        process = start_module("scoring", ["benchmarks.gpu_scoring"], SCORING_SECONDS)
        successes.append(report_result("scoring", process))
    sys.exit(0 if all(successes) else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
