"""Sharing results through git."""

import shutil
from pathlib import Path

import pytest

from pconv.config.study import Study
from tests.support.files import append_text, replace_text
from tests.support.processes import (
    TABLE_PATH,
    parse_job_counts,
    run_command,
    run_pconv,
    run_snakemake,
)

SCALE_FILE = Path("params/scales/tiny.yaml")
RECORDS_DIRECTORY = Path("results/tiny/records")


def run_git(*arguments, **options):
    return run_command(
        "git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments, **options
    )


def commit_results(study):
    run_git("add", "--all", ":!photos", ":!dvc.lock", cwd=study)
    run_git("commit", "--message", "Results", cwd=study)


@pytest.fixture
def clone(built, tmp_path, monkeypatch):
    """A clone of the built study, as the working directory: no images, subsets or weights."""
    skipped_tables = ", ".join(name for name in Study().tables if name != "pair")
    append_text(SCALE_FILE, f"skip: [{skipped_tables}]\n")
    run_git("init")
    commit_results(built)
    run_git("clone", built, tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    return tmp_path / "clone"


@pytest.mark.slow
def test_clone_rebuilds_all_results_from_records(clone, built):
    assert "its 1 result follows from the records" in run_pconv("verify")
    assert set(parse_job_counts(run_snakemake("results/tiny/all.md"))) == {
        "aggregate",
        "claims",
        "collect",
    }
    assert not run_git("status", "--porcelain", "--untracked-files=no")
    run_snakemake("results/tiny/report.html", cwd=built)
    report = "results/tiny/report.html"
    assert Path(report).read_text() == (built / report).read_text()

    replace_text("params/tables.yaml", "Two layers", "Another title")
    assert "pair.md does not match its records" in run_pconv("verify", ok=False)
    assert "train" not in parse_job_counts(run_snakemake("results/tiny/all.md"))
    assert "Another title" in Path("results/tiny/all.md").read_text()
    assert run_pconv("verify")
    assert not Path("data").exists()
    assert not Path("work/runs").exists()


@pytest.mark.slow
def test_records_of_disjoint_seeds_merge_into_one_table(clone, built):
    shutil.copytree(built / "photos", "photos")
    replace_text(SCALE_FILE, "seeds: [0]", "seeds: [0, 1]")
    assert parse_job_counts(run_snakemake("-n", TABLE_PATH))["train"] == 2  # only the new seed
    run_git("checkout", SCALE_FILE)

    run_git("rm", "-r", "results")  # this branch starts without records
    run_git("checkout", "--orphan", "half")
    replace_text(SCALE_FILE, "seeds: [0]", "seeds: [1]")
    run_snakemake()
    commit_results(clone)
    run_git("merge", "--allow-unrelated-histories", "origin/HEAD", ok=False)
    conflicts = run_git("diff", "--name-only", "--diff-filter=U").split()
    assert TABLE_PATH in conflicts
    assert not [name for name in conflicts if "records" in name]

    replace_text(built / SCALE_FILE, "seeds: [0]", "seeds: [0, 1]")
    shutil.copy(built / SCALE_FILE, SCALE_FILE)
    assert parse_job_counts(run_snakemake()) == {"aggregate": 1}
    assert parse_job_counts(run_snakemake(cwd=built))["train"] == 2
    for path in Path("results/tiny").glob("pair.*"):
        assert path.read_bytes() == (built / path).read_bytes(), path
    grids = [path.name for path in (built / RECORDS_DIRECTORY / "grids").iterdir()]
    assert len(grids) == 2
    assert not any(name.startswith("real-") for name in grids)
