"""`pconv status`, `pconv plan` and the planner agree about stored results, and name the cause."""

import json
import re
import shutil
from pathlib import Path

import pytest

from pconv.commands import plan
from pconv.config.study import Study
from pconv.data.subset_builder import build_subsets
from pconv.errors import UserError
from pconv.pipeline.record_index import load_record_index
from tests.support.factories import make_image
from tests.support.files import replace_text
from tests.support.planning import SCALE_PATH, count_jobs, execute_plan, plan_table, resolve_table
from tests.support.processes import run_pconv

RECORDS = Path("results/tiny/records")
RUNS_FILE = Path("results/tiny/pair.runs.csv")
ARGUMENTS = ("pair", "--scale", "tiny")


@pytest.fixture(autouse=True)
def skip_timing(monkeypatch):
    monkeypatch.setattr(plan, "_select_estimator", lambda spec: plan.GpuEstimator())


def list_states():
    output = run_pconv("status", *ARGUMENTS, "--json").splitlines()[0]
    return [status["state"] for status in json.loads(output)]


def assert_previews_contain(message):
    for command in ("status", "plan"):
        assert message in " ".join(run_pconv(command, *ARGUMENTS).split())


def delete_directories(*directories):
    for directory in directories:
        shutil.rmtree(directory)


def get_table_digest():
    table = resolve_table()
    return load_record_index("tiny").find_match(table, table.specs[0]).record.run.data_digest[:12]


def add_image_and_build_subsets():
    make_image(99).save("photos/099.png")
    build_subsets(Study().datasets["mine"])


def test_added_image_names_the_dataset_and_the_run_count(built):
    make_image(99).save("photos/099.png")
    assert list_states() == ["waiting", "waiting"]
    assert_previews_contain("'mine' has changed. The build reads the source first, and retrains 2")
    assert re.search(r"To do +Waiting.*\n +pair +0 +0 +0 +2 ", run_pconv("plan", *ARGUMENTS))


def test_changed_subsets_name_the_dataset_and_the_run_count(built):
    add_image_and_build_subsets()
    assert list_states() == ["to do", "to do"]
    assert_previews_contain("2 runs will be trained again: the images or labels of mine")


def test_recorded_runs_wait_for_an_unread_source(built):
    delete_directories("data", "work")
    assert list_states() == ["waiting", "waiting"]
    assert_previews_contain("'mine' has not been read yet")
    build_subsets(Study().datasets["mine"])
    assert list_states() == ["done", "done"]


def test_run_without_weights_or_the_requested_score_is_to_do(built):
    run_directory = Path("work/runs", resolve_table().specs[0].run.id)
    next(run_directory.rglob("generator.safetensors")).unlink()
    replace_text(SCALE_PATH, "samples: 70", "samples: 71")
    assert list_states() == ["to do", "trained"]
    assert_previews_contain("1 run will be trained again: its record is missing a requested score")


def test_records_without_a_dataset_version_wait_for_the_source(built):
    delete_directories("data", "work", "photos", RECORDS / "subsets")
    assert count_jobs(plan_table()) == {"data": 1}
    assert_previews_contain("records/subsets has no version of the dataset 'mine'")


@pytest.mark.parametrize(
    "rename",
    [str.upper, lambda name: name.replace(".json", " (1).json"), lambda name: f"records/{name}"],
    ids=["uppercase", "suffix", "nested"],
)
def test_misnamed_record_is_reported_instead_of_retrained(rename, built):
    delete_directories("work")
    (RECORDS / "records").mkdir()
    path = min(RECORDS.glob("*.json"))
    new_path = path.rename(RECORDS / rename(path.name))
    with pytest.raises(UserError, match=re.escape(f"{new_path} is ignored because of its name")):
        plan_table()


def test_misnamed_dataset_version_is_reported(built):
    delete_directories("data", "work", "photos")
    (path,) = RECORDS.glob("subsets/*")
    path.rename(path.with_name(path.name.upper()))
    with pytest.raises(UserError, match=r"MINE-\w+\.JSON is ignored"):
        plan_table()


@pytest.fixture
def pulled_digests(built):
    """Return the old and new digests, in a study with old subsets and a table from newer images."""
    old_digest = get_table_digest()
    shutil.copytree("data", "old data")
    add_image_and_build_subsets()
    execute_plan(plan_table())
    new_digest = get_table_digest()
    RUNS_FILE.write_text(RUNS_FILE.read_text().replace(old_digest, new_digest))
    delete_directories("data", "photos")
    Path("old data").rename("data")
    return old_digest, new_digest


def test_pulled_table_retains_its_dataset_version(pulled_digests):
    old_digest, new_digest = pulled_digests
    assert get_table_digest() == new_digest
    assert count_jobs(plan_table()) == {}
    assert_previews_contain(f"uses version {new_digest} of the dataset 'mine'")
    RUNS_FILE.unlink()
    assert get_table_digest() == old_digest


@pytest.mark.parametrize("change", ["new seed", "no dataset version"])
def test_pulled_table_is_not_rebuilt_from_old_subsets(change, pulled_digests):
    old_digest, new_digest = pulled_digests
    if change == "new seed":
        replace_text(SCALE_PATH, "seeds: [0]", "seeds: [0, 1]")
    else:
        delete_directories(RECORDS / "subsets")
    with pytest.raises(UserError, match=f"from version {new_digest} .* but version {old_digest}"):
        plan_table()


def test_new_subsets_without_a_source_are_not_ignored(built):
    add_image_and_build_subsets()
    delete_directories("photos")
    with pytest.raises(UserError, match=r"delete results/tiny/\*.runs.csv"):
        plan_table()
    RUNS_FILE.unlink()
    assert count_jobs(plan_table())["train"] == 2


def test_replaced_dataset_version_is_named_when_the_source_exists(built):
    RUNS_FILE.write_text(RUNS_FILE.read_text().replace(get_table_digest(), "a" * 12))
    assert_previews_contain("pair was built from version aaaaaaaaaaaa of the dataset 'mine'")


@pytest.mark.parametrize("link", ["work", "work/runs", "data", "results"])
def test_dangling_link_is_reported_with_its_target(link, study):
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(study / "unmounted")
    expected = f"{link} is a symbolic link to {study / 'unmounted'}, which does not exist"
    assert expected in run_pconv("status", *ARGUMENTS, ok=False)
