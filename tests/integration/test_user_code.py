"""User-defined perturbations, penalties and networks."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from pconv.config.code_hash import hash_user_function
from pconv.errors import UserError
from pconv.nn.perturbation import Perturb
from pconv.training import training_loop
from tests.support.cpu_graph import assert_replays
from tests.support.factories import (
    make_run_config,
    make_trainer_and_sampler,
    train_with_interruption,
)
from tests.support.files import append_text, replace_text
from tests.support.processes import TABLE_PATH, run_snakemake

CPU = torch.device("cpu")
NETWORK_CODE = """\
import torch
from torch import nn


class G(nn.Module):
    def __init__(self, size, classes, latent):
        super().__init__()
        self.size, self.shift = size, nn.Embedding(classes + 1, latent)
        self.layers = nn.Sequential(nn.Linear(latent, 3 * size**2), nn.Dropout(), nn.Tanh())

    def forward(self, z, labels=None):
        z = z if labels is None else z + self.shift(labels)
        return self.layers(z).view(-1, 3, self.size, self.size)


class D(nn.Module):
    def __init__(self, size, classes):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.LeakyReLU())
        self.last = nn.utils.spectral_norm(nn.Conv2d(16, 1, size - 2))

    def forward(self, x, *labels):
        return self.last(self.first(x))


def generator(size, classes, latent):
    return G(size, classes, latent)


def discriminator(size, classes):
    return D(size, classes)


def penalty(discriminator, real, fake):
    mixed = real.lerp(fake, torch.rand(len(real), 1, 1, 1)).requires_grad_()
    (gradient,) = torch.autograd.grad(discriminator(mixed).sum(), mixed, create_graph=True)
    return (gradient.flatten(1).norm(dim=1) - 1).square().mean()
"""
USER_NETWORKS = {"generator": "nets.py:generator", "discriminator": "nets.py:discriminator"}


@pytest.fixture(autouse=True)
def user_code_directory(tmp_path, monkeypatch):
    (tmp_path / "user_code").mkdir()
    monkeypatch.chdir(tmp_path / "user_code")
    Path("nets.py").write_text(NETWORK_CODE)


def make_user_run_config(**train_settings):
    return make_run_config(network=USER_NETWORKS, penalty="nets.py:penalty", **train_settings)


def make_user_trainer(kind):
    return make_trainer_and_sampler(make_run_config(network=USER_NETWORKS, layer={"kind": kind}))


def apply_perturbation(function_name):
    """Return the result of the user function for an input of 1."""
    trainer, _ = make_trainer_and_sampler(make_run_config(layer={"kind": function_name}))
    return trainer.discriminator.blocks[1].conv1.perturb(torch.ones(1))


@pytest.mark.parametrize(("class_count", "precision"), [(0, "fp32"), (2, "mixed")])
def test_replay_equals_eager_for_user_networks_and_penalty(class_count, precision):
    assert_replays(make_user_run_config(precision=precision, ema=0.5, r1=1), class_count)


def test_user_networks_and_penalty_resume_exactly(subset):
    run_config = make_user_run_config(conditional=True, checkpoint_every=3)
    uninterrupted = training_loop.train_run(run_config, subset, Path("a"), CPU)
    resumed = train_with_interruption(run_config, subset, Path("b"), CPU)
    assert resumed.weights_sha256 == uninterrupted.weights_sha256


@pytest.mark.parametrize(("kind", "expected_count"), [("none", 0), ("pconv", 1)])
def test_layer_kind_is_applied_to_user_discriminator(kind, expected_count):
    trainer, _ = make_user_trainer(kind)
    modules = trainer.discriminator.modules()
    assert sum(isinstance(module, Perturb) for module in modules) == expected_count


def test_layer_kind_does_not_affect_initial_state():
    states = [make_user_trainer(kind)[0].state_dict() for kind in ("none", "pconv")]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_user_discriminator_scores_real_and_generated_images_separately():
    trainer, sampler = make_user_trainer("pconv")
    batch_sizes = []
    trainer.discriminator.module.register_forward_pre_hook(
        lambda _, inputs: batch_sizes.append(len(inputs[0]))
    )
    trainer.train_step(sampler.sample(0))
    assert batch_sizes == [4, 4, 4, 4, 8]


def test_file_name_does_not_affect_run_id():
    shutil.copy("nets.py", "moved.py")
    networks = {key: name.replace("nets", "moved") for key, name in USER_NETWORKS.items()}
    run_config = make_run_config(network=networks, penalty="moved.py:penalty")
    assert run_config.id == make_user_run_config().id


def test_edit_of_each_function_changes_run_id():
    run_ids = {make_user_run_config().id}
    for old, new in (("nn.Dropout()", "nn.ReLU()"), ("LeakyReLU", "ELU"), ("- 1)", "- 2)")):
        replace_text("nets.py", old, new)
        run_ids.add(make_user_run_config().id)
    assert len(run_ids) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", nn.Tanh())", ", nn.Sigmoid())", r"generator must output images that span \[−1, 1\]"),
        ("3, self.size, self.size", "3, self.size**2", r"generator must map noise .*\(4, 3, 64\)"),
        ("return G(size, classes, latent)", "return G", "generator must return a torch.nn.Module"),
        ("16, 1, size - 2", "16, 1, 3", "discriminator must output one score per image"),
        ("16, 1, size - 2", "17, 1, 3", r"discriminator failed \(nets.py, line 23\): RuntimeError"),
        ("return D(size, classes)", "return nn.Conv2d(3, 1, size)", "discriminator has nothing to"),
        ("self.last(self.first(x))", "self.first(x).sum((1, 2, 3))", "discriminator has nothing"),
        ("return D(size, classes)", "return nn.Sequential(D(size, 0), nn.Sigmoid())", ".*Sigmoid"),
        (".square().mean()", ".square()", r"penalty must return a tensor with one element.*\(4,\)"),
    ],
)  # fmt: skip
def test_invalid_function_is_rejected_by_name(old, new, message):
    replace_text("nets.py", old, new)
    with pytest.raises(UserError, match=f"^nets.py:{message}"):
        trainer, sampler = make_trainer_and_sampler(make_user_run_config())
        trainer.train_step(sampler.sample(0))


def test_function_hash_is_pinned():
    """The hash depends on `ast.unparse`, which a new Python version may change."""
    Path("ideas.py").write_text(
        "def f(x, ratio):\n"
        """    assert x.dim() == 4, f"{', '.join(map(str, x.shape))} is no batch"\n"""
        "    return (lambda k: x * k)(1 - ratio)\n"
    )
    assert hash_user_function("ideas.py:f").hash == "08e47fb870a9"  # as under Python 3.11


@pytest.fixture
def importing_function():
    """The name of a function that multiplies by 2, through two imported modules."""
    Path("lib/tools").mkdir(parents=True)
    Path("lib/ideas.py").write_text(
        "import unused\nfrom helpers import factor\ndef f(x, ratio): return x * factor()"
    )
    Path("lib/helpers.py").write_text("def factor():\n from tools.more import K\n return K")
    Path("lib/tools/more.py").write_text("K = 2")
    Path("unused.py").write_text("")
    return "lib/ideas.py:f"


def test_comments_and_unused_imports_do_not_affect_hash(importing_function):
    initial_hash = hash_user_function(importing_function).hash
    append_text("lib/helpers.py", "  # a comment")
    append_text("unused.py", "A = 1")
    assert hash_user_function(importing_function).hash == initial_hash


def test_edit_of_imported_module_changes_hash_and_result(importing_function):
    initial_hash = hash_user_function(importing_function).hash
    assert apply_perturbation(importing_function) == 2
    replace_text("lib/tools/more.py", "2", "3")
    assert hash_user_function(importing_function).hash != initial_hash
    assert apply_perturbation(importing_function) == 3


@pytest.fixture(params=["float(open('k.txt').read())", "numpy.loadtxt('k.txt').item()"])
def reading_function(request):
    """The name of a function that multiplies by the number in k.txt."""
    Path("ideas.py").write_text(f"import numpy\ndef f(x, ratio): return x * {request.param}\n")
    Path("k.txt").write_text("2")
    return "ideas.py:f"


def test_undeclared_file_read_is_rejected(reading_function):
    with pytest.raises(UserError, match=r"ideas.py:f reads k.txt.*READS = \['k.txt'\]"):
        apply_perturbation(reading_function)


def test_undeclared_file_read_outside_the_study_is_rejected():
    Path("ideas.py").write_text("def f(x, ratio): return x * float(open('../k.txt').read())\n")
    Path("../k.txt").write_text("2")
    with pytest.raises(UserError, match=r"ideas.py:f reads ../k.txt"):
        apply_perturbation("ideas.py:f")


def test_declared_file_read_is_allowed(reading_function):
    append_text("ideas.py", "READS = ['k.txt']\n")
    assert apply_perturbation(reading_function) == 2


def test_edit_of_declared_file_changes_hash(reading_function):
    append_text("ideas.py", "READS = ['k.txt']\n")
    initial_hash = hash_user_function(reading_function).hash
    Path("k.txt").write_text("3")
    assert hash_user_function(reading_function).hash != initial_hash


@pytest.mark.slow
def test_build_validates_and_trains_user_networks_with_memorization_and_curves(built):
    Path("nets.py").write_text(NETWORK_CODE.replace("nn.Tanh()", "nn.Sigmoid()"))
    settings = f"network: {json.dumps(USER_NETWORKS)}\nevaluate.every: 2\n"
    table = "tables: {pair: {memorization: true, set: {part: train}}}\n"
    append_text("params/scales/tiny.yaml", settings + table)
    output = run_snakemake(ok=False)
    assert "Nothing was started, because:\n- nets.py:generator must output" in output

    Path("nets.py").write_text(NETWORK_CODE)
    run_snakemake(TABLE_PATH, "results/tiny/table2.md", "results/tiny/report.html")
    assert "BatchNorm2d 2" in Path("results/tiny/table2.md").read_text()
    assert "the generator nets.py:generator" in Path("results/tiny/pair.md").read_text()
    assert "Scores during training" in Path("results/tiny/report.html").read_text()
    curve = pd.read_csv("results/tiny/pair.curve.csv")
    assert list(curve) == ["layer", "seed", "iteration", "metric", "value"]
    points = curve.set_index(["layer", "metric", "iteration"])["value"]
    assert set(curve["metric"]) == {"FD-random", "d_train", "d_heldout", "auc"}
    final = pd.read_csv(TABLE_PATH).set_index(["layer", "metric"])["mean"]
    for key in (("PConv", "FD-random"), ("Conv", "auc")):
        assert points[*key, 4] == pytest.approx(final[key])
        assert points[*key, 2] > 0
    assert not list(Path("work").rglob("snapshots/*"))
