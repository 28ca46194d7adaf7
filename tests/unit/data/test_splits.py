"""Distinguishing a source's splits from its classes."""

import shutil

import pytest

from pconv.config.datasets import SourceOptions
from pconv.config.schema import EvaluationConfig
from tests.support.dataset_writers import WRITERS, write_files
from tests.support.subsets import (
    IMAGES,
    LABELS,
    assert_import_rejected,
    import_source,
    load_pairs,
    make_expected_pairs,
)
lazy from pconv.evaluation.image_sets import compare_image_sets


def write_one_image_per_directory(root, directories):
    return write_files(root / "source", [f"{name}/0.png" for name in directories.split()], IMAGES)


@pytest.mark.parametrize(
    ("directories", "split", "expected_classes"),
    [
        ("train/cat train/dog test/cat test/dog", None, "cat dog"),
        ("train/cat train/dog test/eel test/fox", "test", "eel fox"),
        ("train/cat train/dog Validation/eel", "all", "cat dog eel"),
        ("x/train/cat x/train/dog x/valid x/unsorted", None, "cat dog"),
        ("seg_train/seg_train/cat seg_train/seg_train/dog seg_test/seg_test/cat", None, "cat dog"),
        ("cat/train cat/test dog/train dog/test", None, "cat dog"),
        ("train test", None, ""),
        ("train/cat train/dog", "train", "cat dog"),
        ("test/cat test/dog", "test", "cat dog"),
        ("bus car train", None, "bus car train"),
        ("bullet_train test_tube", None, "bullet_train test_tube"),
        ("invalid valid", None, "invalid valid"),
        ("car test train", "none", "car test train"),
        ("car test train", "train", ""),
        ("train/cat train/dog extra/cat", "train", "cat dog"),
        ("train/cat extra/eel extra/fox", "extra", "eel fox"),
    ],
)
def test_splits_are_distinguished_from_classes(directories, split, expected_classes, tmp_path):
    subset = import_source(write_one_image_per_directory(tmp_path, directories), split=split)
    assert subset.classes == expected_classes.split()
    assert subset.count == max(1, len(subset.classes))


@pytest.mark.parametrize(
    ("directories", "split", "message"),
    [
        ("car test train", None, "may be splits or classes. Set `split`"),
        ("train/cat train/dog extra/cat", None, "may be splits or classes"),
        ("val/cat test/cat", None, "no train split among test, val. Set `split`"),
        ("cat dog", "test", "no test split"),
        ("train/cat train/dog test/cat", "val", "no val split"),
    ],
)
def test_ambiguous_or_missing_split_is_rejected(directories, split, message, tmp_path):
    source = write_one_image_per_directory(tmp_path, directories)
    assert_import_rejected(source, message, split=split)


def test_default_split_equals_train_directory(tmp_path):
    source = WRITERS["split_directories"](tmp_path / "source", IMAGES, LABELS)
    from_root = import_source(source)
    from_train_directory = import_source(source / "Train")
    assert from_root.digest == from_train_directory.digest
    assert from_root.load_keys() == from_train_directory.load_keys()


def test_stylegan_shard_directories_are_not_classes(tmp_path):
    source = WRITERS["stylegan"](tmp_path / "source", IMAGES, None)
    assert import_source(source).classes == []
    shutil.unpack_archive(source, tmp_path / "extracted")
    (tmp_path / "extracted/dataset.json").unlink()
    assert import_source(tmp_path / "extracted").classes == []


def test_ffhq_shard_directories_are_not_classes(tmp_path):
    source = write_files(tmp_path / "ffhq", ["00000/00999.png", "01000/01000.png"], IMAGES)
    assert import_source(source).classes == []


def test_split_option_selects_parquet_shards(tmp_path):
    source = WRITERS["parquet_shards"](tmp_path / "source", IMAGES, LABELS)
    assert import_source(source, split="test", labels="none").count == 1


@pytest.mark.parametrize(
    ("split", "images", "labels"),
    [("test", IMAGES[:2], LABELS[:2]), ("all", IMAGES + IMAGES[:2], LABELS + LABELS[:2])],
)
def test_split_option_selects_arrays(split, images, labels, tmp_path):
    source = WRITERS["keras_npz"](tmp_path / "source", IMAGES, LABELS)
    assert load_pairs(import_source(source, split=split)) == make_expected_pairs(images, labels)


@pytest.mark.parametrize(("split", "image_count"), [(None, 12), ("validation", 3), ("all", 15)])
def test_split_option_selects_archives(split, image_count, tmp_path):
    WRITERS["zip"](tmp_path / "source/train", IMAGES, LABELS)
    WRITERS["zip"](tmp_path / "source/val", IMAGES[:3], LABELS[:3])
    assert import_source(tmp_path / "source", split=split).count == image_count


def test_split_option_applies_only_to_first_fid_source(tmp_path):
    arrays = WRITERS["keras_npz"](tmp_path / "arrays", IMAGES, LABELS)
    shards = WRITERS["parquet_shards"](tmp_path / "shards", IMAGES, LABELS)
    config = EvaluationConfig(extractor="random")
    result = compare_image_sets(arrays, shards, config, "cpu", False, SourceOptions(split="test"))
    assert result["images"] == [2, 12]
