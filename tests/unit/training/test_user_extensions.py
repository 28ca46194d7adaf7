"""User-defined losses, augmentations and lists of penalties, with keyword arguments."""

from pathlib import Path

import pytest
import torch

from pconv.errors import UserError
from pconv.training import training_loop
from pconv.training.losses import build_loss
from pconv.training.step_comparison import shorten_schedule
from pconv.training.user_code_check import check_user_code
from pconv.training.validation import build_validated_step
from tests.support.cpu_graph import assert_replays, enable_cpu_graphs
from tests.support.factories import (
    make_run_config,
    make_trainer_and_sampler,
    train_with_interruption,
)
from tests.support.files import replace_text

CPU = torch.device("cpu")
USER_CODE = """\
import torch
from torch import nn
from torch.nn.functional import softplus

def paired(real, fake, scale=1):
    return softplus(scale * (fake - real)).mean(), softplus(scale * (real - fake)).mean()

def add_noise(images, std):
    return images + std * torch.randn_like(images)

def shift(images, offset):
    return images.add_(offset)

def gradient(discriminator, real, fake, gamma, on):
    images = {"real": real, "fake": fake}[on].requires_grad_()
    (result,) = torch.autograd.grad(discriminator(images).sum(), images, create_graph=True)
    return gamma / 2 * result.square().sum((1, 2, 3)).mean()

def scale(x, ratio, factor):
    return x * factor

def generator(size, classes, latent, slope):
    linear = nn.Linear(latent, 3 * size**2)
    return nn.Sequential(linear, nn.LeakyReLU(slope), nn.Unflatten(1, (3, size, size)))

def hinge(real, fake):
    return (1 - real).relu().mean() + (1 + fake).relu().mean(), -fake.mean()

def wasserstein(real, fake):
    return fake.mean() - real.mean(), -fake.mean()

def read_offset(images, path):
    with open(path) as file:
        return images + float(file.read())
"""
PENALTIES = ["ideas.py:gradient(gamma=2, on='real')", "ideas.py:gradient(gamma=3, on='fake')"]
ALL_EXTENSIONS = {
    "loss": "ideas.py:paired(scale=2)",
    "augment": ["ideas.py:add_noise(std=0.1)", "cutout"],
    "augment_target": 0.01,
    "augment_ramp_images": 40,
    "d_learning_rate": 0.01,
    "penalty": PENALTIES,
}


@pytest.fixture(autouse=True)
def user_code(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")
    Path("ideas.py").write_text(USER_CODE)


@pytest.mark.parametrize(
    ("custom", "built_in"),
    [
        ({"loss": "ideas.py:paired"}, {"loss": "relativistic"}),
        ({"penalty": PENALTIES}, {"r1": 2, "r2": 3}),
    ],
)
def test_user_function_trains_like_equivalent_built_in(custom, built_in, float64):
    results = []
    for settings in (custom, built_in):
        trainer, sampler = make_trainer_and_sampler(make_run_config(**settings), 2)
        metrics = [trainer.train_step(sampler.sample(index)) for index in range(2)]
        results.append([metrics, trainer.state_dict()])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(("name", "expected"), [("hinge", 5), ("wasserstein", 2)])
def test_real_margin_is_a_difference_only_if_loss_is_shift_invariant(name, expected):
    loss = build_loss(make_run_config(loss=f"ideas.py:{name}"))
    assert loss.real_margin(torch.tensor(5), torch.tensor(3)) == expected


def test_layer_and_network_receive_arguments():
    run_config = make_run_config(
        layer={"kind": "ideas.py:scale(factor=3)"},
        network={"generator": "ideas.py:generator(slope=0.25)"},
    )
    trainer, _ = make_trainer_and_sampler(run_config)
    assert trainer.discriminator.blocks[1].conv1.perturb(torch.ones(1)) == 3
    assert trainer.generator.module[1].negative_slope == 0.25


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ideas.py:shift(offset=2)", "cutout"], [0, 3]),
        (["cutout", "ideas.py:shift(offset=2)"], [2, 3]),
    ],
)
def test_augmentations_apply_in_listed_order(names, expected):
    trainer, _ = make_trainer_and_sampler(make_run_config(augment=names))
    images = trainer.augmentation(torch.ones(1, 3, 8, 8), torch.full((1, 7), 0.5))
    assert images.unique().tolist() == expected


def test_in_place_augmentation_does_not_change_unselected_images():
    run_config = make_run_config(augment="ideas.py:shift(offset=2)", augment_target=0.6)
    trainer, _ = make_trainer_and_sampler(run_config)
    assert not trainer.augmentation(torch.zeros(1, 3, 8, 8), torch.full((1, 8), 0.5)).any()


@pytest.mark.slow
def test_replay_equals_eager_for_conditional_mixed_run():
    assert_replays(make_run_config(precision="mixed", d_steps=1, **ALL_EXTENSIONS), 2)


def test_run_resumes_exactly(subset):
    run_config = make_run_config(conditional=True, checkpoint_every=3, **ALL_EXTENSIONS)
    uninterrupted = training_loop.train_run(run_config, subset, Path("a"), CPU)
    resumed = train_with_interruption(run_config, subset, Path("b"), CPU)
    assert resumed.weights_sha256 == uninterrupted.weights_sha256


def validate_graph(monkeypatch, **settings):
    enable_cpu_graphs(monkeypatch.setattr)
    run_config = shorten_schedule(make_run_config(d_steps=1, **settings))
    trainer, sampler = make_trainer_and_sampler(run_config, 2)
    return build_validated_step("graph", trainer, sampler)(sampler.sample(1))


def test_validation_accepts_graph(monkeypatch):
    assert validate_graph(monkeypatch, **ALL_EXTENSIONS).isfinite().all()


def test_validation_rejects_frozen_counter_in_adaptive_augmentation(monkeypatch):
    replace_text("ideas.py", "add_(offset)", "add_(next(COUNTER) // 3 % 2)")
    replace_text("ideas.py", "import torch\n", "import torch\nCOUNTER = iter(range(1000))\n")
    with pytest.raises(UserError, match="the graph's error"):
        validate_graph(monkeypatch, augment="ideas.py:shift(offset=0)", augment_target=0.6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", softplus(scale * (real - fake)).mean()", "", "paired.* must return two values"),
        ("(real - fake)).mean()", "(real - fake))", r"paired.* one element, not shape \(8,\)"),
        ("(real - fake)", "(real - fake).detach()", "paired.* must be differentiable"),
        ("images + std", "images.detach() + std", "add_noise.* must be differentiable"),
        ("images + std", "images.double() + std", "add_noise.* its input's shape and dtype"),
        ("images, std", "images, sigma", "add_noise.* unexpected keyword argument 'std'"),
        ('"fake": fake', '"other": fake', r"gradient\(gamma=3.* \(ideas.py, line 15\): KeyError"),
    ],
)
def test_invalid_function_is_rejected_by_name(old, new, message):
    replace_text("ideas.py", old, new)
    with pytest.raises(UserError, match=f"^ideas.py:{message}"):
        check_user_code(make_run_config(**ALL_EXTENSIONS), 0)


def test_file_that_an_argument_names_must_be_declared(tmp_path):
    (tmp_path / "offset.txt").write_text("1")
    run_config = make_run_config(augment="ideas.py:read_offset(path='../offset.txt')")
    with pytest.raises(UserError, match="READS"):
        check_user_code(run_config, 0)
