"""`pconv sample` and `load_generator`, given a run ID."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from pconv import load_generator
from pconv.training import checkpoints, training_loop
from tests.support.factories import make_run_config
from tests.support.files import read_directory
from tests.support.processes import run_pconv
from tests.support.results import load_first_record

CPU = torch.device("cpu")
RUN_CONFIG = make_run_config(conditional=True, checkpoint_every=4, ema=0.5)
RUN_DIRECTORY = Path("work/runs", RUN_CONFIG.id, "digest-v1")


@pytest.fixture
def finished_run(subset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    training_loop.train_run(RUN_CONFIG, subset, RUN_DIRECTORY, CPU)


def sample_images(*options):
    run_pconv("sample", RUN_DIRECTORY.parent, "--count", 4, "--out", "x.npy", *options)
    return np.load("x.npy")


def test_sampling_a_run_in_progress_reads_its_checkpoint(subset, tmp_path, monkeypatch):
    save_checkpoint = checkpoints.save_checkpoint

    def save_and_sample(*arguments):
        save_checkpoint(*arguments)
        expected_files = read_directory(RUN_DIRECTORY)
        assert "its weights at 4" in run_pconv("sample", RUN_CONFIG.id, "--out", "early.png")
        assert read_directory(RUN_DIRECTORY) == expected_files

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoints, "save_checkpoint", save_and_sample)
    training_loop.train_run(RUN_CONFIG, subset, RUN_DIRECTORY, CPU)
    assert Path("early.png").exists()


def test_class_option_selects_a_class_by_name_or_index(finished_run):
    alternating_classes, second_class = sample_images(), sample_images("--class", "b")
    assert np.array_equal(alternating_classes[1::2], second_class[1::2])
    assert not np.array_equal(alternating_classes[::2], second_class[::2])
    assert np.array_equal(second_class, sample_images("--class", 1))


def test_seed_option_defaults_to_the_run_seed(finished_run):
    images = sample_images()
    assert np.array_equal(images, sample_images("--seed", 0))
    assert not np.array_equal(images, sample_images("--seed", 1))


def test_unknown_class_is_rejected(finished_run):
    output = run_pconv("sample", RUN_CONFIG.id, "--out", "x.png", "--class", "z", ok=False)
    assert "choose from a, b" in output


def test_load_generator_preserves_the_global_rng_state(finished_run):
    rng_state = torch.get_rng_state()
    generator = load_generator(RUN_CONFIG.id)
    assert torch.equal(rng_state, torch.get_rng_state())
    assert generator(torch.zeros(2, generator.latent), torch.arange(2)).shape == (2, 3, 8, 8)


@pytest.mark.parametrize("command", [("sample", "--out", "x.png"), ("evaluate", "--scale", "tiny")])
@pytest.mark.parametrize("by_path", [False, True])
def test_run_with_only_a_record_is_rejected_with_the_cause(command, by_path, built):
    shutil.rmtree("work")
    path, record = load_first_record()
    output = run_pconv(*command, path if by_path else record.run.id, ok=False)
    assert "records contain no weights" in output
