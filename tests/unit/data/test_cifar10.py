"""The CIFAR-10 reader, and the comparison of a mirror with the published dataset."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pconv.config.datasets import DatasetConfig
from pconv.config.paper_protocol import (
    CIFAR10_DIGESTS,
    CIFAR10_UNORDERED_DIGEST,
    describe_cifar10_deviation,
)
from pconv.data.readers.cifar10 import CLASSES
from pconv.data.subset_lookup import require_subset
from tests.support.dataset_writers import encode_image, write_parquet
from tests.support.factories import make_image
from tests.support.processes import ROOT
from tests.support.subsets import assert_build_rejected, build_with_reader

pytestmark = pytest.mark.usefixtures("raw_directory")

REAL_CIFAR10 = ROOT / "data/raw/cifar-10-batches-bin"
IMAGES = np.stack([make_image(seed, 32, 32) for seed in range(50)])
LABELS = np.arange(50) % 10
TEN_INDICES = list(range(10))
HALF_CONFIG = DatasetConfig(name="x", reader="cifar10", size=32, column="img").get_subset_config(
    "half"
)


@pytest.fixture(params=["bin", "py", "bin archive", "py archive"])
def batch_files(request, raw_directory, replace_with_archive):
    batch_format = request.param.removesuffix(" archive")
    directory = raw_directory / f"cifar-10-batches-{batch_format}"
    directory.mkdir()
    planes = IMAGES.transpose(0, 3, 1, 2).reshape(50, -1)
    batches = {f"data_batch_{index + 1}": np.arange(10) + 10 * index for index in range(5)}
    for name, rows in (batches | {"test_batch": [0]}).items():
        if batch_format == "bin":
            records = np.column_stack([LABELS[rows], planes[rows]]).astype(np.uint8)
            records.tofile(directory / f"{name}.bin")
        else:
            batch = {b"labels": LABELS[rows].tolist(), b"data": planes[rows]}
            (directory / name).write_bytes(pickle.dumps(batch, protocol=2))
    if request.param.endswith("archive"):
        archive_name = "cifar-10-binary" if batch_format == "bin" else "cifar-10-python"
        replace_with_archive(directory.name, "gztar", archive_name)


def build_mirror(seeds, labels, class_names):
    images = [make_image(seed, 32, 32) for seed in seeds]
    for split in ("train", "test"):
        path = Path(f"data/raw/cifar10/plain_text/{split}-00000-of-00001.parquet")
        write_parquet(path, images, labels, class_names, "img")
    return build_with_reader("cifar10", 32, images=10)


def find_deviations(path):
    """Build the real dataset from `path`, and return the deviations of its five splits."""
    config = build_with_reader("cifar10", 32, path=path, images=50_000).recipe
    subsets = (require_subset(config.with_split(split)) for split in CIFAR10_DIGESTS)
    return {
        describe_cifar10_deviation(subset.recipe, subset.digest, subset.unordered_digest)
        for subset in subsets
    }


def test_training_batches_are_read(batch_files):
    subset = build_with_reader("cifar10", 32)
    assert np.array_equal(subset.load_images(), IMAGES)
    assert np.array_equal(subset.load_labels(), LABELS)
    assert subset.classes[3] == "cat"


def test_wrong_image_count_is_rejected(batch_files):
    assert_build_rejected("contains 50 images, but `images` is 50,000", "cifar10", images=50_000)


def test_pickle_cannot_execute_code(raw_directory):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    directory = raw_directory / "cifar-10-batches-py"
    directory.mkdir()
    (directory / "data_batch_1").write_bytes(pickle.dumps(DirectoryCreator()))
    assert_build_rejected(r"forbidden global \w+.mkdir", "cifar10")
    assert not Path("executed").exists()


@pytest.mark.parametrize("class_names", [CLASSES, None], ids=["named", "numbered"])
class TestMirror:
    @pytest.fixture
    def original(self, raw_directory, class_names):
        return build_mirror(TEN_INDICES, TEN_INDICES, class_names)

    def test_classes_have_published_names(self, original):
        assert original.classes == CLASSES

    def test_row_order_changes_only_ordered_digest(self, original, class_names):
        reordered = build_mirror(TEN_INDICES[::-1], TEN_INDICES[::-1], class_names)
        assert reordered.digest != original.digest
        assert reordered.unordered_digest == original.unordered_digest

    def test_different_image_changes_unordered_digest(self, original, class_names):
        modified = build_mirror([10, *TEN_INDICES[1:]], TEN_INDICES, class_names)
        assert modified.unordered_digest != original.unordered_digest

    def test_different_labels_change_unordered_digest(self, original, class_names):
        modified = build_mirror(TEN_INDICES, TEN_INDICES[::-1], class_names)
        assert modified.unordered_digest != original.unordered_digest


def test_published_digest_has_no_deviation():
    assert describe_cifar10_deviation(HALF_CONFIG, CIFAR10_DIGESTS["half"], None) is None


@pytest.mark.parametrize(
    ("unordered_digest", "expected"),
    [(CIFAR10_UNORDERED_DIGEST, "another order"), ("other", "images that differ")],
)
def test_deviation_distinguishes_order_from_content(unordered_digest, expected):
    assert expected in describe_cifar10_deviation(HALF_CONFIG, "other", unordered_digest)


@pytest.mark.slow
@pytest.mark.skipif(not REAL_CIFAR10.exists(), reason=f"requires {REAL_CIFAR10}")
def test_parquet_mirror_of_real_dataset_deviates_only_if_reordered(tmp_path):
    assert find_deviations(REAL_CIFAR10) == {None}
    subset = require_subset(DatasetConfig(name="x", reader="cifar10", size=32).get_subset_config())
    images = [encode_image(Image.fromarray(image)) for image in np.array(subset.load_images())]
    labels = subset.load_labels().tolist()
    path = tmp_path / "train.parquet"
    assert find_deviations(write_parquet(path, images, labels, CLASSES, "img")) == {None}
    [deviation] = find_deviations(write_parquet(path, images[::-1], labels[::-1], CLASSES, "img"))
    assert "another order" in deviation
