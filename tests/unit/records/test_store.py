"""The limits on the size and the nesting of stored files."""

import json
import os

import pytest

from pconv.errors import CorruptFileError
from pconv.records.schema import RunRecord
from pconv.records.store import is_valid_grid, read_record
from pconv.utils.files import parse_json


@pytest.fixture
def record_path(tmp_path):
    path = tmp_path / "0123456789ab-0123456789ab.json"
    path.touch()
    return path


def test_oversized_record_is_rejected_with_the_limit(record_path):
    os.truncate(record_path, 3_000_000_000)  # a sparse file
    with pytest.raises(CorruptFileError, match="exceed the maximum of 20,000,000"):
        read_record(RunRecord, record_path)


def test_oversized_grid_is_invalid(record_path):
    os.truncate(record_path, 3_000_000_000)
    assert not is_valid_grid(record_path)


@pytest.mark.parametrize("depth", [101, 200_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_deeply_nested_record_is_rejected_with_the_limit(depth, opening, closing, record_path):
    record_path.write_text(f"{opening * depth}1{closing * depth}")
    with pytest.raises(CorruptFileError, match="maximum of 100 levels"):
        read_record(RunRecord, record_path)


def test_json_at_the_maximum_depth_is_accepted():
    text = "[" * 100 + "], [" * 50 + "]" * 100
    assert parse_json(text.encode()) == json.loads(text)
