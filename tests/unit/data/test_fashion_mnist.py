"""The subset of Fashion-MNIST that is included in the package."""

import numpy as np
import pytest

from pconv.config.datasets import DatasetConfig
from pconv.config.validation import validate_config
from pconv.errors import UserError
from tests.support.subsets import build_with_reader


def test_packaged_images_need_no_source(raw_directory):
    subset = build_with_reader("fashion_mnist", 16, classes=["bag", "sandal"])
    assert np.bincount(subset.load_labels()).tolist() == [600, 600]


def test_path_is_rejected():
    settings = {"name": "x", "reader": "fashion_mnist", "size": 16, "path": "a"}
    with pytest.raises(UserError, match=r"`reader: fashion_mnist`.*`path`"):
        validate_config(DatasetConfig, settings, "")
