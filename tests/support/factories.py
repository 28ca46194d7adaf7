"""Factories for small studies, run configurations, trainers and images."""

import numpy as np
import pytest
from PIL import Image
lazy import torch

from pconv.commands.init import init_study
from pconv.config.code_hash import hash_user_function
from pconv.config.run_spec import RunConfig
from tests.support.files import append_text
lazy from pconv.training import checkpoints, training_loop
lazy from pconv.training.data_loader import BatchLoader
lazy from pconv.training.step_inputs import InputSampler
lazy from pconv.training.trainer import GanTrainer

TINY_SCALE = """\
extends: demo
dataset: mine
seeds: [0]
train: {iterations: 4, batch: 4, learning_rate: 2e-4}
evaluate: {samples: 70, extractor: random}
"""
PAIR_TABLE = """
  pair:
    title: Two layers
    cells:
      - layer: [Conv, PConv]
"""
ADAPTIVE_RELATIVISTIC = {
    "loss": "relativistic",
    "r2": 1,
    "augment": ["color", "translation", "cutout"],
    "augment_target": 0.01,
    "augment_ramp_images": 400,  # a window of three iterations
    "d_learning_rate": 0.01,  # so that the probability rises in the first window
}
REGULARIZERS = [
    {"r1": 1},
    {"lecam": 1, "lecam_start": 6},
    {"consistency": 1},
    {"augment": ["color", "translation", "cutout"]},
    ADAPTIVE_RELATIVISTIC,
    {"ema": 0.9, "flip": True, "dequantize": True, "d_learning_rate": 1e-3},
]


def slow_case(*case):
    """Return a case of a parametrized test that only `make test-slow` runs."""
    return pytest.param(*case, marks=pytest.mark.slow)


def make_run_config(size=8, seed=0, layer=None, conditional=False, network=None, **train):
    run = RunConfig.model_validate(
        {
            "data": {"dataset": "x", "reader": "images", "size": size},
            "layer": layer or {},
            "network": {
                "generator": [8] * (size.bit_length() - 2),
                "discriminator": ["16d", "16"],
                "conditional": conditional,
            }
            | (network or {}),
            "train": {"iterations": 6, "batch": 4, "d_steps": 2} | train,
            "seed": seed,
        }
    )
    return run.with_code_hashes(lambda _, reference: hash_user_function(reference).hash)


def make_trainer_and_sampler(run, class_count=0, device="cpu"):
    """Return a trainer and a sampler of random images, in which five steps are two epochs."""
    shape = (5 * run.train.d_steps * run.train.batch // 2, run.data.size, run.data.size, 3)
    images = np.random.RandomState(0).randint(256, size=shape, dtype=np.uint8)
    loader = BatchLoader(images, np.arange(len(images)) % 2, run.seed, torch.device(device))
    trainer = GanTrainer(run, class_count, torch.device(device))
    return trainer, InputSampler(run, class_count, loader, trainer.discriminator.sample_masks)


def train_with_interruption(
    run, subset, directory, device, execution="auto", resume_execution=None, **options
):
    """Train a run that is interrupted after its first checkpoint, and then resumed."""

    def save_and_stop(*arguments, save=checkpoints.save_checkpoint):
        save(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "save_checkpoint", save_and_stop)
        training_loop.train_run(run, subset, directory, device, execution=execution, **options)
    return training_loop.train_run(
        run, subset, directory, device, execution=resume_execution or execution, **options
    )


def make_image(seed, width=12, height=12):
    pixels = np.random.RandomState(seed).randint(256, size=(height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def write_images(directory, count, first=0, suffix=".png"):
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(first, first + count):
        make_image(number).save(directory / f"{number:03}{suffix}")
    return directory


def make_study(directory):
    """Create a study with 20 custom images, the scale `tiny`, and the table `pair` of two runs."""
    init_study(directory)
    write_images(directory / "photos", 20)
    append_text(directory / "params/datasets.yaml", "\n  mine: {path: photos, size: 8}\n")
    append_text(directory / "params/tables.yaml", PAIR_TABLE)
    (directory / "params/scales/tiny.yaml").write_text(TINY_SCALE)
    return directory
