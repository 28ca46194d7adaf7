"""A study of version 0.1, after the manual upgrade that the changelog describes."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from pconv import __version__
from tests.support.files import read_weight_files
from tests.support.processes import (
    ROOT,
    TABLE_PATH,
    run_pconv,
    run_snakemake,
)


def upgrade_study(study, new_study):
    run_pconv("init", new_study)
    for name in ("Snakefile", "dvc.yaml"):
        shutil.copy(new_study / name, study / name)
    shutil.copytree(new_study / "profiles", study / "profiles", dirs_exist_ok=True)
    shutil.rmtree(study / "workflow")


@pytest.mark.slow
def test_upgraded_study_reuses_its_runs_and_checkpoints(tmp_path, monkeypatch):
    """It has two finished runs, one with a user function, and one run stopped at iteration 50."""
    study = tmp_path / "study"
    with tarfile.open(ROOT / "tests/fixtures/study-0.1.tar.xz") as archive:
        archive.extractall(study, filter="data")
    monkeypatch.chdir(study)
    expected_table = pd.read_csv(TABLE_PATH)
    finished_weights = read_weight_files("work")
    upgrade_study(study, tmp_path / "new_study")

    output = run_snakemake(TABLE_PATH, "results/tiny/table6.csv")
    assert output.count(": Training ") == 1
    assert output.count(": Sampling ") == 1
    assert read_weight_files("work").items() > finished_weights.items()
    pd.testing.assert_frame_equal(pd.read_csv(TABLE_PATH), expected_table)
    run_info_path = next(Path("work/runs/cf3be392244b").rglob("run.json"))
    attempts = json.loads(run_info_path.read_text())["starts"]
    actual = [(attempt["version"], attempt["iteration"]) for attempt in attempts]
    assert actual == [("0.1.0", 0), (__version__, 50)]
