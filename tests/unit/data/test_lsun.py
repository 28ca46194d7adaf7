"""The LSUN reader and its LMDB index, on small sources in the original layout."""

import hashlib
import os
import shutil
from pathlib import Path
from unittest import mock

import lmdb
import numpy as np
import pytest

from pconv.config.datasets import DatasetConfig
from pconv.data.readers.lmdb_index import LmdbIndex
from pconv.data.readers.lsun import SCENES
from pconv.data.readers.registry import find_source_paths
from tests.support.dataset_writers import encode_image, write_parquet
from tests.support.factories import make_image, write_images
from tests.support.subsets import assert_build_rejected, build_with_reader


def write_scenes(directory, valid_count):
    """Write six entries per scene. Return the lowest-ranked keys, which alone are valid images."""
    valid_keys = []
    for scene in SCENES:
        keys = [f"{scene}/{index:040x}" for index in range(6)]
        ranked_keys = sorted(keys, key=lambda key: hashlib.sha256(f"0:{key}".encode()).digest())
        valid_keys += sorted(ranked_keys[:valid_count])
        path = directory / f"{scene}_train_lmdb"
        with lmdb.open(str(path)) as database, database.begin(write=True) as transaction:
            for index, key in enumerate(keys):
                value = b"never decoded"
                if key in valid_keys:
                    value = encode_image(make_image(index, 16, 12), ("JPEG", "WEBP")[index % 2])
                transaction.put(key[-40:].encode(), value)
    return valid_keys


def test_only_lowest_ranked_keys_are_decoded(raw_directory, replace_with_archive):
    expected_keys = write_scenes(raw_directory, valid_count=2)
    replace_with_archive("tower_train_lmdb")
    subset = build_with_reader("lsun", per_class=2, images=60)
    assert subset.load_keys() == expected_keys
    assert subset.classes == list(SCENES)


def test_mirror_with_original_ids_has_same_selection(raw_directory):
    expected_keys = write_scenes(raw_directory, valid_count=2)
    expected_digest = build_with_reader("lsun", per_class=2).digest
    all_rows = []
    for scene in SCENES:
        path = raw_directory / f"{scene}_train_lmdb"
        with lmdb.open(str(path)) as database, database.begin() as transaction:
            rows = [
                {"bytes": value, "path": f"{key.decode()}.webp"}
                for key, value in transaction.cursor()
            ]
        write_parquet(Path(f"separate/{scene}_train/0.parquet"), rows)
        all_rows += rows
    write_parquet(Path("combined.parquet"), all_rows, np.arange(60) // 6, SCENES)
    for path in ("separate", "combined.parquet"):
        subset = build_with_reader("lsun", per_class=2, images=60, path=path)
        assert subset.load_keys() == expected_keys
        assert subset.digest == expected_digest


def test_images_of_other_datasets_are_not_a_source(raw_directory):
    write_images(raw_directory / "another dataset", 1)
    dataset = DatasetConfig(name="x", reader="lsun", size=8, path=raw_directory.resolve())
    assert find_source_paths(dataset) == []


def test_scene_with_too_few_images_is_rejected(raw_directory):
    write_scenes(raw_directory, valid_count=6)
    assert_build_rejected("too few images for `per_class: 7`: bedroom has 6", "lsun", per_class=7)


@pytest.mark.parametrize(("file_size", "message"), [(9000, "not a valid LMDB"), (0, "empty")])
def test_truncated_lmdb_is_rejected(file_size, message, raw_directory):
    write_scenes(raw_directory, valid_count=6)
    os.truncate(raw_directory / "bridge_train_lmdb/data.mdb", file_size)
    assert_build_rejected(f"bridge_train_lmdb/data.mdb is {message}", "lsun")


def test_missing_scene_is_rejected(raw_directory):
    write_scenes(raw_directory, valid_count=6)
    shutil.rmtree(raw_directory / "kitchen_train_lmdb")
    assert_build_rejected("missing these LSUN scenes: kitchen_train_lmdb", "lsun")


@pytest.fixture(scope="module", params=[0, 1], ids=["LMDB 0.9", "LMDB 1.0"])
def random_lmdb(request, tmp_path_factory):
    """The path of a three-level LMDB, and its items and statistics according to the library."""
    directory = tmp_path_factory.mktemp("lmdb")
    rng = np.random.RandomState(0)
    options = {"map_size": 1 << 27, "lib_version": request.param, "sync": False}
    with lmdb.open(str(directory), **options) as database:
        for _ in range(3):  # Several transactions, so that pages are split, freed and reused.
            with database.begin(write=True) as transaction:
                for _ in range(1000):
                    transaction.put(rng.bytes(100), rng.bytes(rng.choice([0, 50, 3000, 9000])))
                transaction.delete(next(transaction.cursor().iternext(values=False)))
        with database.begin() as transaction:
            return directory / "data.mdb", list(transaction.cursor()), database.stat()


def list_index_entries(path):
    with path.open("rb") as file:
        return [entry for leaf in LmdbIndex(file).iter_leaves() for entry in leaf]


def test_index_matches_lmdb_library(random_lmdb):
    path, expected_items, _ = random_lmdb
    content = path.read_bytes()
    entries = list_index_entries(path)
    actual_items = [(key, content[offset : offset + length]) for key, offset, length in entries]
    assert actual_items == expected_items


def test_index_reads_only_tree_pages(random_lmdb):
    path, _, statistics = random_lmdb
    with mock.patch("os.pread", wraps=os.pread) as pread:
        list_index_entries(path)
    header_read_count = 3
    assert statistics["depth"] >= 3
    assert (
        pread.call_count
        == statistics["branch_pages"] + statistics["leaf_pages"] + header_read_count
    )
