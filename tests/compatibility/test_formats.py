"""Files that released versions wrote must load in this version."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from pconv import load_generator
from pconv.config.run_spec import RunSpec
from pconv.config.schema import EvaluationConfig
from pconv.data.subset import Subset
from pconv.errors import UserError
from pconv.evaluation.sampling import save_samples
from pconv.models.weights import list_checkpoints, read_weights
from pconv.records.index import get_grid_name, select_record
from pconv.records.run_info import RunInfo
from pconv.records.schema import DatasetVersion, RunRecord
from pconv.records.store import RecordStore
from pconv.training import checkpoints, training_loop
from pconv.training.trainer import GanTrainer
from tests.support.files import replace_text
from tests.support.processes import ROOT

CPU = torch.device("cpu")
EVALUATION_CONFIG = EvaluationConfig(samples=70, extractor="random")


@pytest.fixture(
    params=sorted((ROOT / "tests/fixtures").glob("format*")), ids=lambda path: path.name
)
def fixture_directory(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "fixture_directory")


def test_subset_loads(fixture_directory):
    subset = Subset.load_if_exists(fixture_directory / "subset")
    subset.verify_digest()
    assert (subset.load_images().shape, subset.classes) == ((12, 8, 8, 3), ["a", "b"])
    assert subset.load_keys()[0] == "a/000.png"


def test_checkpoint_loads_exactly_and_resumes(fixture_directory):
    run_directory = fixture_directory / "unfinished"
    run_info = RunInfo.load_if_exists(run_directory)
    assert run_info.settings.id == run_info.id
    trainer = GanTrainer(run_info.settings, 2, CPU)
    checkpoints.restore_checkpoint(run_directory, trainer, run_info)
    saved = safetensors.torch.load_file(*list_checkpoints(run_directory))
    torch.testing.assert_close(trainer.state_dict(), saved, rtol=0, atol=0)
    final_info = training_loop.train_run(
        run_info.settings, Subset.load_if_exists(fixture_directory / "subset"), run_directory, CPU
    )
    assert (final_info.status, [start.iteration for start in final_info.starts]) == (
        "finished",
        [0, 3],
    )


def test_finished_run_generates_the_same_images(fixture_directory):
    save_samples(fixture_directory / "finished", fixture_directory / "actual.npy", 4, "cpu")
    actual, expected = (
        np.load(fixture_directory / name).astype(int) for name in ("actual.npy", "samples.npy")
    )
    assert np.abs(actual - expected).max() <= 1
    assert expected.std() > 1


def test_discriminator_weights_load(fixture_directory):
    assert "projection.weight" in read_weights(fixture_directory / "finished", "discriminator")


def test_record_matches_its_dataset_version_and_grid(fixture_directory, monkeypatch):
    monkeypatch.chdir(fixture_directory)
    store = RecordStore("paper")
    (record,) = store.find_records(RunRecord, "1b81e4adb874").values()
    (dataset_version,) = store.find_records(DatasetVersion, "mine").values()
    assert record.run.settings.id == "1b81e4adb874"
    assert record.log["iteration"] == [1, 4]
    match = select_record(
        store,
        RunSpec(run=record.run.settings, evaluate=EVALUATION_CONFIG),
        False,
        [dataset_version],
    )
    assert match.score.values["fd"] == 1.2601211304339464
    assert len(list(store.find_grids(get_grid_name(record.run)))) == 1


@pytest.mark.parametrize(
    ("file_name", "load"),
    [
        ("subset/manifest.json", Subset.load_if_exists),
        ("unfinished/run.json", RunInfo.load_if_exists),
    ],
)
def test_later_format_is_rejected(fixture_directory, file_name, load):
    path = fixture_directory / file_name
    replace_text(path, '"format": ', '"format": 9')
    with pytest.raises(UserError, match="later version"):
        load(path.parent)


def test_corrupt_weights_are_rejected(fixture_directory):
    (fixture_directory / "finished/generator.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match="missing or corrupt"):
        load_generator(fixture_directory / "finished")


def test_run_json_of_another_program_is_rejected(tmp_path):
    (tmp_path / "run.json").write_text('{"epochs": 3}')
    with pytest.raises(UserError, match="not written by pconv"):
        RunInfo.load_if_exists(tmp_path)
