"""Stamp files."""

import os
from pathlib import Path

import pytest

from pconv.config.study import Study
from pconv.pipeline import staleness
from pconv.pipeline.planner import make_table_job_spec
from pconv.pipeline.record_index import load_record_index
from tests.support.files import append_text, replace_text
from tests.support.planning import resolve_table
from tests.support.processes import TABLE_PATH

SOURCES = [Path("results/tiny/pair.md")]
COMBINED_PATH = Path("results/tiny/all.md")


def is_table_up_to_date():
    job_spec = make_table_job_spec(Study(), resolve_table())
    outputs = job_spec.get_output_paths("aggregate")
    return staleness.is_up_to_date(job_spec, load_record_index("tiny"), outputs)


def test_modification_time_does_not_make_table_stale(built):
    os.utime(TABLE_PATH, (0, 0))
    assert is_table_up_to_date()


def test_edited_output_makes_table_stale(built):
    append_text(TABLE_PATH, "\n")
    assert not is_table_up_to_date()


def test_edited_title_makes_table_stale(built):
    replace_text("params/tables.yaml", "Two layers", "Another title")
    assert not is_table_up_to_date()


@pytest.mark.parametrize("pattern", ["results/tiny/records/*.json", "work/stamps/tiny/pair.csv"])
def test_deleted_record_or_stamp_makes_table_stale(pattern, built):
    next(Path().glob(pattern)).unlink()
    assert not is_table_up_to_date()


@pytest.mark.parametrize("path", [SOURCES[0], COMBINED_PATH], ids=["source", "output"])
def test_edit_makes_combined_markdown_stale(path, built):
    staleness.write_combined_markdown(SOURCES, COMBINED_PATH)
    assert staleness.is_combined_markdown_up_to_date(SOURCES, COMBINED_PATH)
    append_text(path, "edited")
    assert not staleness.is_combined_markdown_up_to_date(SOURCES, COMBINED_PATH)
