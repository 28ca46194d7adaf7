"""Real builds repeat no valid work and retain no stale value.

tests/unit/pipeline/test_planner.py has a fast version of each slow case.
"""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

import pconv
from tests.support.factories import make_image, slow_case
from tests.support.files import append_text, get_modification_times, replace_text
from tests.support.planning import SCALE_PATH
from tests.support.processes import TABLE_PATH, parse_job_counts, run_command, run_snakemake

ARTIFACT_NAMES = ("generator.safetensors", "summary.npz", "score.json")


class ArtifactCounts(NamedTuple):
    runs: int = 0
    references: int = 0
    scores: int = 0


NO_ARTIFACTS = ArtifactCounts()
ONE_RUN = ArtifactCounts(runs=1, scores=1)
ALL_ARTIFACTS = ArtifactCounts(runs=2, references=1, scores=2)


def build_and_count_artifacts(study, **options):
    """Build the table, and return how many artifacts of each type that wrote."""
    before = {name: get_modification_times(study, name).items() for name in ARTIFACT_NAMES}
    run_snakemake(**options)
    changes = (get_modification_times(study, name).items() - before[name] for name in before)
    return ArtifactCounts(*map(len, changes))


def read_means():
    return pd.read_csv(TABLE_PATH)["mean"].tolist()


def test_moved_study_is_up_to_date(built):
    assert not parse_job_counts(run_snakemake())


def test_cosmetic_edits_and_deleted_metadata_trigger_no_jobs(built):
    replace_text(SCALE_PATH, "2e-4}", "0.0002} # the paper's")
    replace_text(SCALE_PATH, "iterations: 4, batch: 4", "batch: 4, iterations: 4")
    append_text("params/tables.yaml", "  again: {title: Again, cells: [layer: PConv]}\n")
    append_text("Snakefile", "# a comment\n")
    shutil.rmtree(".snakemake")
    shutil.rmtree("data/subsets/mine")
    run_command("dvc", "checkout", "subset@mine")
    assert not parse_job_counts(run_snakemake())


def test_new_table_reuses_existing_records(built):
    append_text("params/tables.yaml", "  again: {title: Again, cells: [layer: PConv]}\n")
    assert parse_job_counts(run_snakemake("results/tiny/again.csv")) == {"aggregate": 1}


def test_deleted_results_are_rebuilt_from_artifacts(built):
    shutil.rmtree("results")
    assert build_and_count_artifacts(built) == NO_ARTIFACTS


@pytest.mark.slow
def test_new_seed_trains_only_its_runs(built):
    replace_text(SCALE_PATH, "seeds: [0]", "seeds: [0, 1]")
    assert build_and_count_artifacts(built) == ArtifactCounts(runs=2, scores=2)
    values = pd.read_csv("results/tiny/pair.runs.csv")["value"].to_numpy().reshape(2, 2)
    assert read_means() == pytest.approx(values.mean(1))
    assert pd.read_csv(TABLE_PATH)["std"].tolist() == pytest.approx(values.std(1, ddof=1))


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        slow_case(SCALE_PATH, "seeds: [0]", "seeds: [0]\nlayer: {ratio: 0.3}", ONE_RUN),
        (SCALE_PATH, "samples: 70", "samples: 71", ArtifactCounts(scores=2)),
        slow_case(
            SCALE_PATH,
            "extractor: random",
            "extractor: random, resize: bilinear",
            ArtifactCounts(references=1, scores=2),
        ),
        slow_case(
            "params/datasets.yaml",
            "photos, size: 8",
            "photos, size: 8, per_class: 9",
            ALL_ARTIFACTS,
        ),
    ],
)
def test_changed_setting_recomputes_its_dependents_once(path, old, new, expected, built):
    original_means = read_means()
    replace_text(path, old, new)
    shutil.rmtree(".snakemake")
    assert build_and_count_artifacts(built) == expected
    assert read_means() != original_means
    replace_text(path, new, old)
    assert build_and_count_artifacts(built) == NO_ARTIFACTS
    assert read_means() == original_means


@pytest.mark.slow
def test_table_uses_the_records_of_the_current_dataset_version(built):
    original_means = read_means()
    make_image(99).save("photos/000.png")
    assert re.search("'mine' has changed.*retrains 2 runs", run_snakemake("-n", TABLE_PATH))
    run_snakemake("results/tiny/claims.csv")
    assert set(pd.read_csv("results/tiny/claims.csv")["verdict"]) == {"not run"}
    assert "trained again: the images or labels of mine" in run_snakemake("-n", TABLE_PATH)
    assert build_and_count_artifacts(built) == ALL_ARTIFACTS
    assert read_means() != original_means

    make_image(0).save("photos/000.png")
    assert build_and_count_artifacts(built) == NO_ARTIFACTS
    assert read_means() == original_means

    # Without the data, only the table's last digests select one of the two recorded versions.
    for directory in ("photos", "data", "work"):
        shutil.rmtree(directory)
    run_snakemake()
    assert read_means() == original_means
    Path("results/tiny/pair.runs.csv").unlink()
    assert "different versions of the dataset 'mine'" in run_snakemake(ok=False)


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        slow_case("SUBSET", NO_ARTIFACTS),
        slow_case("TRAIN", ArtifactCounts(runs=2, scores=2)),
        slow_case("FEATURES", ArtifactCounts(references=1, scores=2)),
        ("SCORE", ArtifactCounts(scores=2)),
    ],
)
def test_incremented_stage_version_recomputes_its_dependents(stage, expected, built, tmp_path):
    package_copy = tmp_path / "upgraded/pconv"
    shutil.copytree(Path(pconv.__file__).parent, package_copy, symlinks=False)
    append_text(package_copy / "config/stage_versions.py", f"{stage} += 1\n")
    environment = {"PYTHONPATH": str(package_copy.parent)}
    assert build_and_count_artifacts(built, env=environment) == expected


@pytest.mark.slow
def test_edited_user_function_retrains_only_its_run(built):
    Path("ideas.py").write_text("def half(x, ratio):\n    return x / 2\n")
    append_text("params/tables.yaml", "      - layer: ideas.py:half\n")
    assert build_and_count_artifacts(built) == ONE_RUN
    original_means = read_means()
    replace_text("ideas.py", "/ 2", "/ 3")
    assert build_and_count_artifacts(built) == ONE_RUN
    assert read_means()[:2] == original_means[:2]
    assert read_means()[2] != original_means[2]


@pytest.mark.slow
def test_deleted_run_is_retrained_to_the_same_score(built):
    original_means = read_means()
    run_directory = next(Path("work/runs").iterdir())
    shutil.rmtree(run_directory)
    assert not parse_job_counts(run_snakemake())
    next(Path("results/tiny/records").glob(f"{run_directory.name}-*")).unlink()
    assert build_and_count_artifacts(built) == ONE_RUN
    assert read_means() == original_means


@pytest.mark.parametrize("delete_subsets", [False, True])
def test_changed_path_without_images_is_rejected(delete_subsets, built):
    replace_text("params/datasets.yaml", "path: photos", "path: nowhere")
    if delete_subsets:
        shutil.rmtree("data")
    assert "nowhere, which params/datasets.yaml names, is absent" in run_snakemake(ok=False)


def test_truncated_or_missing_artifacts_are_recomputed(built):
    outputs = [Path(TABLE_PATH), Path("results/tiny/pair.samples.png")]
    original_contents = [path.read_bytes() for path in outputs]
    shutil.rmtree("results")
    first_score, second_score = Path("work/runs").rglob("score.json")
    first_score.with_name("features.npy").write_bytes(b"\x93NUMPY")
    second_score.with_name("grid.png").unlink()
    references, stamps = Path("work").rglob("summary.npz"), Path("work/stamps").rglob("*.csv")
    for path in (first_score, *references, *stamps):
        path.write_bytes(path.read_bytes()[:9])
    assert build_and_count_artifacts(built) == ArtifactCounts(references=1, scores=1)
    assert [path.read_bytes() for path in outputs] == original_contents
