"""`pconv gc`."""

import re
import shutil
from pathlib import Path

import pytest

from pconv.records.schema import RunRecord
from pconv.records.store import RecordStore
from pconv.utils.locks import acquire_lock
from tests.support.files import append_text, read_directory, replace_text
from tests.support.planning import SCALE_PATH, resolve_table
from tests.support.processes import run_pconv

RUNS_FILE = Path("results/tiny/pair.runs.csv")
# Scale settings that change the ID of every run with PConv, in all tables.
REDEFINED_PCONV = """\
layer: {ratio: 0.3}
axes: {layer: {values: {PConv: {layer.kind: pconv, train.iterations: 5}}}}
"""


@pytest.fixture
def pconv_run(built):
    """The run directory of the cell PConv. Other scales are deleted, since `gc` resolves them."""
    for path in Path("params/scales").iterdir():
        if path.stem not in ("tiny", "demo", "paper"):
            path.unlink()
    return next(Path("work/runs", resolve_table().specs[1].run.id).iterdir())


@pytest.fixture
def unused_run(pconv_run):
    """A recorded run that the params and the built table no longer name."""
    append_text(SCALE_PATH, REDEFINED_PCONV)
    RUNS_FILE.write_text(re.sub("PConv.*\n", "", RUNS_FILE.read_text()))
    return pconv_run


def assert_run_is_kept(run_directory, reason):
    expected_files = read_directory(run_directory)
    output = run_pconv("gc", "--delete")
    assert read_directory(run_directory) == expected_files
    assert re.search(rf"^keep .* {run_directory} .*{reason}", output, re.MULTILINE), output


def test_gc_finds_nothing_after_a_build(built):
    assert "nothing to delete" in run_pconv("gc", "--delete")


def test_listing_gives_each_cell_and_reason_and_deletes_nothing(unused_run):
    output = run_pconv("gc")
    assert re.search(r"keep .*\[tiny: Conv, seed 0 \(pair\)\]  a table uses it", output)
    assert re.search(rf"delete .*{unused_run}  \[mine, .*pconv.*seed 0\]  it is recorded", output)
    assert unused_run.exists()


def test_gc_deletes_only_the_recorded_unused_run(unused_run):
    (used_run,) = set(Path("work/runs").glob("*/*")) - {unused_run}
    preserved_directories = "results", "data", "photos", "work/references", used_run
    expected_files = list(map(read_directory, preserved_directories))
    run_pconv("gc", "--delete")
    assert not unused_run.parent.exists()
    assert list(map(read_directory, preserved_directories)) == expected_files


def test_gc_deletes_a_recorded_run_on_earlier_images(pconv_run):
    store = RecordStore("tiny")
    (record,) = store.find_records(RunRecord, pconv_run.parent.name).values()
    record.run.data_digest = "a" * 64
    store.add_record(record.run.id, record)
    earlier_run = shutil.copytree(pconv_run, pconv_run.with_name("aaaaaaaaaaaa-v1"))
    record.run.save(earlier_run)
    run_pconv("gc", "--delete")
    assert list(pconv_run.parent.iterdir()) == [pconv_run]


def test_run_that_only_a_built_table_names_is_kept(pconv_run):
    append_text(SCALE_PATH, REDEFINED_PCONV)
    assert_run_is_kept(pconv_run, "pair.runs.csv names it")


def test_run_without_a_record_is_kept(unused_run):
    shutil.rmtree("results")
    assert_run_is_kept(unused_run, "no record")


def test_run_whose_record_is_of_other_weights_is_kept(unused_run):
    replace_text(unused_run / "run.json", '"generator": "', '"generator": "0')
    assert_run_is_kept(unused_run, "no record")


def test_run_of_a_scale_that_the_params_do_not_define_is_kept(unused_run):
    Path(SCALE_PATH).rename("params/scales/t.yml")
    assert_run_is_kept(unused_run, "do not define the scale")


def test_run_in_the_work_directory_of_another_study_is_kept(unused_run, tmp_path):
    shutil.copytree("params", tmp_path / "other/params")
    Path("work").symlink_to(Path("work").rename(tmp_path / "other/work"))
    assert_run_is_kept(unused_run, "stored in the study .*other")


@pytest.mark.parametrize("name", ["sweep/a", "single"])
def test_standalone_run_is_kept(name, unused_run):
    standalone_run = shutil.copytree(unused_run, Path("work/runs", name))
    assert_run_is_kept(standalone_run, "not made by a build")


def test_unfinished_run_is_kept(unused_run):
    replace_text(unused_run / "run.json", '"finished"', '"running"')
    assert_run_is_kept(unused_run, "unfinished")


def test_run_with_a_user_file_is_kept(unused_run):
    (unused_run / "notes.txt").write_text("The best run.")
    assert_run_is_kept(unused_run, "contains notes.txt")


@pytest.mark.parametrize("is_named", [False, True])
def test_locked_run_is_kept(is_named, unused_run):
    with acquire_lock(unused_run / ".lock", "a run"):
        output = run_pconv("gc", "--delete", *([unused_run] if is_named else []))
    assert "a process is writing to it" in output
    assert unused_run.exists()


def test_unrecorded_run_is_deleted_by_id(pconv_run):
    shutil.rmtree("results")
    run_pconv("gc", "--delete", pconv_run.parent.name)
    assert not pconv_run.exists()
    assert len(list(Path("work/runs").iterdir())) == 1


@pytest.mark.parametrize("name", ["typo", "", ".", "..", "../../photos", "work/runs"])
def test_unknown_id_is_rejected_before_any_deletion(name, pconv_run):
    output = run_pconv("gc", "--delete", pconv_run.parent.name, name, ok=False)
    assert "is not a run under work/runs" in output
    assert pconv_run.exists()


def test_id_with_two_directories_is_rejected(pconv_run):
    shutil.copytree(pconv_run, pconv_run.with_name("other-v1"))
    assert "2 run directories" in run_pconv("gc", "--delete", pconv_run.parent.name, ok=False)


def test_unreadable_runs_file_is_rejected(unused_run):
    RUNS_FILE.write_text("")
    assert f"{RUNS_FILE} is corrupt" in run_pconv("gc", "--delete", ok=False)


def test_gc_does_not_delete_during_a_build(built):
    with acquire_lock(Path("work/builds/live/.lock"), "a build"):
        assert "A build is in progress" in run_pconv("gc", "--delete", ok=False)


def test_gc_rejects_invalid_params(built):
    append_text("params/scales/tiny.yaml", "color: red\n")
    assert "unknown key" in run_pconv("gc", "--delete", ok=False)
