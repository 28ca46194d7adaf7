"""`build_subsets` rebuilds exactly when the subsets are stale or corrupt."""

import shutil
from pathlib import Path

import pytest

from pconv.config.datasets import DatasetConfig
from pconv.data.subset_builder import build_subsets
from pconv.data.subset_lookup import require_subset
from pconv.data.subset_status import is_ready
from tests.support.factories import write_images
from tests.support.files import read_directory

DATASET = DatasetConfig(name="x", path="photos", size=8)


@pytest.fixture(autouse=True)
def initial_build(raw_directory):
    write_images(Path("photos"), 8)
    build_subsets(DATASET)


def test_built_subsets_are_ready():
    assert is_ready(DATASET)


def test_second_call_writes_nothing():
    expected = read_directory("data")
    build_subsets(DATASET)
    assert read_directory("data") == expected


def test_subsets_are_retained_without_source():
    expected = read_directory("data")
    shutil.rmtree("photos")
    build_subsets(DATASET)
    assert read_directory("data") == expected


def test_changed_source_is_rebuilt():
    write_images(Path("photos"), 1, first=8)
    build_subsets(DATASET)
    assert require_subset(DATASET.get_subset_config()).count == 9


def test_changed_setting_is_rebuilt():
    dataset = DATASET.model_copy(update={"per_class": 4})
    build_subsets(dataset)
    assert require_subset(dataset.get_subset_config()).count == 4


@pytest.mark.parametrize("split", ["all", "half"])
@pytest.mark.parametrize("name", ["images.npy", "labels.npy", "keys.json", "manifest.json"])
def test_truncated_file_is_rebuilt(split, name):
    path = Path("data/subsets/x", split, name)
    expected = path.read_bytes()
    path.write_bytes(expected[:-4])
    build_subsets(DATASET)
    assert path.read_bytes() == expected
