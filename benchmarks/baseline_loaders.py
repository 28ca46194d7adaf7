"""torchvision's and Hugging Face's loaders: python -m benchmarks.baseline_loaders NAME SOURCE SIZE

Each image is resized as in pconv, but is neither stored nor hashed. The last line of the output
has the wall-clock and CPU seconds, excluding imports.
"""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

import datasets
import numpy as np
from PIL import Image
from torchvision import datasets as vision_datasets


def _load_cifar10(source: Path) -> Iterable:
    class SyntheticCifar10(vision_datasets.CIFAR10):
        def __init__(self) -> None:
            self.base_folder = ""
            self.meta = {"filename": "batches.meta", "key": "label_names", "md5": None}
            self.train_list = [(path.name, None) for path in source.glob("data_batch_*")]
            super().__init__(source)

        def _check_integrity(self) -> bool:
            return True

    return SyntheticCifar10()


def _stream_dataset(builder: str, source: Path, column: str) -> Iterable:
    files = sorted(map(str, source.iterdir()))
    rows = datasets.load_dataset(builder, data_files=files, split="train", streaming=True)
    return ((row[column], None) for row in rows)


LOADERS = {
    "ImageFolder": vision_datasets.ImageFolder,
    "CIFAR10": _load_cifar10,
    "LSUNClass": lambda source: vision_datasets.LSUNClass(str(source / "tower_train_lmdb")),
    "parquet": lambda source: _stream_dataset("parquet", source, "image"),
    "webdataset": lambda source: _stream_dataset("webdataset", source, "jpg"),
}


def time_loader(name: str, source: Path, image_size: int) -> None:
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    for image, _ in LOADERS[name](source):
        np.asarray(image.resize((image_size, image_size), Image.Resampling.BICUBIC))
    print(time.perf_counter() - start_time, time.process_time() - start_cpu_time)


if __name__ == "__main__":
    time_loader(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
