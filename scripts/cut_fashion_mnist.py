"""Build the subset of Fashion-MNIST that is included in the package.

Usage: python scripts/cut_fashion_mnist.py DIRECTORY

DIRECTORY contains the original train-*.gz files, as Debian's dataset-fashion-mnist installs them.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from pconv.data.readers.registry import FASHION_MNIST_PATH
from pconv.data.selection import sort_rows_by_rank

CLASSES = [
    "t-shirt", "trouser", "pullover", "dress", "coat",
    "sandal", "shirt", "sneaker", "bag", "ankle-boot",
]  # fmt: skip
IMAGES_PER_CLASS = 600


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def write_subset(directory: Path) -> None:
    images = read_idx(directory / "train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read_idx(directory / "train-labels-idx1-ubyte.gz", 8)
    ranked_rows = sort_rows_by_rank([f"cut/{row}" for row in range(len(labels))], seed=0)
    rows_by_class = [
        ranked_rows[labels[ranked_rows] == label][:IMAGES_PER_CLASS]
        for label in range(len(CLASSES))
    ]
    rows = np.sort(np.concatenate(rows_by_class))
    np.savez_compressed(
        FASHION_MNIST_PATH, images=images[rows], labels=labels[rows], rows=rows, classes=CLASSES
    )


if __name__ == "__main__":
    write_subset(Path(sys.argv[1]))
