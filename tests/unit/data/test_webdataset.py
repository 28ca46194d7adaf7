"""WebDataset's fields, and names that only resemble them."""

import tarfile

import pytest
from webdataset import ShardWriter

from tests.support.dataset_writers import encode_image, write_files
from tests.support.factories import make_image
from tests.support.subsets import (
    IMAGES,
    LABELS,
    assert_import_rejected,
    import_source,
    load_pairs,
    make_expected_pairs,
)

MASKS = [make_image(100 + index) for index in range(len(IMAGES))]


def write_shards(path, image_field, mask_field, mask_count=12, key_period=12, **label_fields):
    path.mkdir()
    with ShardWriter(str(path / "train-%06d.tar"), maxcount=6, verbose=0) as writer:
        for index, image in enumerate(IMAGES):
            sample = {"__key__": f"{index % key_period:06}", image_field: encode_image(image)}
            if index < mask_count:
                sample[mask_field] = encode_image(MASKS[index])
            sample |= {field: labels[index] for field, labels in label_fields.items()}
            writer.write(sample)
    return path


@pytest.mark.parametrize("label_field", ["cls", "label.cls", "species.cls"])
@pytest.mark.parametrize(("mask_count", "key_period"), [(12, 12), (1, 12), (12, 6), (8, 6)])
def test_masks_are_skipped(label_field, mask_count, key_period, tmp_path):
    source = write_shards(
        tmp_path / "source", "png", "seg.png", mask_count, key_period, **{label_field: LABELS}
    )
    assert load_pairs(import_source(source)) == make_expected_pairs()


def test_unpacked_shards_give_same_subset(tmp_path):
    source = write_shards(tmp_path / "source", "png", "seg.png", cls=LABELS)
    for shard in source.iterdir():
        with tarfile.open(shard) as archive:
            archive.extractall(tmp_path / "unpacked", filter="data")
    assert import_source(tmp_path / "unpacked").digest == import_source(source).digest


@pytest.mark.parametrize(
    ("column", "images"), [("png", IMAGES), ("seg.png", MASKS), ("seg", MASKS)]
)
def test_column_selects_image_field(column, images, tmp_path):
    source = write_shards(tmp_path / "source", "png", "seg.png", cls=LABELS)
    assert load_pairs(import_source(source, column=column)) == make_expected_pairs(images)


@pytest.mark.parametrize(
    ("image_field", "mask_field", "column"),
    [("jpg", "png", None), ("left.png", "right.png", None), ("png", "seg.png", "jpg")],
)
def test_ambiguous_or_unknown_image_field_is_rejected(image_field, mask_field, column, tmp_path):
    source = write_shards(tmp_path / "source", image_field, mask_field)
    assert_import_rejected(source, f"fields {image_field}, {mask_field}.*--column", column=column)


def test_labels_option_selects_among_label_fields(tmp_path):
    label_fields = {"coarse.cls": [0] * 12, "fine.cls": LABELS}
    source = write_shards(tmp_path / "source", "png", "seg.png", **label_fields)
    assert_import_rejected(source, r"coarse\.cls, fine\.cls.*--labels")
    assert load_pairs(import_source(source, labels="fine")) == make_expected_pairs()


@pytest.mark.parametrize(
    "names",
    [
        [f"{animal}.{index}.png" for animal in ("cat", "dog") for index in range(6)],
        [f"2024.{month:02}.01 beach.png" for month in range(1, 13)],
        [f"photo{index // 3}_jpg.rf.a{index}f.png" for index in range(12)],
        [*(f"{index}.png" for index in range(11)), "0.edited.png"],
    ],
    ids=["numbered", "dated", "hashed", "one edited copy"],
)
def test_dots_in_ordinary_names_are_not_fields(names, tmp_path):
    assert import_source(write_files(tmp_path / "source", names, IMAGES)).count == 12


def test_img2dataset_directories_are_not_classes(tmp_path):
    names = [f"{index // 6:05}/{index // 6:05}{index % 6:04}.png" for index in range(12)]
    subset = import_source(write_files(tmp_path / "source", names, IMAGES))
    assert (subset.count, list(subset.classes)) == (12, [])


def test_numbered_class_directories_remain_classes(tmp_path):
    names = [f"{index // 6:05}/{index // 6:05}_{index % 6:05}.png" for index in range(12)]
    subset = import_source(write_files(tmp_path / "source", names, IMAGES))
    assert list(subset.classes) == ["00000", "00001"]
