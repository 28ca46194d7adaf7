"""Tiny ImageNet's training set, in its original directory layout or from a mirror in any format."""

from pconv.config.datasets import SourceOptions
from pconv.data.file_tree import FileTree
from pconv.data.readers.base import ImageSource
from pconv.data.readers.format_detection import read_original_or_mirror

TRAINING_IMAGE_PATTERN = r"(?:^|train/)(?P<label>n\d+)/"  # The label is a WordNet ID.


def read_tiny_imagenet(tree: FileTree, options: SourceOptions) -> ImageSource:
    return read_original_or_mirror(tree, options, TRAINING_IMAGE_PATTERN, SourceOptions())
