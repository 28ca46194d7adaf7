"""A Snakemake build of Conv and PConv with the paper's CIFAR-10 networks, then `pconv doctor`.

It trains briefly on synthetic images: python -m benchmarks.gpu_build
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from pconv.commands.init import init_study

SCALE = """\
extends: core
dataset: synthetic
seeds: [0, 1]
runs_per_gpu: 2
train: {iterations: 100}
evaluate: {samples: 2_000, extractor: random}
"""
REHEARSAL = """\
device: cpu
execution: compiled
train.batch: 2
networks: {8: {generator: [8, 8], discriminator: [8d, 8]}}
"""


def run_command(study: Path, *command: str) -> str:
    """Print the command's duration, and return its output."""
    start_time = time.monotonic()
    result = subprocess.run(
        command, cwd=study, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(f"{' '.join(command)}: {time.monotonic() - start_time:.0f} s")
    if result.returncode:
        raise SystemExit(result.stdout[-3000:])
    return result.stdout


def main(study: Path) -> None:
    on_gpu = torch.cuda.is_available()
    size = 32 if on_gpu else 8
    init_study(study)
    images = np.random.default_rng(0).integers(256, size=(2_000, size, size, 3), dtype=np.uint8)
    np.save(study / "images.npy", images)
    with (study / "params/datasets.yaml").open("a") as file:
        file.write(f"\n  synthetic: {{path: images.npy, size: {size}, parts: false}}\n")
    (study / "params/scales/check.yaml").write_text(SCALE if on_gpu else SCALE + REHEARSAL)

    run_command(study, "snakemake", "--cores", "8", "results/check/all.md")
    for path in sorted(study.glob("work/runs/*/*/run.json"), key=lambda p: p.stat().st_mtime):
        run = json.loads(path.read_text())
        print(f"{run['status']}, {run['starts'][0]['execution']}, {run['seconds']:.1f} s")
    for path in study.glob("work/logs/train/*.log"):
        print(*(line for line in path.open() if "Execution" in line), sep="", end="")
    print((study / "results/check/table3.csv").read_text(), end="")
    print(run_command(study, "pconv", "doctor", "--scale", "check"), end="")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
