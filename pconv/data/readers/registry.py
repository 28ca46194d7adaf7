"""Locating a dataset's source on disk, and dispatching to its reader."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pconv.config import paths
from pconv.config.datasets import DatasetConfig
from pconv.data.file_tree import contains_files, walk_files
from pconv.data.import_report import ImportReport
from pconv.data.readers import celeba, cifar10, lsun, tiny_imagenet
from pconv.data.readers.base import ImageEntry, ImageSource, Reader
from pconv.data.readers.format_detection import has_data_suffix, open_source, read_any_format
from pconv.data.readers.numpy_arrays import find_related_files

FASHION_MNIST_PATH = Path(__file__).parent.parent / "fashion_mnist" / "subset.npz"

# The names under which each reader's source is searched in the directory `path`, in order of
# preference. The last name is for a mirror's directory, which may contain any format.
SOURCE_NAMES = {
    "cifar10": (
        "cifar-10-batches-bin",
        "cifar-10-batches-py",
        "cifar-10-binary.tar.gz",
        "cifar-10-python.tar.gz",
        "cifar10",
    ),
    "celeba": (
        "img_align_celeba",
        "img_align_celeba.zip",
        "celeba/img_align_celeba",
        "celeba/img_align_celeba.zip",
        "celeba",
    ),
    "tiny_imagenet": ("tiny-imagenet-200/train", "tiny-imagenet-200.zip", "tiny-imagenet"),
    "celebahq": (
        "CelebAMask-HQ/CelebA-HQ-img",
        "CelebA-HQ-img",
        "celeba_hq",
        "CelebAMask-HQ.zip",
        "celeba_hq.zip",
        "celeba-hq",
    ),
    "lsun": ("lsun",),
}
# The keys are values of `DatasetConfig.reader`.
READERS: dict[str, Reader] = {
    "images": read_any_format,
    "cifar10": cifar10.read_cifar10,
    "celeba": celeba.read_celeba,
    "celebahq": celeba.read_celebahq,
    "tiny_imagenet": tiny_imagenet.read_tiny_imagenet,
    "lsun": lsun.read_combined_scenes,
}


def _is_source(path: Path, dataset: DatasetConfig) -> bool:
    """Return whether `path` contains image data, rather than only a dataset's attribute files."""
    if dataset.reader == "images" or not path.is_dir():
        return contains_files(path)
    if dataset.reader == "lsun" and path.name != "lsun":  # It may contain other datasets.
        return any(path.glob("*.parquet")) or any(path.glob("data/*.parquet"))
    return any(
        cifar10.BATCH_PATTERN.search(name) or has_data_suffix(name) for name, _ in walk_files(path)
    )


def find_source_paths(dataset: DatasetConfig) -> list[Path]:
    """Return the files and directories of the source, or an empty list if it is missing."""
    path = dataset.path.expanduser()
    if dataset.reader == "fashion_mnist":
        return [FASHION_MNIST_PATH]
    if dataset.reader == "lsun":
        scene_paths = lsun.find_scenes(path)
        if scene_paths:
            return list(scene_paths.values())
    candidates = [path / name for name in SOURCE_NAMES.get(dataset.reader, ())]
    if path != paths.RAW or dataset.reader == "images":
        candidates.append(path)
    for candidate in candidates:
        if _is_source(candidate, dataset):
            return find_related_files(candidate, dataset.labels)
    return []


def _read_fashion_mnist() -> ImageSource:
    with np.load(FASHION_MNIST_PATH) as arrays:
        images = arrays["images"]
        class_names = arrays["classes"][arrays["labels"]].tolist()
        original_rows = arrays["rows"]
    entries = [
        ImageEntry(str(original_row), class_names[index], index)
        for index, original_row in enumerate(original_rows)
    ]
    return ImageSource(entries, lambda indices: (images[index] for index in indices))


def read_dataset(
    dataset: DatasetConfig, temporary_directory: Path, report: ImportReport
) -> Iterator[ImageSource]:
    """Yield the dataset's image sources: one per scene for LSUN, and otherwise a single one."""
    path = dataset.path.expanduser()
    options = dataset.get_source_options()
    if dataset.reader == "fashion_mnist":
        yield _read_fashion_mnist()
    elif dataset.reader == "lsun" and lsun.find_scenes(path):
        scenes = dataset.get_subset_config().classes
        yield from lsun.read_separate_scenes(path, scenes, options, temporary_directory, report)
    else:
        source_paths = find_source_paths(dataset) or [path]
        reader = READERS[dataset.reader]
        with open_source(source_paths[0], options, temporary_directory, report, reader) as source:
            yield source
