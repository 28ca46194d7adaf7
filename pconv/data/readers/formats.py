"""The registry of file formats that store many images in one file.

To add a format:

1. Write a module in this package with the two functions of `ContainerFormat`.
2. Add it to `CONTAINER_FORMATS` below.
3. Add its name to `SourceOptions.form` in pconv/config/datasets.py.
4. Add a writer to tests/support/dataset_writers.py, and describe the format in docs/data.md and in
   the help of `--form` in pconv/cli.py.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pconv.data.file_tree import FileTree
from pconv.data.readers import numpy_arrays
from pconv.data.readers.base import Reader
lazy from pconv.data.readers import columnar


@dataclass(frozen=True)
class ContainerFormat:
    suffix: str
    contains_images: Callable[[FileTree, str], bool]  # tests one file of the tree, by name
    read: Reader


def _make_columnar_format(suffix: str) -> ContainerFormat:
    """The lambdas defer the import of pyarrow, which is slow."""
    return ContainerFormat(
        suffix,
        lambda tree, name: columnar.contains_images(tree, name),
        lambda tree, options: columnar.read_shards(tree, options, suffix),
    )


CONTAINER_FORMATS = {
    "parquet": _make_columnar_format(".parquet"),
    "arrow": _make_columnar_format(".arrow"),
    "arrays": ContainerFormat(".npy", numpy_arrays.contains_images, numpy_arrays.read_arrays),
}
CONTAINER_SUFFIXES = tuple(container.suffix for container in CONTAINER_FORMATS.values())
