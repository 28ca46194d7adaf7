"""pconv, installed into a new environment."""

import shutil
import sys

import pandas as pd
import pytest

from tests.support.processes import ROOT, run_command

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_builds_a_table(source, tmp_path):
    run_command(sys.executable, "-m", "venv", tmp_path / "environment")
    bin_directory, package = tmp_path / "environment/bin", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run_command(bin_directory / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run_command(bin_directory / "pip", "install", "--no-compile", package)
    study = tmp_path / "study"
    run_command(bin_directory / "pconv", "init", study)
    (study / "params/scales/one.yaml").write_text(
        "{extends: demo, seeds: [0], train: {iterations: 2}, evaluate: {extractor: random}, "
        "tables: {table3: {cells: [layer: PConv], columns: []}}}"
    )
    targets = "results/one/table3.csv", "results/one/report.html"
    run_command(
        bin_directory / "snakemake",
        "--cores",
        2,
        *targets,
        cwd=study,
        env={"PATH": "/usr/bin:/bin"},
    )
    assert pd.read_csv(study / targets[0])["n"].tolist() == [1]
    shutil.rmtree(tmp_path / "environment")
