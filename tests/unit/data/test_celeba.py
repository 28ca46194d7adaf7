"""The CelebA and CelebA-HQ readers, on small sources in the original layouts."""

import numpy as np
import pytest

from pconv.config.datasets import DatasetConfig
from pconv.data.readers.registry import find_source_paths
from tests.support.dataset_writers import write_parquet
from tests.support.factories import make_image, write_images
from tests.support.subsets import assert_build_rejected, build_with_reader


def test_celeba_zip_equals_directory(raw_directory, replace_with_archive):
    write_images(raw_directory / "img_align_celeba", 4, suffix=".jpg")
    expected_digest = build_with_reader("celeba", images=4).digest
    replace_with_archive("img_align_celeba")
    assert build_with_reader("celeba", images=4).digest == expected_digest


def test_celeba_is_read_from_torchvision_layout(raw_directory):
    write_images(raw_directory / "celeba/img_align_celeba", 4, suffix=".jpg")
    (raw_directory / "celeba/list_attr_celeba.txt").write_text("4")
    assert build_with_reader("celeba", images=4).load_keys() == ["000", "001", "002", "003"]


def test_attribute_files_are_not_a_source(raw_directory):
    (raw_directory / "celeba").mkdir()
    (raw_directory / "celeba/list_attr_celeba.txt").write_text("4")
    assert find_source_paths(DatasetConfig(name="x", reader="celeba", size=8)) == []


def test_throttled_download_is_reported(raw_directory):
    page = "\n<html>Too many users have viewed this</html>"
    (raw_directory / "img_align_celeba.zip").write_text(page)
    assert_build_rejected("img_align_celeba.zip is a web page", "celeba")


@pytest.fixture(params=["celeba", "celebahq"])
def mirror_reader(request, raw_directory):
    """The name of a reader, for which a Parquet mirror of six images in three splits exists."""
    directory = raw_directory / {"celeba": "celeba", "celebahq": "celeba-hq"}[request.param]
    for index, split in enumerate(["test", "train", "valid"]):
        images = [make_image(2 * index), make_image(2 * index + 1)]
        write_parquet(directory / f"data/{split}-00000-of-00001.parquet", images, [0, 1])
    return request.param


def test_mirror_is_read_from_all_splits_without_classes(mirror_reader):
    subset = build_with_reader(mirror_reader, 12, images=6)
    assert np.array_equal(subset.load_images(), [make_image(seed) for seed in range(6)])
    assert subset.classes == []


def test_mirror_with_wrong_image_count_is_rejected(mirror_reader):
    assert_build_rejected("contains 6 images, but `images` is 7", mirror_reader, images=7)


def test_downscaled_mirror_is_rejected(mirror_reader):
    message = "row 0 has a short side of 12 px, but this dataset requires 16"
    assert_build_rejected(message, mirror_reader, 16)


def test_downscaled_copy_requires_min_side(raw_directory):
    write_images(raw_directory / "celeba_hq/train/male", 2)
    assert_build_rejected("000 has a short side of 12 px.*`min_side: 12`", "celebahq", 16)
    assert "Enlarged" in build_with_reader("celebahq", 16, min_side=12).format_summary()


def test_celebahq_layouts_are_equivalent(raw_directory, replace_with_archive):
    write_images(raw_directory / "CelebAMask-HQ/CelebA-HQ-img", 4, suffix=".jpg")
    write_images(raw_directory / "CelebAMask-HQ/CelebAMask-HQ-mask-anno/0", 9)
    expected_digest = build_with_reader("celebahq", images=4).digest

    replace_with_archive("CelebAMask-HQ")
    assert build_with_reader("celebahq", images=4).digest == expected_digest

    (raw_directory / "CelebAMask-HQ.zip").unlink()
    for index, name in enumerate(["val/male", "train/male", "val/female", "train/female"]):
        write_images(raw_directory / "celeba_hq" / name, 1, first=index, suffix=".jpg")
    subset = build_with_reader("celebahq", images=4)
    assert subset.digest == expected_digest
    assert subset.classes == []
