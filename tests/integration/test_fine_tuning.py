"""`train.init_from`: IDs, planning, the initial weights and builds."""

import shutil
from pathlib import Path

import pytest
import torch

from pconv import load_generator
from pconv.commands.options import resolve_run_spec
from pconv.commands.train import train_single_run
from pconv.config.study import Study
from pconv.errors import UserError
from pconv.models.weights import read_weights
from pconv.pipeline.planner import plan_table_jobs
from pconv.pipeline.preflight import Preflight
from pconv.pipeline.study_state import StudyState
from pconv.records.run_info import RunInfo
from pconv.training import training_loop
from pconv.training.fine_tuning import Parent, check_parent
from tests.support.factories import make_run_config, train_with_interruption, write_images
from tests.support.files import append_text, replace_text
from tests.support.processes import parse_job_counts, run_pconv, run_snakemake

CPU = torch.device("cpu")
TRANSFER_SCALE = """
extends: tiny
title: Transfer
tables:
  transfer:
    set: {dataset: target, train.init_from: {table: pair}}
    cells: [layer: [Conv, PConv]]
"""
SCALE_PATH = Path("params/scales/transfer.yaml")


@pytest.fixture
def transfer_study(study):
    write_images(study / "target", 12, first=100)
    append_text("params/datasets.yaml", "  target: {path: target, size: 8}\n")
    SCALE_PATH.write_text(TRANSFER_SCALE)
    return study


@pytest.fixture
def parent(subset, tmp_path):
    training_loop.train_run(make_run_config(seed=3), subset, tmp_path / "parent", CPU)
    return Parent(tmp_path / "parent")


def make_child_config(**settings):
    run_config = make_run_config(init_from={"table": "parents"}, **settings)
    return run_config.model_copy(update={"parent": make_run_config(seed=3)})


def plan_transfer():
    return plan_table_jobs(Study().resolve_table("transfer", "transfer"), StudyState())


def test_parent_has_the_layer_and_seed_of_its_child(transfer_study):
    children = Study().resolve_table("transfer", "transfer").specs
    parents = Study().resolve_table("transfer", "pair").specs
    assert [spec.run.parent.id for spec in children] == [spec.run.id for spec in parents]


def test_run_id_depends_on_the_parent_and_not_on_its_spelling(transfer_study):
    def get_run_id(reference):
        return resolve_run_spec("tiny", None, [f"train.init_from={reference}"], 0).run.id

    assert get_run_id("{table: pair, layer: PConv}") == get_run_id(
        "{table: pair, scale: transfer, layer: PConv}"
    )
    references = "null", "{table: pair, layer: Conv}", "{table: pair, layer: PConv}"
    assert len(set(map(get_run_id, references))) == 3


def test_training_waits_for_the_parent(transfer_study):
    plan = plan_transfer()
    for run in plan.runs:
        dependencies = plan.jobs["train", run.run_id].dependencies
        assert [job.key for job in dependencies][-1] == ("train", run.spec.run.parent.id)


def test_plan_names_the_parents_that_it_excludes(transfer_study):
    append_text(SCALE_PATH, "device: cuda\n")  # so that nothing is timed
    assert "excluded from the estimates: 2." in run_pconv("plan", "--scale", "transfer")


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("{table: transfer}", "its own ancestor"),
        ("{layer: Conv}", "needs `table`"),
        ("{table: piar}", "did you mean 'pair'"),
        ("{table: pair, layer: SDrop}", "selects 0 cells.*{layer: Conv} or {layer: PConv}"),
        ("{table: table6}", "selects 3 cells"),
        ("missing", "missing is neither a run directory nor a run ID"),
    ],
)
def test_invalid_parent_error_names_the_key(transfer_study, reference, expected):
    replace_text(SCALE_PATH, "{table: pair}", reference)
    with pytest.raises(UserError, match=f"transfer.set.train.init_from: .*{expected}"):
        Study().resolve_table("transfer", "transfer")


def test_preflight_rejects_other_widths_before_the_parent_exists(transfer_study):
    replace_text(SCALE_PATH, "dataset: target", "dataset: target, network.latent: 7")
    append_text(SCALE_PATH, "network.conditional: false\n")
    checks = Preflight(is_local=True).select_torch_checks(plan_transfer().job_specs)
    (error,) = set(checks.collect_errors())
    assert "generator.linear.weight has the shape (256, 128) in the parent" in error
    assert "has the shape (256, 7) here" in error


def test_class_count_must_match():
    with pytest.raises(UserError, match=r"is missing in the parent.*network.conditional: false"):
        check_parent(make_child_config(conditional=True), 2, 0)


@pytest.mark.parametrize("ema", [0, 0.9])
def test_training_starts_from_the_parents_weights(parent, subset, tmp_path, ema):
    run_config = make_child_config(learning_rate=1e-9, ema=ema, layer={"kind": "none"})
    training_loop.train_run(run_config, subset, tmp_path / "child", CPU, parent=parent)
    for network_name in ("generator", "discriminator"):
        expected = read_weights(parent.directory, network_name)
        actual = read_weights(tmp_path / "child", network_name)
        keys = [key for key in expected if key.endswith("weight")]
        assert keys
        torch.testing.assert_close([actual[key] for key in keys], [expected[key] for key in keys])


def test_resumed_child_equals_uninterrupted_child(parent, subset, tmp_path):
    run_config = make_child_config(checkpoint_every=3)
    expected = training_loop.train_run(run_config, subset, tmp_path / "a", CPU, parent=parent)
    actual = train_with_interruption(run_config, subset, tmp_path / "b", CPU, parent=parent)
    assert actual.weights_sha256 == expected.weights_sha256


def test_child_of_diverged_parent_is_diverged(parent, subset, tmp_path):
    parent_info = RunInfo.load(parent.directory)
    parent_info.model_copy(update={"status": "diverged"}).save(parent.directory)
    run_info = training_loop.train_run(
        make_child_config(), subset, tmp_path / "a", CPU, parent=parent
    )
    assert (run_info.status, run_info.iteration) == ("diverged", 0)


def test_directory_parent_is_identified_by_its_weights(study, parent):
    shutil.copytree(parent.directory, "copy")
    assignments = ([f"train.init_from={path}"] for path in (parent.directory, "copy"))
    first, second = (resolve_run_spec("tiny", None, item, 0).run for item in assignments)
    assert first.id == second.id

    run_info = RunInfo.load(Path("copy"))
    run_info.model_copy(update={"weights_sha256": {"generator": "0"}}).save(Path("copy"))
    assert resolve_run_spec("tiny", None, ["train.init_from=copy"], 0).run.id != first.id
    with pytest.raises(UserError, match="changed after the run was planned"):
        check_parent(second, 0, 0)


def test_generator_has_class_names_and_loads_from_another_directory(subset, tmp_path):
    run_config = make_run_config(conditional=True)
    directory = tmp_path / "study/work/runs" / run_config.id / "digest-v1"
    training_loop.train_run(run_config, subset, directory, CPU)
    working_directory = Path.cwd()
    assert load_generator(run_config.id, study=tmp_path / "study").class_names == ["a", "b"]
    assert Path.cwd() == working_directory


@pytest.mark.slow
def test_single_run_trains_its_parent_first(transfer_study):
    spec = resolve_run_spec("tiny", "target", ["train.init_from={table: pair, layer: Conv}"], 0)
    assert train_single_run(spec, Path("child")).has_weights
    assert [path.name for path in Path("work/runs").iterdir()] == [spec.run.parent.id]


@pytest.mark.slow
def test_build_follows_the_parents_images_and_rebuilds_from_records(transfer_study):
    target, runs_path = "results/transfer/transfer.csv", Path("results/transfer/transfer.runs.csv")
    run_snakemake(target)
    first_runs = runs_path.read_text()
    assert len(list(Path("work/runs").glob("*/*/run.json"))) == 4
    assert "There is nothing to delete" in run_pconv("gc", "--delete")

    write_images(Path("photos"), 3, first=50)
    assert "the images or labels of its parent have changed" in run_snakemake(target)
    second_runs = runs_path.read_text()
    assert second_runs != first_runs
    assert len(list(Path("work/runs").glob("*/*/run.json"))) == 8

    for directory in ("work", "data", "photos", "target"):
        shutil.rmtree(directory)
    assert "train" not in parse_job_counts(run_snakemake("--force", "--", target))
    assert runs_path.read_text() == second_runs
