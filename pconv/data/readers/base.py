"""The result of a reader: a listing of labeled images, which are loaded on demand."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from pconv.config.datasets import SourceOptions
from pconv.data.decoding import RawImage
from pconv.data.file_tree import FileTree


class ImageEntry(NamedTuple):
    key: str  # The file name or row index. Its hash determines whether the image is selected.
    label: str  # The class name, or "" if the image is unlabeled.
    handle: Any  # The argument for `ImageSource.load_images`. An int is a row index.
    file_name: str = ""  # The original file of a row, if the source stores it.


@dataclass(frozen=True)
class ImageSource:
    """One or more complete classes of a dataset. Files stay open until the next source is read."""

    items: Iterable[ImageEntry]  # May be an iterator, so iterate it only once.
    load_images: Callable[[Iterable[Any]], Iterable[RawImage]]  # Takes handles in listing order.
    description: str = "images"
    is_last: bool = True  # Whether this is the dataset's last source.

    def iter_raw_images(self, entries: list[ImageEntry]) -> Iterator[tuple[str, RawImage]]:
        """Yield the display name and undecoded image of each entry."""
        raw_images = self.load_images(entry.handle for entry in entries)
        for entry, raw_image in zip(entries, raw_images, strict=True):
            name = f"row {entry.key}" if isinstance(entry.handle, int) else entry.key
            if entry.file_name:
                name += f" ({entry.file_name})"
            yield name, raw_image


Reader = Callable[[FileTree, SourceOptions], ImageSource]


def select_rows(rows: Iterator[RawImage], indices: Iterable[int]) -> Iterator[RawImage]:
    """Yield the rows at `indices`, which must be ascending."""
    position = 0
    for index in indices:
        yield next(islice(rows, index - position, None))
        position = index + 1
