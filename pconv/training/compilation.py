"""Compiling G and D with `torch.compile`, which fuses their elementwise operations."""

import os
import shutil
from functools import partial
from typing import Any

import torch

from pconv.config import paths
from pconv.training.step_inputs import StepInputs
from pconv.training.trainer import GanTrainer

COMPILE_OPTIONS: dict[str, Any] = {
    "fullgraph": True,
    "dynamic": False,
    # Random values that are sampled inside a network are then the same as in eager mode.
    "options": {"fallback_random": True},
}


def find_host_compilers() -> list[str | None]:
    """Return the paths of the C and C++ compilers that Inductor may call."""
    names = os.environ.get("CC", "gcc"), os.environ.get("CXX", "g++"), "clang"
    return [shutil.which(name) for name in names]


def compile_networks(trainer: GanTrainer, example_inputs: StepInputs) -> GanTrainer:
    """Return a copy of `trainer` that shares its state, and whose networks are compiled for every
    pass of a training step. All runs of a study share the compiled kernels on disk."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(paths.COMPILE_CACHE.resolve())
    compiled = trainer.wrap_networks(partial(torch.compile, **COMPILE_OPTIONS))
    with trainer.preserve_state():
        compiled.train_step(example_inputs)
    return compiled
