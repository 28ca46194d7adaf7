"""`pconv verify`: a result that differs from its records, or cannot be checked, fails."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from pconv.records.store import RecordStore
from tests.support.files import read_directory, replace_text
from tests.support.processes import TABLE_PATH, run_command, run_pconv
from tests.support.results import RESULTS, load_first_record, write_table

pytestmark = pytest.mark.usefixtures("built")


def delete_all_but(suffix):
    for path in RESULTS.glob("pair.*"):
        if path.name != f"pair{suffix}":
            path.unlink()


def scale_means(factor):
    frame = pd.read_csv(TABLE_PATH)
    frame.assign(mean=frame["mean"] * factor).to_csv(TABLE_PATH, index=False)


def test_retraining_reproduces_the_recorded_score():
    expected_files = read_directory("results")
    row = pd.read_csv("results/tiny/pair.runs.csv").iloc[1]
    output = run_command("pconv", "verify", "--retrain", row["run"])
    assert output.count(f"{row['value']:.6g}") == 2
    assert "equal, bit for bit" in output
    assert read_directory("results") == expected_files


def test_retraining_fails_if_the_recorded_score_is_wrong():
    path, record = load_first_record()
    path.unlink()
    record.measurements[0].values["fd"] *= 0.999
    RecordStore("tiny").add_record(record.run.id, record)
    write_table()
    output = run_pconv("verify", "--retrain", record.run.id, ok=False)
    assert "follows from the records" in output
    assert "The scores differ, although both trainings ran on" in output


def test_unknown_run_id_is_rejected():
    assert "has a recorded run 'nonsense'" in run_pconv("verify", "--retrain", "nonsense", ok=False)


@pytest.mark.parametrize("suffix", [".csv", ".runs.csv", ".md", ".tex", ".tabular.tex"])
def test_any_text_file_of_a_renamed_table_fails(suffix):
    delete_all_but(suffix)
    replace_text("params/tables.yaml", "  pair:", "  couple:")
    expected = f"pair{suffix} cannot be checked, because params/tables.yaml defines no table"
    assert expected in run_pconv("verify", ok=False)


def test_results_of_a_removed_scale_fail():
    Path("params/scales/tiny.yaml").unlink()
    assert "not the directory of any scale" in run_pconv("verify", ok=False)


def test_copy_in_a_nested_directory_fails():
    shutil.copytree(RESULTS, "results/old/tiny")
    assert "results/old/tiny: pair.csv" in run_pconv("verify", ok=False)


def test_records_of_another_scale_do_not_count():
    Path("results/demo").mkdir()
    (RESULTS / "records").rename("results/demo/records")
    assert "2 of its 2 runs have no matching record" in run_pconv("verify", ok=False)


def test_local_subsets_do_not_replace_the_recorded_dataset_version():
    shutil.rmtree(RESULTS / "records/subsets")
    assert "no record of this version of the dataset 'mine'" in run_pconv("verify", ok=False)


def test_figure_without_text_files_fails():
    delete_all_but(".png")
    assert "pair.png cannot be checked" in run_pconv("verify", ok=False)


@pytest.mark.parametrize("options", [(), ("--scale", "tiny")])
def test_study_without_results_fails(options):
    shutil.rmtree("results")
    assert "Nothing was checked" in run_pconv("verify", *options, ok=False)


def test_output_of_a_custom_rule_is_skipped_by_name():
    (RESULTS / "mine.csv").write_text("a,b\n1,2\n")
    assert "skipped mine.csv, which pconv did not write" in run_pconv("verify")


def test_last_digit_of_a_mean_may_differ():
    scale_means(1 + 1e-15)
    assert "follows from the records" in run_pconv("verify")


def test_changed_mean_fails():
    scale_means(1 + 1e-7)
    assert "pair.csv does not match its records" in run_pconv("verify", ok=False)


def test_removed_row_fails():
    pd.read_csv(TABLE_PATH)[:1].to_csv(TABLE_PATH, index=False)
    assert "pair.csv does not match its records" in run_pconv("verify", ok=False)
