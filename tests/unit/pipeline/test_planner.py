"""The jobs that the planner selects after each kind of change to a built study."""

import shutil
from pathlib import Path

import pytest

from pconv.config import stage_versions
from pconv.config.study import Study
from pconv.pipeline.planner import list_built_tables
from pconv.pipeline.retraining import find_retraining_reason
from pconv.pipeline.study_state import StudyState
from tests.support.factories import make_image
from tests.support.files import append_text, read_directory, replace_text
from tests.support.planning import SCALE_PATH, count_jobs, execute_plan, plan_table, resolve_table

RECORDS = Path("results/tiny/records")
ONE_RUN = {"train": 1, "sample": 1, "evaluate": 1, "record": 1}
TWO_RUNS = dict.fromkeys(ONE_RUN, 2)
TWO_SCORES = {"sample": 2, "evaluate": 2, "record": 2}


def test_unbuilt_table_plans_every_stage(study):
    assert count_jobs(plan_table()) == TWO_RUNS | {"data": 1, "reference": 1}


def test_planning_writes_no_files(study):
    before = read_directory(study)
    plan_table()
    assert read_directory(study) == before


def test_plan_is_immutable(study):
    plan = plan_table()
    with pytest.raises(TypeError):
        del plan.jobs[next(iter(plan.jobs))]


def test_disallowed_compute_plans_no_training(study):
    assert count_jobs(plan_table(allow_compute=False)) == {}


def test_shared_run_is_trained_once_with_the_snapshot_intervals_of_all_tables(study):
    for interval in (1, 2):
        scale = f"extends: tiny\nevaluate: {{every: {interval}}}\n"
        Path(f"params/scales/every{interval}.yaml").write_text(scale)
    plan = plan_table(scale="every1").merge(plan_table(scale="every2"))
    intervals = [
        [spec.evaluate.every for spec in job_spec.curve_specs]
        for key, job_spec in plan.job_specs.items()
        if key.rule == "train"
    ]
    assert intervals == [[1, 2], [1, 2]]


def test_built_table_plans_nothing(built):
    assert count_jobs(plan_table()) == {}


def test_built_tables_are_listed(built):
    assert list_built_tables(Study(), "tiny") == ["pair"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("seeds: [0]", "seeds: [0, 1]", TWO_RUNS),
        ("seeds: [0]", "seeds: [0]\nlayer: {ratio: 0.3}", ONE_RUN),
        ("samples: 70", "samples: 71", TWO_SCORES),
        ("extractor: random", "extractor: random, resize: bilinear", TWO_SCORES | {"reference": 1}),
    ],
    ids=["seed", "layer", "samples", "resize"],
)
def test_changed_setting_plans_only_dependent_jobs(old, new, expected, built):
    replace_text(SCALE_PATH, old, new)
    assert count_jobs(plan_table()) == expected


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("SUBSET", {"data": 1}),
        ("TRAIN", TWO_RUNS),
        ("SAMPLE", TWO_SCORES),
        ("FEATURES", TWO_SCORES | {"reference": 1}),
        ("SCORE", TWO_SCORES),
        ("MEMORIZATION", {}),  # the table does not measure it
    ],
)
def test_incremented_stage_version_plans_only_dependent_jobs(stage, expected, built, monkeypatch):
    monkeypatch.setattr(stage_versions, stage, getattr(stage_versions, stage) + 1)
    assert count_jobs(plan_table()) == expected


def test_incremented_memorization_version_repeats_only_that_measurement(built, monkeypatch):
    append_text(SCALE_PATH, "tables: {table4: {cells: [layer: PConv]}}\n")
    execute_plan(plan_table("table4"))
    assert count_jobs(plan_table("table4")) == {}
    monkeypatch.setattr(stage_versions, "MEMORIZATION", stage_versions.MEMORIZATION + 1)
    assert count_jobs(plan_table("table4")) == {"memorization": 1, "record": 1}


def test_edited_user_function_retrains_only_its_run(built):
    Path("ideas.py").write_text("def half(x, ratio):\n    return x / 2\n")
    append_text("params/tables.yaml", "      - layer: ideas.py:half\n")
    execute_plan(plan_table())
    assert count_jobs(plan_table()) == {}
    replace_text("ideas.py", "/ 2", "/ 30")
    assert count_jobs(plan_table()) == ONE_RUN


@pytest.mark.parametrize(
    ("delete_run", "delete_record", "expected"),
    [(True, False, {}), (False, True, {"record": 1}), (True, True, ONE_RUN)],
)
def test_run_is_retrained_only_if_directory_and_record_are_deleted(
    delete_run, delete_record, expected, built
):
    run_id = resolve_table().specs[0].run.id
    if delete_run:
        shutil.rmtree(Path("work/runs", run_id))
    if delete_record:
        next(RECORDS.glob(f"{run_id}-*")).unlink()
    assert count_jobs(plan_table()) == expected


def test_changed_source_plans_only_the_data_job(built):
    make_image(99).save("photos/000.png")
    assert count_jobs(plan_table()) == {"data": 1}


def test_retraining_reason_names_a_changed_training_method(built, monkeypatch):
    monkeypatch.setattr(stage_versions, "TRAIN", stage_versions.TRAIN + 1)
    assert "training method" in find_retraining_reason(plan_table().runs[0], StudyState())


@pytest.mark.parametrize(
    "pattern", ["work/grids/real-*", f"{RECORDS}/grids/*", f"{RECORDS}/subsets/*"]
)
def test_missing_grid_or_dataset_version_is_restored_by_one_record_job(pattern, built):
    path = next(Path().glob(pattern))
    content = path.read_bytes()
    path.unlink()
    plan = plan_table()
    assert count_jobs(plan) == {"record": 1}
    execute_plan(plan)
    assert path.read_bytes() == content
    assert count_jobs(plan_table()) == {}


def test_missing_grids_plan_nothing_without_weights_or_data(built):
    for directory in ("work", "data", "photos", RECORDS / "grids"):
        shutil.rmtree(directory)
    assert count_jobs(plan_table()) == {}


def test_missing_discriminator_causes_no_retraining(built):
    for path in list(Path("work/runs").rglob("discriminator.safetensors")):
        path.unlink()
    append_text(SCALE_PATH, "evaluate.resize: bilinear\n")
    assert count_jobs(plan_table()) == TWO_SCORES | {"reference": 1}


def test_sample_grid_comes_from_next_seed_if_first_is_unavailable(built):
    for spec in resolve_table().specs:
        shutil.rmtree(Path("work/runs", spec.run.id))
        next(RECORDS.glob(f"grids/{spec.run.id}-*")).unlink()
    replace_text(SCALE_PATH, "seeds: [0]", "seeds: [0, 1]")
    execute_plan(plan_table())
    grid_run_ids = {path.name.partition("-")[0] for path in RECORDS.glob("grids/[!r]*")}
    assert grid_run_ids == {cell.specs[1].run.id for cell in resolve_table().cells}
    assert count_jobs(plan_table()) == {}
