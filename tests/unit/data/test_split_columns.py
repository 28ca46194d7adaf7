"""Splits that file names or a column assign, instead of directories."""

import pandas as pd
import pytest

from tests.support.dataset_writers import make_hugging_face_dataset, write_files
from tests.support.subsets import IMAGES, LABELS, assert_import_rejected, import_source

SPLITS = ["train", "Train", "test", "train.", "val", "train"] * 2
EXPECTED_ROWS = {
    None: [0, 1, 3, 5, 6, 7, 9, 11],
    "train": [0, 1, 3, 5, 6, 7, 9, 11],
    "test": [2, 8],
    "validation": [4, 10],
    "all": list(range(12)),
}


def write_named_files(path):
    return write_files(path, [f"{split}_{i}.png" for i, split in enumerate(SPLITS)], IMAGES)


def write_metadata(path):
    names = [f"{index}.png" for index in range(12)]
    write_files(path, names, IMAGES)
    frame = pd.DataFrame({"file_name": names, "label": LABELS, "Split": SPLITS})
    frame.to_csv(path / "metadata.csv", index=False)
    return path


def write_parquet_column(path):
    dataset = make_hugging_face_dataset(IMAGES, LABELS).add_column("split", SPLITS)
    dataset.to_parquet(path / "train-00000-of-00001.parquet")
    return path


def write_arrow_column(path):
    make_hugging_face_dataset(IMAGES, LABELS).add_column("split", SPLITS).save_to_disk(path)
    return path


WRITERS = [write_named_files, write_metadata, write_parquet_column, write_arrow_column]


@pytest.mark.parametrize("split", EXPECTED_ROWS)
@pytest.mark.parametrize("write_source", WRITERS)
def test_only_requested_split_is_read(write_source, split, tmp_path):
    subset = import_source(write_source(tmp_path / "source"), split=split)
    expected = [IMAGES[row].tobytes() for row in EXPECTED_ROWS[split]]
    assert sorted(map(bytes, subset.load_images())) == sorted(expected)


@pytest.mark.parametrize("write_source", WRITERS)
def test_unknown_split_is_rejected(write_source, tmp_path):
    source = write_source(tmp_path / "source")
    assert_import_rejected(source, "no dev split among test, train, validation", split="dev")


def test_incidental_split_words_select_nothing(tmp_path):
    names = ["train_1.png", "test_tube.png", "bus_1.png"]
    assert import_source(write_files(tmp_path / "source", names, IMAGES)).count == 3


def test_arrow_cache_files_are_not_data(tmp_path):
    source = tmp_path / "source"
    make_hugging_face_dataset(IMAGES, LABELS).save_to_disk(source)
    (source / "cache-0f3a.arrow").write_bytes(next(source.glob("data-*")).read_bytes())
    assert import_source(source).count == 12


def test_truncated_arrow_file_is_rejected(tmp_path):
    source = tmp_path / "source"
    make_hugging_face_dataset(IMAGES, LABELS).save_to_disk(source)
    shard = next(source.glob("data-*"))
    shard.write_bytes(shard.read_bytes()[:-2000])
    assert_import_rejected(source, f"{shard.name}.*Arrow file")
