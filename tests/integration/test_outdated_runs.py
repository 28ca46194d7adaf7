"""A study that version 0.4.2 built with custom networks, some of which it trained incorrectly.

Its table `pair` has one run in each of these cells:

- Ordinary: module calls, and `train.ema` without spectral norm.
- Baseline: a discriminator that calls `conv.forward(x)`, without a perturbation.
- Wrapped: the same discriminator with PConv, of which one convolution was not perturbed.
- Averaged: `train.ema` with spectral norm in the generator.
- Registered: a generator that uses a function that a decorator registers.
"""

import re
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import torch

from pconv import load_generator
from pconv.pipeline import audit_job
from pconv.pipeline.plan_messages import list_plan_messages
from pconv.pipeline.planner import plan_runs
from pconv.pipeline.study_state import StudyState
from pconv.records import audits
from pconv.records.run_info import RunInfo
from tests.support.factories import slow_case
from tests.support.files import append_text, read_weight_files
from tests.support.planning import count_jobs, plan_table, resolve_table
from tests.support.processes import ROOT, TABLE_PATH, parse_job_counts, run_pconv, run_snakemake

REASONS = {
    "Wrapped": "did not perturb 1 of the 2 eligible convolutions",
    "Averaged": "averaged the singular vectors",
    "Registered": "its ID has changed",
}


@pytest.fixture(autouse=True)
def old_study(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/fixtures/study-0.4-custom-networks.tar.xz") as archive:
        archive.extractall(tmp_path / "study", filter="data")
    monkeypatch.chdir(tmp_path / "study")


@pytest.fixture
def missing_source():
    """The plan then does not wait for the `data` job, which would read the source again."""
    shutil.rmtree("photos")


def read_runs():
    return pd.read_csv("results/tiny/pair.runs.csv", index_col="networks", dtype={"run": str})


def get_old_directory(cell):
    return next(Path("work/runs", read_runs()["run"][cell]).glob("*-v1"))


def run_audits(monkeypatch):
    monkeypatch.setattr(audit_job, "run_in_subprocess", lambda call, *arguments: call(*arguments))
    monkeypatch.setattr(audit_job, "import_libraries", lambda *_: None)
    audit_job.audit_runs(
        "tiny", [(spec.run, 0) for spec in resolve_table().specs if spec.run.layer.kind != "none"]
    )


def add_child_table(cell):
    """Add a table that fine-tunes the stored run of `cell`."""
    append_text(
        "params/tables.yaml",
        "  child:\n    title: Fine-tuned\n    set: {train.init_from: {table: pair}}\n"
        f"    cells: [networks: {cell}]\n",
    )


def list_retrained_cells(plan):
    train_jobs = (job for key, job in plan.jobs.items() if key.rule == "train")
    return sorted(job.spec.description.split(",")[0] for job in train_jobs)


def test_preview_announces_audit_that_waits_for_data():
    state = StudyState()
    messages = list_plan_messages(plan_runs(resolve_table(), state), state)
    assert any("trained 3 runs with custom networks" in message for message in messages)


def test_networks_that_may_be_affected_are_audited_first(missing_source):
    assert count_jobs(plan_table())["audit"] == 3  # Ordinary, Wrapped and Averaged


@pytest.mark.parametrize("has_weights", [True, slow_case(False)])
def test_only_affected_runs_are_planned_after_the_audit(has_weights, missing_source, monkeypatch):
    if not has_weights:
        shutil.rmtree("work")
    run_audits(monkeypatch)
    assert list_retrained_cells(plan_table()) == sorted(REASONS)
    assert "audit" not in count_jobs(plan_table())


@pytest.mark.parametrize(("cell", "train_job_count"), [("Wrapped", 2), slow_case("Ordinary", 1)])
def test_parent_is_audited_before_fine_tuning(cell, train_job_count, missing_source, monkeypatch):
    add_child_table(cell)
    assert count_jobs(plan_table("child")) == {"audit": 1}
    run_audits(monkeypatch)
    assert count_jobs(plan_table("child"))["train"] == train_job_count


def test_parent_waits_for_the_source_that_identifies_its_run():
    add_child_table("Wrapped")
    assert count_jobs(plan_table("child")) == {"data": 1}


def test_corrupt_audit_is_pending_again(monkeypatch):
    run_audits(monkeypatch)
    for path in Path("results/tiny/records/audits").iterdir():
        path.write_text("{")
    assert audits.is_audit_pending(RunInfo.load(get_old_directory("Wrapped")))


@pytest.mark.parametrize("cell", ["Registered", slow_case("Wrapped"), slow_case("Averaged")])
def test_old_weights_load(cell, monkeypatch):
    run_audits(monkeypatch)
    assert load_generator(get_old_directory(cell))(torch.zeros(2, 4)).shape == (2, 3, 8, 8)


@pytest.mark.slow
def test_build_retrains_affected_runs_once_with_reasons():
    old_runs, old_weights = read_runs(), read_weight_files("work")
    run_snakemake("-n", TABLE_PATH)
    assert not Path("results/tiny/records/audits").exists()

    for path in Path("results/tiny/records/grids").glob("real-*"):
        path.unlink()  # the upgrade step for a private dataset
    output = run_snakemake()
    reasons = dict(
        re.findall(r"^(\w+), seed 0 .*will be trained again: (.*)", output, re.MULTILINE)
    )
    assert reasons.keys() == REASONS.keys()
    assert all(REASONS[cell] in reason for cell, reason in reasons.items())
    assert output.count(": Training ") == len(REASONS)
    is_unchanged = read_runs()["value"] == old_runs["value"]
    assert list(is_unchanged[["Ordinary", "Baseline", "Wrapped", "Averaged"]]) == [
        True,
        True,
        False,
        False,
    ]
    assert parse_job_counts(run_snakemake()) == {}

    run_pconv("verify")
    assert read_weight_files("work").items() > old_weights.items()
    assert load_generator(old_runs["run"]["Wrapped"]).size == 8
