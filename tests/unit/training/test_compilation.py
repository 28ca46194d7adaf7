"""The compiled step and its validation. Only the slow tests generate code with Inductor; the
others trace and partition the same graphs, and run them with eager kernels."""

import shutil
from pathlib import Path

import pytest
import torch
from torch._dynamo.utils import counters

from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.config.schema import LAYER_KINDS
from pconv.errors import UserError
from pconv.nn import generator, resampling
from pconv.training import compilation, execution, training_loop, validation
from pconv.training.compilation import compile_networks
from pconv.training.step_comparison import shorten_schedule
from pconv.training.validation import build_validated_step, validate_modes
from pconv.utils.subprocesses import run_in_subprocess
from tests.support import gan_networks
from tests.support.factories import (
    REGULARIZERS,
    make_run_config,
    make_trainer_and_sampler,
    slow_case,
    train_with_interruption,
)

CPU = torch.device("cpu")
ALL_REGULARIZERS = {key: value for settings in REGULARIZERS for key, value in settings.items()}
USER_CODE = """
import torch
from torch import nn

def jitter(x, ratio):
    return x * (1 + ratio * torch.randn_like(x))

def make_generator(size, classes, latent):
    linear = nn.Linear(latent, 3 * size**2)
    return nn.Sequential(linear, nn.Unflatten(1, (3, size, size)), nn.Tanh())

def make_discriminator(size, classes):
    convolutions = nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 4, 3, padding=1)
    return nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(4 * size**2, 1))

def branch_on_value(x, ratio):
    return x if x.sum() > 0 else -x
"""


@pytest.fixture(autouse=True)
def backend(request, tmp_path, monkeypatch):
    """Use a new compiler state, and validate in this process, where the patches apply."""
    monkeypatch.chdir(tmp_path)
    Path("ideas.py").write_text(USER_CODE)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(validation, "run_in_subprocess", lambda call, *args, **_: call(*args))
    monkeypatch.setattr(validation, "TIMING_TURN_SECONDS", 0)
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setitem(compilation.COMPILE_OPTIONS, "backend", "aot_eager")
        monkeypatch.delitem(compilation.COMPILE_OPTIONS, "options")
    torch.compiler.reset()
    counters.clear()


def validate_compiled_step(run_config, class_count=0):
    trainer, sampler = make_trainer_and_sampler(shorten_schedule(run_config), class_count)
    return build_validated_step("compiled", trainer, sampler)(sampler.sample(1))


def test_compiled_steps_equal_eager_steps_in_float64(float64):
    """The penalties' passes update D's buffers before the backward pass of the first one."""
    run_config = make_run_config(layer={"shortcuts": True, "image": True}, **ALL_REGULARIZERS)
    states = []
    for mode in ("eager", "compiled"):
        trainer, sampler = make_trainer_and_sampler(run_config, 2)
        step = execution.build_step(mode, trainer, sampler.sample(0))
        losses = [step(sampler.sample(index)) for index in range(3)]
        states.append((losses, trainer.state_dict()))
    torch.testing.assert_close(*states, rtol=1e-8, atol=1e-8)
    assert counters["stats"]["unique_graphs"] == 5  # G: 2, D: 2, and D for consistency


@pytest.mark.parametrize(
    ("precision", "uses_inductor"),
    [("mixed", False), slow_case("fp32", True), slow_case("mixed", True)],
)
def test_validation_accepts_correct_compilation(precision, uses_inductor):
    regularizers = ALL_REGULARIZERS if uses_inductor else {}
    run_config = make_run_config(precision=precision, **regularizers)
    assert validate_compiled_step(run_config, 2).isfinite().all()


@pytest.mark.parametrize("precision", ["fp32", "mixed", slow_case("fp32"), slow_case("mixed")])
def test_validation_rejects_incorrect_gradient(precision, monkeypatch):
    def add_with_halved_gradient(x, low_resolution):
        if torch.compiler.is_compiling():
            low_resolution = (low_resolution + low_resolution.detach()) / 2
        return resampling.add_upsampled(x, low_resolution)

    monkeypatch.setattr(generator, "add_upsampled", add_with_halved_gradient)
    with pytest.raises(UserError, match="in the G gradients, the compiled error of"):
        validate_compiled_step(make_run_config(precision=precision))


def test_user_networks_are_compiled():
    network = {
        "generator": "ideas.py:make_generator",
        "discriminator": "ideas.py:make_discriminator",
    }
    assert validate_compiled_step(make_run_config(network=network)).isfinite().all()
    assert counters["stats"]["unique_graphs"] == 4


@pytest.mark.slow
@pytest.mark.parametrize("style", ["stylegan2", "r3gan", "sagan"])
def test_discriminator_with_functional_convolutions_is_compiled(style):
    shutil.copy(gan_networks.__file__, "nets.py")
    run_config = make_run_config(network={"discriminator": f"nets.py:make_{style}_discriminator"})
    assert validate_compiled_step(run_config).isfinite().all()
    assert counters["stats"]["unique_graphs"] == 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*LAYER_KINDS, "ideas.py:jitter"])
def test_layer_kind_compiles_with_masks_sampled_inside_the_network(kind):
    run_config = make_run_config(layer={"kind": kind}, consistency=1)
    assert validate_compiled_step(run_config).isfinite().all()


def test_graph_break_falls_back_to_eager(subset, capsys):
    run_config = make_run_config(layer={"kind": "ideas.py:branch_on_value"})
    run_info = training_loop.train_run(run_config, subset, Path("run"), CPU, execution="compiled")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Execution mode: eager; not compiled, because Unsupported: Data-depend")
    assert run_info.status == "finished"
    assert run_info.starts[0].execution == "eager"


@pytest.mark.slow
def test_missing_compiler_is_reported(monkeypatch):
    monkeypatch.setenv("CXX", "/missing/c++")
    result = run_in_subprocess(
        validate_modes, make_run_config(), 0, "cpu", ["compiled"], quiet=True
    )
    assert "No working C++ compiler" in result.failures["compiled"]


def test_new_input_shape_runs_eagerly_instead_of_recompiling():
    run_config = make_run_config()
    trainer, sampler = make_trainer_and_sampler(run_config)
    step = execution.build_step("compiled", trainer, sampler.sample(0))
    _, larger_sampler = make_trainer_and_sampler(
        run_config.with_settings({"train.g_batch_factor": 3})
    )
    assert step(larger_sampler.sample(0)).isfinite().all()
    assert counters["stats"]["unique_graphs"] == 4


def test_checkpoint_resumes_in_another_mode(subset):
    run_config = make_run_config(checkpoint_every=3)
    run_info = train_with_interruption(
        run_config, subset, Path("run"), CPU, resume_execution="compiled"
    )
    starts = [(start.iteration, start.execution) for start in run_info.starts]
    assert starts == [(0, "eager"), (3, "compiled")]
    assert run_info.status == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset", "class_count"),
    [("cifar10", 0), ("celeba", 0), ("tiny_imagenet", 200), ("celebahq256", 0), ("celebahq512", 0)],
)
def test_paper_networks_compile_once_over_20_steps_with_a_resume(dataset, class_count):
    small_batches = {"train.batch": 1, "train.d_steps": 1}
    run_config = PAPER_PROTOCOLS[dataset].build_run_spec().run.with_settings(small_batches)
    trainer, sampler = make_trainer_and_sampler(run_config, class_count)
    compiled = compile_networks(trainer, sampler.sample(0))
    with torch.compiler.set_stance("fail_on_recompile"):
        for index in range(20):
            if index == 10:
                resumed, _ = make_trainer_and_sampler(run_config, class_count)
                resumed.load_state_dict(trainer.copy_state())
                compiled = compile_networks(resumed, sampler.sample(index))
            assert compiled.train_step(sampler.sample(index)).isfinite().all()
    assert not counters["graph_break"]
    assert counters["stats"]["unique_graphs"] == 4  # each network, in D's update and in G's
