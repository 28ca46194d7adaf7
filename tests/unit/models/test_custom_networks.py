"""User-defined networks: batch size, output range, moving average and preflight."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn

from pconv import load_generator
from pconv.errors import UserError
from pconv.evaluation.memorization import measure_memorization
from pconv.evaluation.sampling import generate_samples
from pconv.models.factory import build_discriminator, build_generator
from pconv.models.network_audit import audit_networks
from pconv.nn.summary import summarize_network
from pconv.records.run_info import RunInfo
from pconv.training import checkpoints, training_loop
from pconv.training.step_comparison import shorten_schedule
from pconv.training.user_code_check import check_user_code
from pconv.training.validation import build_validated_step
from tests.support import gan_networks
from tests.support.cpu_graph import assert_replays, enable_cpu_graphs
from tests.support.factories import make_run_config, make_trainer_and_sampler, slow_case

CPU = torch.device("cpu")
STYLES = ["stylegan2", "r3gan", "sagan"]
VARIANTS_CODE = """
class RebindingSpectralNorm(SpectralNorm):
    def forward(self, x):
        self.layer.u.data, self.layer.v.data = self.layer.u.clone(), self.layer.v.clone()
        return super().forward(x)

def make_hook_generator(*arguments):
    return make_generator(*arguments, nn.utils.spectral_norm)

def make_parametrized_generator(*arguments):
    return make_generator(*arguments, nn.utils.parametrizations.spectral_norm)

def make_wrapper_generator(*arguments):
    return make_generator(*arguments, RebindingSpectralNorm)

def make_reentrant_discriminator(*arguments):
    network = make_r3gan_discriminator(*arguments)
    network.use_reentrant = True
    return network

def make_checkpointed_discriminator(*arguments):
    network = make_stylegan2_discriminator(*arguments)
    network.use_reentrant = False
    return network

def make_ordinary_discriminator(size, classes, *layers):
    return nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), *layers, nn.Conv2d(16, 1, size))

def make_blurring_discriminator(*arguments):
    blur = nn.Conv2d(16, 16, 3, padding=1, groups=16, bias=False).requires_grad_(False)
    blur.weight.copy_(make_blur_kernel())
    return make_ordinary_discriminator(*arguments, blur)

def make_pointwise_discriminator(*arguments):
    layers = Downsample(), ScaledConv(16, 16, 1), nn.Upsample(8)
    return make_ordinary_discriminator(*arguments, *layers)
"""


@pytest.fixture(autouse=True)
def network_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("nets.py").write_text(Path(gan_networks.__file__).read_text() + VARIANTS_CODE)


def make_config(discriminator=None, generator="make_generator", **settings):
    network = {"generator": f"nets.py:{generator}", "latent": 8}
    if discriminator:
        network["discriminator"] = f"nets.py:make_{discriminator}_discriminator"
    return make_run_config(network=network, **settings)


def record_batch_sizes(network):
    batch_sizes = set()
    network.module.register_forward_pre_hook(lambda _, inputs: batch_sizes.add(len(inputs[0])))
    return batch_sizes


def test_memorization_uses_the_training_batch_size(subset):
    discriminator = build_discriminator(make_config("stylegan2", batch=8), 0, CPU)
    batch_sizes = record_batch_sizes(discriminator)
    measure_memorization(discriminator, subset, subset, 0)
    assert batch_sizes == {8}


def test_memorization_perturbs_functional_convolutions(subset):
    discriminator = build_discriminator(make_config("stylegan2", layer={"ratio": 0.5}), 0, CPU)
    values = measure_memorization(discriminator, subset, subset, 0)["values"]
    assert values["auc"] == 0.5
    assert values["auc_perturbed"] != 0.5


def test_sampling_uses_the_training_batch_size():
    generator = build_generator(make_config(batch=12), 0, CPU).eval()
    batch_sizes = record_batch_sizes(generator)
    assert sum(map(len, generate_samples(generator, 270, 0))) == 270
    assert batch_sizes == {12}


def test_unbounded_generator_is_clamped_only_in_eval_mode():
    generator, noise = build_generator(make_config(), 0, CPU), torch.randn(4, 8)
    generator.module[-1].weight.data *= 100
    assert generator(noise).abs().max() > 1
    assert torch.equal(generator.eval()(noise), generator.module(noise).clamp(-1, 1))


@pytest.mark.parametrize("is_custom", [False, True])
def test_conditional_generator_without_labels_names_the_cause(is_custom):
    generator = build_generator(make_config() if is_custom else make_run_config(), 0, CPU)
    generator.classes = 2
    with pytest.raises(ValueError, match=r"needs labels: call generator\(z, labels\).* 0 to 1"):
        generator(torch.zeros(4, generator.latent))


@pytest.mark.parametrize("style", STYLES)
def test_summary_counts_perturbed_convolutions(style):
    discriminator = build_discriminator(make_config(style), 0, CPU)
    *layers, total = summarize_network(discriminator, (3, 8, 8))
    assert sum(layer.perturbed for layer in layers) == total.perturbed == 3


@pytest.mark.parametrize(
    ("style", "layer", "expected_names"),
    [
        (None, {}, ["blocks.0.conv2", "blocks.1.conv1", "blocks.1.conv2"]),
        ("sagan", {}, ["blocks.1.0.layer", "blocks.2.0.layer", "blocks.4"]),
        ("sagan", {"kind": "none"}, []),
    ],
)
def test_run_info_lists_perturbed_layers(style, layer, expected_names, subset):
    run_config = make_config(style, layer=layer, iterations=1)
    training_loop.train_run(run_config, subset, Path("run"), CPU)
    assert RunInfo.load(Path("run")).perturbed_layers == expected_names


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
def test_replayed_steps_equal_eager_steps(style):
    assert_replays(make_config(style, d_steps=1), 0)


@pytest.mark.slow
def test_validation_rejects_replay_that_recomputes_a_checkpoint_with_new_masks(monkeypatch):
    """Checkpointing restores the random state in Python, which a replay does not repeat."""
    enable_cpu_graphs(monkeypatch.setattr)
    trainer, sampler = make_trainer_and_sampler(
        shorten_schedule(make_config("checkpointed", d_steps=1))
    )
    with pytest.raises(UserError, match="the graph's error"):
        build_validated_step("graph", trainer, sampler)


def compute_spectral_norms(generator):
    generator(torch.zeros(4, generator.latent))  # computes the normalized weights
    convs = [module for module in generator.modules() if isinstance(module, nn.Conv2d)]
    return [torch.linalg.matrix_norm(conv.weight.flatten(1), 2).item() for conv in convs]


@pytest.mark.parametrize("variant", ["hook", slow_case("parametrized"), "wrapper"])
def test_averaged_generator_has_unit_spectral_norm(variant, subset):
    name = f"make_{variant}_generator"
    run_config = make_config(generator=name, ema=0.9, learning_rate=0.02)
    training_loop.train_run(run_config, subset, Path("run"), CPU)
    generator = load_generator("run", code=f"nets.py:{name}")
    assert compute_spectral_norms(generator) == pytest.approx([1, 1], abs=1e-3)


def test_unfinished_averaged_generator_has_unit_spectral_norm():
    run_config = make_config(generator="make_hook_generator", ema=0.9)
    trainer, sampler = make_trainer_and_sampler(run_config)
    trainer.train_step(sampler.sample(0))
    run_info = RunInfo.create(run_config, "digest", [])
    run_info.save(Path("run"))
    checkpoints.save_checkpoint(Path("run"), trainer, run_info)
    generator = load_generator("run", code="nets.py:make_hook_generator")
    assert compute_spectral_norms(generator) == pytest.approx([1, 1], abs=1e-3)


def test_exporting_the_average_changes_only_its_singular_vectors():
    trainer, sampler = make_trainer_and_sampler(
        make_config(generator="make_hook_generator", ema=0.9)
    )
    trainer.train_step(sampler.sample(0))
    state, weights = trainer.copy_state(), trainer.g_average.get_weights()
    torch.testing.assert_close(trainer.copy_state(), state, rtol=0, atol=0)
    averages = trainer.g_average.averages
    changed_keys = {key for key in averages if not torch.equal(weights[key], averages[key])}
    assert changed_keys == {f"module.{index}.weight_{name}" for index in (2, 5) for name in "uv"}


def test_preflight_accepts_non_reentrant_checkpointing():
    assert check_user_code(make_config("checkpointed", r1=1), 0) is None


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_preflight_names_the_network_whose_backward_pass_fails():
    with pytest.raises(UserError, match=r"^nets.py:make_reentrant_discriminator failed.*reentrant"):
        check_user_code(make_config("reentrant"), 0)


def test_preflight_uses_the_training_batch_size():
    with pytest.raises(UserError, match=r"make_stylegan2_discriminator failed \(nets.py, line"):
        check_user_code(make_config("stylegan2", batch=10), 0)


@pytest.mark.parametrize(
    ("discriminator", "generator", "reason"),
    [
        ("sagan", "make_generator", "did not perturb 2 of the 3 .*blocks.1.0.layer"),
        ("r3gan", "make_generator", "did not perturb 2 of the 3 .*blocks.1.grouped.layer"),
        ("blurring", "make_generator", r"perturbed the fixed filters .*\(1\)"),
        ("ordinary", "make_hook_generator", "singular vectors"),
        (None, "make_parametrized_generator", "singular vectors"),
        (None, "make_wrapper_generator", "singular vectors"),
    ],
)
def test_audit_finds_affected_networks(discriminator, generator, reason):
    assert re.search(reason, audit_networks(make_config(discriminator, generator, ema=0.5), 0))


@pytest.mark.parametrize(
    ("discriminator", "generator", "settings"),
    [
        ("ordinary", "make_generator", {"ema": 0.5}),
        ("pointwise", "make_hook_generator", {}),
        ("sagan", "make_generator", {"layer": {"kind": "none"}}),
    ],
)
def test_audit_accepts_unaffected_networks(discriminator, generator, settings):
    assert audit_networks(make_config(discriminator, generator, **settings), 0) is None


def test_outdated_standalone_run_is_not_resumed(subset):
    run_config = make_config("sagan")
    run_info = RunInfo.create(run_config, subset.digest, [])
    run_info.model_copy(update={"perturbed_layers": None}).save(Path("run"))
    with pytest.raises(UserError, match=r"is outdated: .* did not perturb"):
        training_loop.train_run(run_config, subset, Path("run"), CPU)
