"""Graph capture and its validation, with the CPU substitute for a CUDA graph."""

from pathlib import Path

import pytest
import torch

from pconv.config.schema import LAYER_KINDS
from pconv.training import optimizer, step_inputs
from pconv.training.cuda_graph import GraphedStep
from pconv.training.step_comparison import SCHEDULE_LENGTH, find_graph_mismatch
from pconv.training.validation import validate_modes
from tests.support.cpu_graph import FROZEN_INPUTS, assert_replays, enable_cpu_graphs
from tests.support.factories import (
    REGULARIZERS,
    make_run_config,
    make_trainer_and_sampler,
    slow_case,
)


@pytest.fixture(autouse=True)
def cpu_graphs(monkeypatch):
    enable_cpu_graphs(monkeypatch.setattr)


@pytest.fixture
def captured_step(cpu_graphs):
    """A trainer after one step, its sampler, and the graph of that step."""
    trainer, sampler = make_trainer_and_sampler(make_run_config(16, iterations=SCHEDULE_LENGTH))
    inputs = sampler.sample(0)
    trainer.train_step(inputs)
    return trainer, sampler, GraphedStep(trainer, inputs)


@pytest.mark.parametrize("class_count", [0, 2])
@pytest.mark.parametrize("kind", LAYER_KINDS)
def test_replay_equals_eager_for_layer_kind(kind, class_count):
    assert_replays(make_run_config(layer={"kind": kind}, augment=True), class_count)


@pytest.mark.parametrize(
    ("class_count", "precision", "kind"),
    [(0, "fp32", "pconv"), slow_case(2, "mixed", "sdrop_random")],
)
@pytest.mark.parametrize("regularizer", REGULARIZERS, ids=str)
def test_replay_equals_eager_for_regularizer(regularizer, class_count, precision, kind):
    run_config = make_run_config(layer={"kind": kind}, precision=precision, **regularizer)
    assert_replays(run_config, class_count)


def test_cpu_graph_freezes_python_float_learning_rate(monkeypatch):
    step, learning_rates = optimizer.Adam.step, []

    def save_learning_rate(config, completed_iterations):
        learning_rates.append(optimizer.get_learning_rate(config, completed_iterations))
        return learning_rates[-1]

    def step_with_float(adam, loss, learning_rate):
        step(adam, loss, learning_rates[-1])

    monkeypatch.setattr(step_inputs, "get_learning_rate", save_learning_rate)
    monkeypatch.setattr(optimizer.Adam, "step", step_with_float)
    with pytest.raises(AssertionError, match="not equal"):
        assert_replays(make_run_config(), 0)


@pytest.mark.parametrize("noise_std", [0, 1e-4])
@pytest.mark.parametrize("frozen", [None, *FROZEN_INPUTS])
def test_validation_distinguishes_frozen_input_from_nondeterminism(
    frozen, noise_std, captured_step
):
    trainer, sampler, graphed_step = captured_step
    captured_inputs, eager_step = sampler.sample(0), trainer.train_step
    stale_inputs = {name: getattr(captured_inputs, name) for name in FROZEN_INPUTS.get(frozen, ())}
    rng = torch.Generator().manual_seed(0)

    def add_noise(inputs):
        noise = noise_std * torch.randn(inputs.real.shape, generator=rng)
        return inputs._replace(real=inputs.real + noise)

    trainer.train_step = lambda inputs: eager_step(add_noise(inputs))
    mismatch = find_graph_mismatch(
        trainer, sampler, lambda inputs: graphed_step(add_noise(inputs)._replace(**stale_inputs))
    )
    assert bool(mismatch) == bool(frozen)


def test_validation_accepts_graph_with_one_transient_error(captured_step):
    trainer, sampler, graphed_step = captured_step
    offsets = iter([0.5])

    def step_with_offset(inputs):
        return graphed_step(inputs._replace(real=inputs.real + next(offsets, 0)))

    assert find_graph_mismatch(trainer, sampler, step_with_offset) is None
    assert next(offsets, None) is None


@pytest.mark.parametrize(
    ("factor", "message"),
    [("torch.rand(()).item()", "reads a tensor's value"), ("random.random()", "outside torch")],
)
def test_uncapturable_user_function_is_reported(factor, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ideas.py").write_text(f"import random, torch\ndef f(x, ratio): return x * {factor}")
    result = validate_modes(make_run_config(layer={"kind": "ideas.py:f"}), 0, "cpu", ["graph"])
    assert message in result.failures["graph"]
