"""An interrupted `pconv train` resumes, and ends with the weights of an uninterrupted run."""

import json
import resource
import signal
from pathlib import Path

import pandas as pd
import pytest
import safetensors
import torch

import pconv
from pconv.training import training_loop
from tests.support.factories import (
    REGULARIZERS,
    make_run_config,
    make_study,
    slow_case,
    train_with_interruption,
)
from tests.support.files import read_weight_files
from tests.support.processes import run_command, start_process, wait_for_process, wait_until

CPU = torch.device("cpu")
SETTINGS = ("train.iterations=300", "train.checkpoint_every=20", "train.augment=true")
TRAIN_COMMAND = ["pconv", "train", "--scale", "tiny", *(f"--set={setting}" for setting in SETTINGS)]


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """A study with one finished run, in `uninterrupted`."""
    directory = make_study(tmp_path_factory.mktemp("resume"))
    run_command(*TRAIN_COMMAND, "--out", "uninterrupted", cwd=directory)
    return directory


@pytest.fixture
def start_training(study_directory, tmp_path):
    """A function that starts the same run in `tmp_path`."""

    def start(*arguments, **options):
        command = *TRAIN_COMMAND, "--out", tmp_path, *arguments
        return start_process(*command, cwd=study_directory, **options)

    return start


def list_checkpoint_files(run_directory):
    return sorted(run_directory.glob("checkpoint-*.safetensors"))


def read_run_json(run_directory):
    return json.loads((run_directory / "run.json").read_text())


def signal_after_two_checkpoints(process, run_directory, signal_number):
    wait_until(lambda: len(list_checkpoint_files(run_directory)) > 1)
    process.send_signal(signal_number)
    return wait_for_process(process, ok=False)


def assert_equals_uninterrupted_run(run_directory, study_directory):
    weight_files = read_weight_files(run_directory)
    assert len(weight_files) == 2
    assert weight_files == read_weight_files(study_directory / "uninterrupted")
    iterations = pd.read_csv(run_directory / "log.csv")["iteration"]
    assert iterations.is_unique
    assert iterations.is_monotonic_increasing
    assert (iterations.min(), iterations.max()) == (1, 300)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, slow_case(signal.SIGINT)])
def test_signal_saves_checkpoint_before_exit(
    signal_number, start_training, study_directory, tmp_path
):
    output = signal_after_two_checkpoints(start_training(), tmp_path, signal_number)
    saved_iteration = read_run_json(tmp_path)["iteration"]
    assert f"Saved iteration {saved_iteration}" in output

    wait_for_process(start_training())
    attempts = read_run_json(tmp_path)["starts"]
    assert [attempt["iteration"] for attempt in attempts] == [0, saved_iteration]
    logged_iterations = set(pd.read_csv(tmp_path / "log.csv")["iteration"])
    assert {saved_iteration, saved_iteration + 1} <= logged_iterations
    assert_equals_uninterrupted_run(tmp_path, study_directory)


def test_killed_run_resumes_only_with_same_settings_from_valid_checkpoint(
    start_training, study_directory, tmp_path
):
    signal_after_two_checkpoints(start_training(), tmp_path, signal.SIGKILL)
    previous_path, latest_path = list_checkpoint_files(tmp_path)[-2:]
    with safetensors.safe_open(previous_path, "np") as file:
        saved_info = json.loads(file.metadata()["record"])
    assert saved_info["format"] == 1
    assert saved_info["settings"]["train"]["iterations"] == 300

    output = wait_for_process(start_training("--set", "layer.ratio=0.3"), ok=False)
    assert "belongs to another run: layer.ratio was 0.1, is 0.3" in output

    latest_path.write_bytes(latest_path.read_bytes()[:-9] + b"corrupted")
    output = wait_for_process(start_training())
    assert f"Resuming after iteration {saved_info['iteration']}." in output
    assert_equals_uninterrupted_run(tmp_path, study_directory)


@pytest.mark.slow
def test_failed_checkpoint_write_preserves_previous_checkpoints(
    start_training, study_directory, tmp_path
):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    signal_after_two_checkpoints(start_training(), tmp_path, signal.SIGKILL)
    expected_paths = list_checkpoint_files(tmp_path)
    assert "checkpoint-" in wait_for_process(start_training(preexec_fn=limit_file_size), ok=False)
    assert list_checkpoint_files(tmp_path) == expected_paths
    assert not list(tmp_path.glob(".partial*"))
    wait_for_process(start_training())
    assert_equals_uninterrupted_run(tmp_path, study_directory)


def test_checkpoint_minutes_triggers_checkpoints(study_directory, tmp_path):
    settings = "--set=train.iterations=4000", "--set=train.checkpoint_minutes=0.001"
    command = "pconv", "train", "--scale", "tiny", *settings, "--out", tmp_path
    process = start_process(*command, cwd=study_directory)
    signal_after_two_checkpoints(process, tmp_path, signal.SIGKILL)
    assert 0 < read_run_json(tmp_path)["iteration"] < 4000


@pytest.mark.slow
def test_concurrent_commands_train_run_once(start_training, study_directory, tmp_path):
    for process in [start_training(), start_training()]:
        wait_for_process(process)
    assert len(read_run_json(tmp_path)["starts"]) == 1
    assert_equals_uninterrupted_run(tmp_path, study_directory)


def test_run_json_contains_provenance(study_directory):
    run_info = read_run_json(study_directory / "uninterrupted")
    manifest = json.loads((study_directory / "data/subsets/mine/all/manifest.json").read_text())
    assert run_info["data_digest"] == manifest["digest"]
    assert run_info["settings"]["seed"] == 0
    assert run_info["settings"]["train"]["precision"] == "fp32"
    (attempt,) = run_info["starts"]
    assert attempt["version"] == pconv.__version__
    assert "CPU" in attempt["device"]
    assert {"python", "torch", "numpy"} <= attempt["libraries"].keys()
    if (Path(pconv.__file__).parent.parent / ".git").exists():
        assert len(attempt["commit"].removesuffix("-dirty")) == 40


@pytest.mark.slow
def test_evaluate_command_equals_fid_of_saved_samples(study_directory, tmp_path):
    def run_in_study(*arguments):
        return run_command("pconv", *arguments, cwd=study_directory)

    path = tmp_path / "samples.npy"
    run_in_study("sample", "uninterrupted", "--count", 70, "--out", path)
    actual = run_in_study("evaluate", "uninterrupted", "--scale", "tiny", "--json")
    expected = run_in_study("fid", "data/subsets/mine/all", path, "--extractor", "random", "--json")
    assert json.loads(actual)["value"] == pytest.approx(json.loads(expected)["value"], rel=1e-5)


@pytest.mark.parametrize("regularizer", REGULARIZERS, ids=str)
def test_regularizer_resumes_exactly(regularizer, subset, tmp_path):
    run_config = make_run_config(conditional=True, iterations=9, checkpoint_every=7, **regularizer)
    uninterrupted = training_loop.train_run(run_config, subset, tmp_path / "a", CPU)
    resumed = train_with_interruption(run_config, subset, tmp_path / "b", CPU)
    assert resumed.weights_sha256 == uninterrupted.weights_sha256
