"""What a table's note states about how its runs were produced."""

import pytest

from pconv.analysis.results import load_table_results
from pconv.pipeline.record_index import load_record_index
from pconv.records.run_info import TrainingAttempt
from pconv.records.schema import Measurement
from pconv.records.store import RecordStore
from pconv.report.text.provenance import describe_provenance
from tests.support.fake_results import format_results, make_results
from tests.support.planning import resolve_table
from tests.support.results import load_first_record


def make_attempt(**fields):
    defaults = {"device": "A", "commit": "abc", "libraries": {"torch": "2.16.0"}}
    return TrainingAttempt(time="", iteration=0, threads=1, version="1", **defaults | fields)


@pytest.fixture
def results(study):
    """Two cells of three seeds, all trained in the same environment."""
    results = make_results("pair")
    for run in results.runs:
        run.run_info.starts = [make_attempt()]
    return results


def test_uniform_runs_add_no_sentence(results):
    assert describe_provenance(results) == []


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"device": "B"}, "Devices differ within 1 cell: A (5 runs) and B (1 run)."),
        (
            {"libraries": {"torch": "2.14.1"}},
            "Versions of torch differ within 1 cell: 2.14.1 (1 run) and 2.16.0 (5 runs).",
        ),
        ({"commit": "abc-dirty"}, "pconv had uncommitted changes in 1 run ({run_id})."),
    ],
)
def test_note_names_a_seed_from_another_environment(fields, expected, results):
    run_info = results.runs[0].run_info
    run_info.starts = [make_attempt(**fields)]
    assert expected.format(run_id=run_info.id) in format_results(results).note


def test_note_names_a_run_that_resumed_on_another_device(results):
    results.runs[0].run_info.starts.append(make_attempt(device="B"))
    assert "within 1 cell: A (6 runs) and B (1 run)." in format_results(results).note


def test_note_names_devices_that_differ_between_cells(results):
    for run in results.cell_results[0].runs:
        run.run_info.starts = [make_attempt(device="B")]
    assert "differ between cells: A (3 runs) and B (3 runs)." in format_results(results).note


def get_recorded_note():
    return format_results(load_table_results(load_record_index("tiny"), resolve_table())).note


def test_note_names_a_run_that_was_trained_twice(built):
    _, record = load_first_record()
    record.run.starts[0].time = "2999"
    RecordStore("tiny").add_record(record.run.id, record)
    assert f"more than one record of 1 run ({record.run.id})" in get_recorded_note()


def test_record_that_only_adds_a_measurement_is_not_a_duplicate(built):
    _, record = load_first_record()
    record.measurements.append(Measurement(settings={"samples": 80}, values={"fd": 1}))
    RecordStore("tiny").add_record(record.run.id, record)
    assert "more than one record" not in get_recorded_note()
