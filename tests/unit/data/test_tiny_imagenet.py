"""The Tiny ImageNet reader, on a small source in the original layout."""

from pathlib import Path

import pytest

from tests.support.dataset_writers import write_parquet
from tests.support.factories import make_image, write_images
from tests.support.subsets import build_with_reader

SOURCE = Path("data/raw/tiny-imagenet-200")


@pytest.fixture
def original(raw_directory):
    for wordnet_id in ("n02", "n01"):
        directory = SOURCE / f"train/{wordnet_id}/images"
        directory.mkdir(parents=True)
        make_image(0).save(directory / f"{wordnet_id}_0.JPEG")
        make_image(1).convert("L").save(directory / f"{wordnet_id}_1.JPEG")
        (directory.parent / f"{wordnet_id}_boxes.txt").write_text("0 0 1 1")
    (SOURCE / "wnids.txt").write_text("n02\nn01\n")
    for split in ("val", "test"):
        write_images(SOURCE / split / "images", 3, suffix=".JPEG")
    return build_with_reader("tiny_imagenet", 16)


def test_training_images_are_labeled_by_wordnet_id(original):
    assert original.classes == ["n01", "n02"]
    assert original.load_labels().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_images_directories_are_optional(is_zipped, original, replace_with_archive):
    for path in SOURCE.glob("train/*/images/*"):
        path.rename(path.parent.parent / path.name)
    if is_zipped:
        replace_with_archive(SOURCE.name)
    assert build_with_reader("tiny_imagenet", 16).digest == original.digest


def test_parquet_mirror_equals_original(original):
    images = [path.read_bytes() for path in sorted(SOURCE.glob("train/*/images/*.JPEG"))]
    for split in ("train", "valid"):
        write_parquet(Path(f"mirror/{split}.parquet"), images, [1, 1, 0, 0], ["n02", "n01"])
    assert build_with_reader("tiny_imagenet", 16, path="mirror", images=4).digest == original.digest
