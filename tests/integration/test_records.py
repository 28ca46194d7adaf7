"""How builds select, copy and validate records."""

import json
import shutil
from pathlib import Path

import pytest

from pconv.config.study import Study
from pconv.pipeline import dvc_stages
from pconv.pipeline.record_index import load_record_index
from pconv.records.schema import DatasetVersion, RunRecord
from pconv.records.store import RecordStore
from tests.support.factories import make_image
from tests.support.files import replace_text
from tests.support.processes import (
    TABLE_PATH,
    parse_job_counts,
    run_pconv,
    run_snakemake,
)

SCALE_FILE = Path("params/scales/tiny.yaml")
RECORDS_DIRECTORY = Path("results/tiny/records")


def test_missing_weights_trigger_no_jobs_when_a_record_exists(built):
    next(Path("work/runs").rglob("generator.safetensors")).unlink()
    assert not parse_job_counts(run_snakemake())


@pytest.mark.slow
def test_new_score_retrains_a_run_with_missing_weights(built):
    next(Path("work/runs").rglob("generator.safetensors")).unlink()
    replace_text(SCALE_FILE, "samples: 70", "samples: 71")
    output = run_snakemake()
    assert parse_job_counts(output)["train"] == 1
    assert output.index("will be trained again: its record is missing") < output.index("Job stats")
    measurements = [
        json.loads(path.read_text())["measurements"] for path in RECORDS_DIRECTORY.glob("*.json")
    ]
    assert sorted(map(len, measurements)) == [1, 1, 1, 2]  # identical weights retain earlier scores


def test_retraining_on_changed_images_is_logged_for_unrecorded_runs(built):
    shutil.rmtree("results")
    make_image(99).save("photos/000.png")
    dvc_stages.ensure_subsets(Study().datasets["mine"])
    output = run_snakemake("-n", TABLE_PATH)
    assert output.count("trained again: the images or labels of mine have changed") == 2


@pytest.mark.parametrize("score", [0.001, 1000.0])
@pytest.mark.parametrize(("year", "is_selected"), [("2000", True), ("2999", False)])
def test_record_with_the_earliest_start_time_is_selected(score, year, is_selected, built):
    table, store = Study().resolve_table("tiny", "pair"), RecordStore("tiny")
    (record,) = store.find_records(RunRecord, table.specs[0].run.id).values()
    record.run.starts[0].time = year + record.run.starts[0].time[4:]
    record.measurements[0].values["fd"] = score
    store.add_record(record.run.id, record)
    match = load_record_index("tiny").find_match(table, table.specs[0])
    assert (match.score.values["fd"] == score) == is_selected


def test_record_with_crlf_line_endings_is_valid(built):
    path, _ = RECORDS_DIRECTORY.glob("*.json")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert run_pconv("verify")


def test_corrupt_record_is_reported(built):
    _, path = RECORDS_DIRECTORY.glob("*.json")
    replace_text(path, '"fd": ', '"fd": 1')
    assert f"The record {path} is corrupt" in run_snakemake(ok=False)
    assert f"The record {path} is corrupt" in run_pconv("verify", ok=False)


@pytest.mark.slow
def test_shared_records_are_copied_to_the_scale(built):
    Path("params/scales/twin.yaml").write_text("extends: tiny")
    for directory in ("work", "data", "photos"):
        shutil.rmtree(directory)
    assert parse_job_counts(run_snakemake("results/twin/pair.csv")) == {"record": 2, "aggregate": 1}
    expected, actual = (
        sorted(path.name for path in Path(f"results/{scale}/records").rglob("*"))
        for scale in ("tiny", "twin")
    )
    assert actual == expected
    assert len(RecordStore("twin").find_records(DatasetVersion, "mine")) == 2


@pytest.mark.slow
def test_verdicts_are_preserved_when_subsets_or_records_are_missing(built):
    shutil.rmtree("data/subsets")
    run_snakemake("results/tiny/report.html")
    verdicts = Path("results/tiny/claims.csv").read_text()
    assert "inconclusive" in verdicts
    shutil.rmtree("work")
    shutil.rmtree(RECORDS_DIRECTORY)
    assert "no record of their runs" in run_snakemake("results/tiny/report.html", ok=False)
    assert Path("results/tiny/claims.csv").read_text() == verdicts
