"""Importing and building subsets in tests, and a small labeled dataset."""

from pathlib import Path

import pytest

from pconv.config.datasets import DatasetConfig
from pconv.data.subset_builder import import_images, rebuild_subsets
from pconv.data.subset_lookup import require_subset
from pconv.errors import UserError
from tests.support.factories import make_image

IMAGES = [make_image(seed) for seed in range(12)]
LABELS = [2, 10, 0] * 4


def import_source(source, size=12, **settings):
    """Import `source` into the sibling directory `imported`."""
    dataset = DatasetConfig(name="x", path=source, size=size, **settings)
    return import_images(dataset, source.parent / "imported")


def assert_import_rejected(source, message_pattern, **settings):
    with pytest.raises(UserError, match=message_pattern):
        import_source(source, **settings)
    assert not list(source.parent.glob("*imported*"))


def build_with_reader(reader, size=8, **settings):
    """Build a dataset in the working directory, and return its full subset."""
    dataset = DatasetConfig(name="x", reader=reader, size=size, **settings)
    rebuild_subsets(dataset)
    return require_subset(dataset.get_subset_config())


def assert_build_rejected(message_pattern, reader, size=8, **settings):
    with pytest.raises(UserError, match=message_pattern):
        build_with_reader(reader, size, **settings)
    assert not list(Path("data/subsets").iterdir())


def load_pairs(subset):
    """Return the sorted (pixel bytes, class name) pairs of a subset."""
    class_names = [subset.classes[label] for label in subset.load_labels()]
    return sorted(zip(map(bytes, subset.load_images()), class_names, strict=True))


def make_expected_pairs(images=IMAGES, labels=LABELS):
    pairs = zip(images, labels, strict=True)
    return sorted((image.tobytes(), str(label)) for image, label in pairs)
