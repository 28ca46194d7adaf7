"""CelebA and CelebA-HQ, in their original directory layouts or from a mirror in any format."""

from pconv.config.datasets import SourceOptions
from pconv.data.file_tree import FileTree
from pconv.data.readers.base import ImageSource
from pconv.data.readers.format_detection import read_original_or_mirror

MIRROR_OPTIONS = SourceOptions(split="all", labels="none")
ANY_IMAGE_PATTERN = ""
NON_MASK_PATTERN = r"^(?!.*mask-anno/)"  # CelebAMask-HQ also contains segmentation masks.


def read_celeba(tree: FileTree, options: SourceOptions) -> ImageSource:
    return read_original_or_mirror(tree, options, ANY_IMAGE_PATTERN, MIRROR_OPTIONS)


def read_celebahq(tree: FileTree, options: SourceOptions) -> ImageSource:
    return read_original_or_mirror(tree, options, NON_MASK_PATTERN, MIRROR_OPTIONS)
