"""Training on a CUDA GPU."""

import pytest
import torch

from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.config.schema import LAYER_KINDS
from pconv.models.factory import build_discriminator, build_generator
from pconv.torch_utils.devices import full_precision, prepare_device
from pconv.training import training_loop
from pconv.training.cuda_graph import GraphedStep
from pconv.training.step_comparison import find_graph_mismatch, shorten_schedule
from pconv.training.validation import build_validated_step
from tests.support.cpu_graph import FROZEN_INPUTS
from tests.support.factories import (
    REGULARIZERS,
    make_run_config,
    make_trainer_and_sampler,
    train_with_interruption,
)
from tests.support.processes import ROOT

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@full_precision()
def test_outputs_and_gradients_match_cpu():
    run_config = make_run_config(32, layer={"kind": "none"})
    results = []
    z, labels = torch.randn(8, 128), torch.arange(8) % 2
    for device in (CPU, CUDA):
        generator, y = build_generator(run_config, 2, device), labels.to(device)
        scores = build_discriminator(run_config, 2, device)(generator(z.to(device), y), y)
        results.append([scores, *torch.autograd.grad(scores.mean(), generator.linear.weight)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3, check_device=False)


def assert_mode_is_valid(mode, run_config):
    trainer, sampler = make_trainer_and_sampler(
        shorten_schedule(run_config), 2, prepare_device("cuda")
    )
    step = build_validated_step(mode, trainer, sampler)
    assert step(sampler.sample(1)).isfinite().all()


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize("kind", LAYER_KINDS)
def test_graph_is_valid_for_layer_kind(kind, precision):
    run_config = make_run_config(16, layer={"kind": kind}, precision=precision, augment=True)
    assert_mode_is_valid("graph", run_config)


@pytest.mark.parametrize("regularizer", REGULARIZERS, ids=str)
def test_graph_is_valid_for_regularizer(regularizer):
    assert_mode_is_valid("graph", make_run_config(16, **regularizer))


def test_compiled_step_is_valid_with_all_regularizers_in_mixed_precision(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {key: value for regularizer in REGULARIZERS for key, value in regularizer.items()}
    assert_mode_is_valid("compiled", make_run_config(precision="mixed", **settings))


@pytest.mark.parametrize("frozen", FROZEN_INPUTS)
def test_validation_rejects_frozen_input_at_paper_size(frozen):
    run_config = shorten_schedule(PAPER_PROTOCOLS["cifar10"].build_run_spec().run)
    trainer, sampler = make_trainer_and_sampler(run_config, 0, prepare_device("cuda"))
    first_inputs = sampler.sample(0)
    trainer.train_step(first_inputs)
    step = GraphedStep(trainer, first_inputs)
    stale_inputs = {name: getattr(first_inputs, name) for name in FROZEN_INPUTS[frozen]}
    assert find_graph_mismatch(trainer, sampler, step) is None
    assert find_graph_mismatch(
        trainer, sampler, lambda inputs: step(inputs._replace(**stale_inputs))
    )


@pytest.fixture
def gpu_with_16_gb():
    """A limit instead of a measured peak, which would include cuDNN's autotuning workspace."""
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(min(1.0, 15e9 / torch.cuda.mem_get_info()[1]))
    yield prepare_device("cuda")
    torch.cuda.set_per_process_memory_fraction(1.0)
    torch.cuda.empty_cache()


@pytest.mark.parametrize("dataset", PAPER_PROTOCOLS)
def test_paper_networks_train_within_16_gb(dataset, gpu_with_16_gb):
    run_config = PAPER_PROTOCOLS[dataset].build_run_spec().run
    trainer, sampler = make_trainer_and_sampler(run_config, 0, gpu_with_16_gb)
    assert trainer.train_step(sampler.sample(0)).isfinite().all()


def test_resumed_graph_run_reaches_same_weights(subset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    run_config = make_run_config(checkpoint_every=3)
    uninterrupted = training_loop.train_run(
        run_config, subset, tmp_path / "a", CUDA, execution="graph"
    )
    resumed = train_with_interruption(run_config, subset, tmp_path / "b", CUDA, execution="graph")
    assert resumed.weights_sha256 == uninterrupted.weights_sha256
    assert [start.execution for start in resumed.starts] == ["graph", "graph"]
