"""Reading and writing `.npy` files in chunks of rows, with constant memory use."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

CHUNK_BYTES = 1 << 24


def _write_header(file: BinaryIO, chunk: np.ndarray, row_count: int) -> None:
    shape = (row_count, *chunk.shape[1:])
    header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def write_rows(path: Path, chunks: Iterable[np.ndarray]) -> None:
    """Write the concatenation of `chunks`, which must not be empty, as one array."""
    chunks = iter(chunks)
    first_chunk = next(chunks)
    row_count = 0
    with path.open("wb") as file:
        _write_header(file, first_chunk, row_count)
        for chunk in chain([first_chunk], chunks):
            file.write(np.ascontiguousarray(chunk).data)
            row_count += len(chunk)
        # NumPy pads the header, so it can be overwritten with a larger row count.
        file.seek(0)
        _write_header(file, first_chunk, row_count)


def read_rows(path: Path) -> Iterator[np.ndarray]:
    array = np.load(path, mmap_mode="r")
    rows_per_chunk = max(1, CHUNK_BYTES // (math.prod(array.shape[1:]) * array.itemsize))
    for start in range(0, len(array), rows_per_chunk):
        # Map the file for each chunk: pages of a long-lived mapping count as resident memory.
        yield np.array(np.load(path, mmap_mode="r")[start : start + rows_per_chunk])
