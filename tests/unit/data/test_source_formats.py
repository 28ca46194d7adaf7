"""A labeled dataset has the same pixels and classes in every format, or is rejected."""

import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
lazy import datasets

from pconv.config.datasets import DatasetConfig
from pconv.config.schema import EvaluationConfig
from pconv.data.readers.registry import find_source_paths
from tests.support.dataset_writers import WRITERS, encode_image, write_files, write_parquet
from tests.support.subsets import (
    IMAGES,
    LABELS,
    assert_import_rejected,
    import_source,
    load_pairs,
    make_expected_pairs,
)
lazy from pconv.evaluation.image_sets import compare_image_sets

ROW_FORMATS = ["parquet", "parquet_shards", "npy", "npz", "keras_npz"]
ARCHIVE_FORMATS = [
    "zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "stylegan", "webdataset", "zipped_parquet",
]  # fmt: skip
LABEL_FILE_FORMATS = [
    "stylegan", "metadata.csv", "metadata.jsonl", "metadata.parquet", "webdataset",
]  # fmt: skip


@pytest.fixture(scope="module", params=WRITERS)
def labeled_source(request, tmp_path_factory):
    return WRITERS[request.param](tmp_path_factory.mktemp("format") / "source", IMAGES, LABELS)


def test_every_format_has_same_images_and_classes(labeled_source):
    subset = import_source(labeled_source)
    assert load_pairs(subset) == make_expected_pairs()
    assert subset.classes == ["0", "10", "2"]


def test_fid_between_source_and_its_import_is_zero(labeled_source):
    directory = import_source(labeled_source).directory
    config = EvaluationConfig(extractor="random")
    result = compare_image_sets(labeled_source, directory, config, "cpu", False)
    assert result["images"] == [12, 12]
    assert result["value"] == pytest.approx(0, abs=1e-5)


def test_every_format_supports_selection(labeled_source):
    pairs = load_pairs(import_source(labeled_source, per_class=2, classes=["0", "2"]))
    assert len(pairs) == 4
    assert set(pairs) < set(make_expected_pairs())


@pytest.mark.parametrize("fraction", [0, 0.05, 0.5, 0.9])
@pytest.mark.parametrize("source_format", ARCHIVE_FORMATS + ROW_FORMATS)
def test_truncated_file_is_rejected(source_format, fraction, tmp_path):
    source = WRITERS[source_format](tmp_path / "source", IMAGES, LABELS)
    path = max(source.rglob("train*")) if source.is_dir() else source
    os.truncate(path, int(fraction * len(path.read_bytes().rstrip(b"\0"))))
    problem = "not a valid .* truncated" if fraction else "empty"
    assert_import_rejected(source, f"{path.name} is {problem}")


@pytest.mark.parametrize("source_format", ["parquet", "npz", "zip", "tar", "stylegan"])
def test_valid_file_without_images_is_rejected(source_format, tmp_path):
    (tmp_path / "source").mkdir()
    source = WRITERS[source_format](tmp_path / "source", [], [])
    assert_import_rejected(source, "contains no images|images must be uint8")


@pytest.mark.parametrize("source_format", LABEL_FILE_FORMATS + ROW_FORMATS)
def test_missing_label_requires_labels_none(source_format, tmp_path):
    source = WRITERS[source_format](tmp_path / "source", IMAGES, [*LABELS[:4], None, *LABELS[5:]])
    assert_import_rejected(source, r"has no label for \S*(row 4|000004.png|1002.png)\. .*`labels`")
    assert import_source(source, labels="none").count == 12


def test_missing_parquet_shard_is_rejected(tmp_path):
    source = WRITERS["parquet_shards"](tmp_path / "source", IMAGES, LABELS)
    (source / "data/train-00001-of-00002.parquet").unlink()
    assert_import_rejected(source, "only 1 of the 2 shards data/train-")


def test_single_parquet_shard_is_imported_with_warning(tmp_path):
    source = WRITERS["parquet_shards"](tmp_path / "source", IMAGES, LABELS)
    subset = import_source(source / "data/train-00000-of-00002.parquet")
    assert "only 1 of the 2" in subset.format_summary()


def test_git_lfs_pointer_is_rejected(tmp_path):
    (tmp_path / "a.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_import_rejected(tmp_path / "a.parquet", "git lfs pull")


def test_unsupported_file_type_is_rejected(tmp_path):
    (tmp_path / "a.rar").write_text("Rar!")
    assert_import_rejected(tmp_path / "a.rar", "is not a directory, zip, tar")


def test_parquet_with_only_image_paths_is_rejected(tmp_path):
    write_files(tmp_path, ["a.png"], IMAGES)
    source = write_parquet(tmp_path / "a.parquet", [{"path": str(tmp_path / "a.png")}])
    assert_import_rejected(source, "contains only the paths")


def test_parquet_row_without_image_is_rejected(tmp_path):
    source = write_parquet(tmp_path / "a.parquet", [IMAGES[0], None])
    assert_import_rejected(source, "row 1: the row contains no image")


@pytest.mark.parametrize(
    ("source_format", "form"),
    [("parquet_shards", "parquet"), ("npy", "arrays"), ("webdataset", "archives")],
)
def test_images_in_two_formats_require_form_option(source_format, form, tmp_path):
    WRITERS[source_format](tmp_path / "source", IMAGES, LABELS)
    source = write_files(tmp_path / "source", ["preview.png"], IMAGES)
    message = f"`files` .such as preview.png. and `{form}`.* Select one with `form`"
    assert_import_rejected(source, message)
    assert load_pairs(import_source(source, form=form)) == make_expected_pairs()
    assert import_source(source, form="files").count == 1


def test_backup_and_statistics_files_are_skipped(tmp_path):
    source = WRITERS["class_directories"](tmp_path / "source", IMAGES, LABELS)
    shutil.move(shutil.make_archive(tmp_path / "backup", "zip", source), source)
    np.save(source / "features.npy", np.zeros((12, 2048)))
    pq.write_table(pa.table({"score": [1.0]}), source / "scores.parquet")
    (source / "metadata.csv").write_text("file_name,text\n0/000002.png,a caption\n")
    (source / "0/metadata.csv").write_text("camera,lens\nA,B\n")
    subset = import_source(source)
    assert load_pairs(subset) == make_expected_pairs()
    assert "backup.zip" in subset.format_summary()


@pytest.fixture(params=["parquet", "npz"])
def ambiguous_source(request, tmp_path):
    """A source with two image columns and two label columns."""
    path = tmp_path / f"a.{request.param}"
    label_columns = {"fine": LABELS, "coarse": LABELS[::-1]}
    if request.param == "npz":
        pixels = np.array(IMAGES)
        np.savez(path, photo=pixels, mask=pixels[..., 0], **label_columns)
        return path
    encoded_images = list(map(encode_image, IMAGES))
    image_columns = {"photo": encoded_images, "mask": encoded_images[::-1]}
    features = dict.fromkeys(image_columns, datasets.Image())
    features |= dict.fromkeys(label_columns, datasets.ClassLabel(num_classes=11))
    columns = image_columns | label_columns
    datasets.Dataset.from_dict(columns, datasets.Features(features)).to_parquet(path)
    return path


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Select one with `column`"),
        ({"column": "photo"}, "Select one with `labels`"),
        ({"column": "photo", "labels": "other"}, "has no (column|array) other"),
    ],
)
def test_ambiguous_column_error_names_option(settings, message, ambiguous_source):
    assert_import_rejected(ambiguous_source, message, **settings)


def test_options_select_image_and_label_columns(ambiguous_source):
    subset = import_source(ambiguous_source, column="photo", labels="fine")
    assert load_pairs(subset) == make_expected_pairs()


@pytest.mark.parametrize("ambiguous_source", ["npz"], indirect=True)
def test_grayscale_array_is_converted_to_rgb(ambiguous_source):
    subset = import_source(ambiguous_source, column="mask", labels="none")
    assert np.array_equal(subset.load_images()[..., 2], np.array(IMAGES)[..., 0])


def test_two_parquet_datasets_are_not_merged(tmp_path):
    for name in ("cropped", "full"):
        write_parquet(tmp_path / f"source/{name}/train.parquet", IMAGES)
    assert_import_rejected(tmp_path / "source", "several sets of Parquet files")


def test_duplicate_class_names_remain_distinct(tmp_path):
    metadata = {"info": {"features": {"label": {"names": ["crane", "crane"]}}}}
    table = pa.table({"image": list(map(encode_image, IMAGES[:2])), "label": [0, 1]})
    table = table.replace_schema_metadata({"huggingface": json.dumps(metadata)})
    pq.write_table(table, tmp_path / "a.parquet")
    assert import_source(tmp_path / "a.parquet").classes == ["crane 0", "crane 1"]


def test_label_array_is_part_of_source(tmp_path):
    source = WRITERS["npy"](tmp_path / "source", IMAGES, LABELS)
    source_paths = find_source_paths(DatasetConfig(name="x", path=source, size=8))
    assert source_paths[1].name == "train_labels.npy"


def test_label_array_of_wrong_length_is_rejected(tmp_path):
    source = WRITERS["npy"](tmp_path / "source", IMAGES, LABELS[1:])
    assert_import_rejected(source, "one label for each of 12 images")


def test_reimported_subset_retains_classes(tmp_path):
    original = import_source(write_files(tmp_path / "a/source", ["cat/0.png", "dog/1.png"], IMAGES))
    reimported = import_source(original.directory.rename(tmp_path / "subset"))
    assert reimported.digest == original.digest
    assert reimported.classes == ["cat", "dog"]
