"""CIFAR-10's training set, from its binary or Python batches, or from a mirror."""

import io
import pickle
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pconv.config.datasets import SourceOptions
from pconv.data.file_entries import read_entry
from pconv.data.file_tree import FileTree
from pconv.data.readers.base import ImageEntry, ImageSource, select_rows
from pconv.data.readers.format_detection import read_any_format
from pconv.errors import UserError

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
BATCH_PATTERN = re.compile(r"(?:^|/)data_batch_\d+(\.bin)?$")
RECORD_BYTES = 3073
ALLOWED_PICKLE_GLOBALS = (
    "numpy.ndarray",
    "numpy.dtype",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.numeric._frombuffer",
    "_codecs.encode",
)


class _ArrayUnpickler(pickle.Unpickler):
    """Loads only NumPy arrays and built-in values, so a batch file cannot execute code."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in ALLOWED_PICKLE_GLOBALS:
            raise pickle.UnpicklingError(f"it references the forbidden global {module}.{name}")
        return super().find_class(module, name)


def _parse_records(name: str, content: bytes) -> np.ndarray:
    """Return one row per image: the label, followed by the R, G and B planes."""
    if name.endswith(".bin"):
        if len(content) % RECORD_BYTES:
            raise ValueError("its last record is truncated")
        records = np.frombuffer(content, np.uint8).reshape(-1, RECORD_BYTES)
    else:
        batch = _ArrayUnpickler(io.BytesIO(content), encoding="bytes").load()
        records = np.column_stack([np.array(batch[b"labels"], np.uint8), batch[b"data"]])
    if records.shape[1] != RECORD_BYTES or (records[:, 0] >= len(CLASSES)).any():
        raise ValueError("each record must be a label from 0 to 9 followed by 3,072 values")
    return records


def _load_batch(tree: FileTree, name: str) -> np.ndarray:
    try:
        return _parse_records(name, read_entry(tree.files[name]))
    except (ValueError, KeyError, TypeError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(f"{tree.path}: {name} is not a valid CIFAR-10 batch: {error}") from None


def _read_batches(tree: FileTree, names: list[str]) -> ImageSource:
    """Read each batch twice, for labels and for images, so that only one is in memory."""
    labels = [CLASSES[label] for name in names for label in _load_batch(tree, name)[:, 0].tolist()]
    tree.skip_files("files that are no training batch", tree.files.keys() - set(names))

    def iter_images() -> Iterator[np.ndarray]:
        for name in names:
            planes = _load_batch(tree, name)[:, 1:].reshape(-1, 3, 32, 32)
            yield from planes.transpose(0, 2, 3, 1)

    entries = (ImageEntry(str(row), label, row) for row, label in enumerate(labels))
    return ImageSource(entries, lambda indices: select_rows(iter_images(), indices))


def read_cifar10(tree: FileTree, options: SourceOptions) -> ImageSource:
    batch_names = sorted(filter(BATCH_PATTERN.search, tree.files))
    if batch_names and not options.get_non_default_fields():
        binary_names = [name for name in batch_names if name.endswith(".bin")]
        return _read_batches(tree, binary_names or batch_names)
    source = read_any_format(tree, options)
    class_names = {str(index): name for index, name in enumerate(CLASSES)}
    entries = (
        entry._replace(label=class_names.get(entry.label, entry.label)) for entry in source.items
    )
    return replace(source, items=entries)
