"""Selecting an execution mode, caching its validation, and falling back."""

import os
import time
from pathlib import Path

import psutil
import pytest
import torch

from pconv.training import cuda_graph, execution, training_loop, validation
from pconv.training.execution import list_modes_to_validate, rank_modes
from pconv.training.validation import ValidationResult, get_cached_validation
from pconv.utils.subprocesses import SubprocessError, run_in_subprocess
from tests.support.cpu_graph import enable_cpu_graphs
from tests.support.factories import make_run_config
from tests.support.processes import ROOT

CPU = torch.device("cpu")
STEP_SECONDS = {"compiled": 1, "graph": 2, "eager": 3}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")


class ValidationStub:
    """Replaces `run_in_subprocess`. Every validation passes, unless it includes compilation: then
    `compile_outcome` is returned, or raised if it is an exception."""

    def __init__(self):
        self.compile_outcome = ValidationResult(step_seconds=STEP_SECONDS)
        self.requested_modes = []  # of each validation

    def __call__(self, function, run_config, class_count, device_type, modes, **options):
        self.requested_modes.append(list(modes))
        if "compiled" not in modes:
            return ValidationResult(step_seconds={"graph": 2, "eager": 3})
        if isinstance(self.compile_outcome, Exception):
            raise self.compile_outcome
        return self.compile_outcome


@pytest.fixture
def validation_stub(monkeypatch):
    stub = ValidationStub()
    enable_cpu_graphs(monkeypatch.setattr)
    monkeypatch.setattr(validation, "run_in_subprocess", stub)
    return stub


def train_and_get_mode(subset, name="run", **options):
    run_info = training_loop.train_run(make_run_config(), subset, Path(name), CPU, **options)
    return run_info.starts[-1].execution


@pytest.mark.parametrize(
    ("setting", "on_gpu", "on_cpu"),
    [
        ("auto", ["compiled", "graph"], []),
        ("compiled", ["compiled", "graph"], ["compiled"]),
        ("graph", ["graph"], []),
        ("eager", [], []),
    ],
)
def test_setting_selects_modes_to_validate(setting, on_gpu, on_cpu):
    assert list_modes_to_validate(setting, torch.device("cuda")) == on_gpu
    assert list_modes_to_validate(setting, CPU) == on_cpu


def test_only_auto_selects_by_speed():
    result = ValidationResult(step_seconds={"compiled": 0.003, "graph": 0.002, "eager": 0.004})
    assert rank_modes("compiled", result).modes[0] == "compiled"
    selection = rank_modes("auto", result)
    assert selection.modes == ["graph", "eager"]
    assert selection.rejections == {"compiled": "a step takes 3.0 ms, against 2.0 ms in graph mode"}


def test_graph_mode_on_cpu_falls_back_to_eager(subset, capsys):
    assert train_and_get_mode(subset, execution="graph") == "eager"
    assert capsys.readouterr().err == "Execution mode: eager; not graph, because it needs CUDA.\n"


@pytest.fixture
def count_validations(validation_stub):
    """A function that requests a validation, and returns how many have run. One is cached."""

    def request_validation(**settings):
        result = get_cached_validation(make_run_config(**settings), 0, CPU, ["compiled"])
        assert result.step_seconds == STEP_SECONDS
        return len(validation_stub.requested_modes)

    assert request_validation() == 1
    return request_validation


def test_validation_is_shared_by_seeds_and_lengths(count_validations):
    assert count_validations(seed=1, iterations=9) == 1


def test_validation_is_repeated_for_other_training_settings(count_validations):
    assert count_validations(r1=1) == 2


def test_validation_is_repeated_for_other_compiler(count_validations, monkeypatch):
    monkeypatch.setenv("CXX", "/missing/c++")
    assert count_validations() == 2


def test_validation_is_repeated_for_other_torch_version(count_validations, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3")
    assert count_validations() == 2


def test_corrupt_cached_validation_is_replaced(count_validations):
    (path,) = Path("work/proofs").glob("*.json")
    path.write_text("{")
    assert count_validations() == 2


@pytest.mark.parametrize(
    ("outcome", "reason", "is_cached"),
    [
        (ValidationResult(failures={"compiled": "wrong gradient"}), "wrong gradient", True),
        (SubprocessError("ended with exit status -11", -11), "exit status -11", True),
        (SubprocessError("ended with exit status -9", -9), "exit status -9", False),
        (SubprocessError("timed out after 1 s", None), "timed out after 1 s", False),
    ],
    ids=["mismatch", "crash", "kill", "timeout"],
)
def test_failed_compilation_falls_back_to_graph(
    outcome, reason, is_cached, validation_stub, subset, capsys
):
    validation_stub.compile_outcome = outcome
    capsys.readouterr()
    assert train_and_get_mode(subset) == "graph"
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Execution mode: graph; not compiled, because")
    assert reason in line
    assert validation_stub.requested_modes == [["compiled", "graph"], ["graph"]]
    assert bool(list(Path("work/proofs").glob("*.json"))) == is_cached


def test_out_of_memory_is_transient(monkeypatch):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(validation, "compile_networks", raise_out_of_memory)
    result = validation.validate_modes(make_run_config(), 0, "cpu", ["compiled"])
    assert result.failures == {"compiled": "OutOfMemoryError: CUDA out of memory"}
    assert result.is_transient


@pytest.mark.parametrize(("seconds", "reason"), [(0, "OSError: read-only"), (60, "timed out")])
def test_failure_after_validation_falls_back_with_same_weights(
    seconds, reason, validation_stub, subset, monkeypatch, capsys
):
    def fail_after_a_step(trainer, example_inputs):
        monkeypatch.setattr(validation, "TIMEOUT_SECONDS", 600)  # for the next mode
        with trainer.preserve_state():
            trainer.train_step(example_inputs)
            trainer.generator(example_inputs.noise).sum().backward()
            time.sleep(seconds)
            raise OSError("read-only")

    expected = training_loop.train_run(
        make_run_config(), subset, Path("eager"), CPU, execution="eager"
    )
    monkeypatch.setattr(execution, "compile_networks", fail_after_a_step)
    monkeypatch.setattr(validation, "TIMEOUT_SECONDS", 3 if seconds else 600)
    actual = training_loop.train_run(make_run_config(), subset, Path("run"), CPU)
    assert reason in capsys.readouterr().err
    assert actual.starts[0].execution == "graph"
    assert actual.weights_sha256 == expected.weights_sha256


def validate_with_frozen_masks(*arguments):
    replay = cuda_graph.GraphedStep.__call__
    cuda_graph.GraphedStep.__call__ = lambda step, inputs: replay(
        step, inputs._replace(masks=step.static_inputs.masks)
    )
    enable_cpu_graphs()
    return validation.validate_modes(*arguments)


def test_incorrect_graph_is_rejected_in_a_subprocess(subset, monkeypatch, capsys):
    enable_cpu_graphs(monkeypatch.setattr)
    monkeypatch.setattr(validation, "validate_modes", validate_with_frozen_masks)
    assert train_and_get_mode(subset, execution="graph") == "eager"
    assert "not graph, because the graph's error in the" in capsys.readouterr().err


def test_subprocess_crash_is_reported_with_its_exit_status():
    with pytest.raises(SubprocessError, match="exit status -6") as error:
        run_in_subprocess(os.abort, quiet=True)
    assert error.value.exit_status == -6


def test_subprocess_timeout_kills_child_processes():
    with pytest.raises(SubprocessError, match="timed out after 2 s"):
        run_in_subprocess(os.system, "echo $$ > pid; exec sleep 60", timeout=2)
    pid = int(Path("pid").read_text())
    time.sleep(0.2)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
