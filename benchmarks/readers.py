"""Each reader on a cold cache and one core, against torchvision's or Hugging Face's loader."""

import pickle
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.cold_cache import make_subset_command, time_with_cold_cache
from benchmarks.lsun import write_scene
from benchmarks.timing import MALLOC_ENVIRONMENT, Row, TimedCommand
from pconv.data.readers.cifar10 import CLASSES
from tests.support import dataset_writers as writers
from tests.support.factories import make_image

IMAGE_SIZE = 32
DISTINCT_IMAGE_COUNT = 1000
SHARD_SIZE = 10_000


class Case(NamedTuple):
    format_name: str
    source: Path
    baseline_loader: str
    settings: tuple[str, ...] = ()  # Additional keys of the dataset.


def _write_cifar10_batches(directory: Path, pixels: np.ndarray) -> Path:
    directory.mkdir()
    (directory / "batches.meta").write_bytes(pickle.dumps({"label_names": CLASSES}))
    for number, rows in enumerate(np.arange(len(pixels)).reshape(-1, SHARD_SIZE), start=1):
        planes = pixels[rows].transpose(0, 3, 1, 2).reshape(len(rows), -1)
        batch = {"labels": (rows % 10).tolist(), "data": planes}
        batch |= {key.encode(): value for key, value in batch.items()}  # As Python 2 wrote them.
        (directory / f"data_batch_{number}").write_bytes(pickle.dumps(batch))
    return directory


def _generate_cases(directory: Path, image_count: int) -> Iterator[Case]:
    """Write 64 px JPEGs and 32 px arrays. Small images expose the overhead of a reader."""
    images = [
        make_image(seed, 12, 12).resize((64, 64), Image.Resampling.BICUBIC)
        for seed in range(DISTINCT_IMAGE_COUNT)
    ]
    distinct_jpegs = [writers.encode_image(image, "JPEG", quality=90) for image in images]
    # Trailing bytes make each JPEG unique, so that Parquet cannot deduplicate them.
    jpegs = [
        distinct_jpegs[index % DISTINCT_IMAGE_COUNT] + b"%d" % index for index in range(image_count)
    ]
    labels = [index % 10 for index in range(image_count)]

    names = [f"{label}/{index:06}.jpg" for index, label in enumerate(labels)]
    image_directory = writers.write_files(directory / "files", names, jpegs)
    yield Case("class directories", image_directory, "ImageFolder")
    for archive_format, format_name in (("zip", "zip"), ("tar", "tar"), ("gztar", "tar.gz")):
        archive = shutil.make_archive(directory / "archive", archive_format, image_directory)
        yield Case(format_name, Path(archive), "ImageFolder")
    pd.DataFrame({"file_name": names, "label": labels}).to_csv(image_directory / "metadata.csv")
    yield Case("metadata.csv", image_directory, "ImageFolder")
    shards = writers.write_webdataset(directory / "shards", jpegs, labels, SHARD_SIZE, "jpg")
    yield Case("WebDataset", shards, "webdataset")
    writers.write_parquet(directory / "parquet/train.parquet", jpegs, labels, CLASSES)
    yield Case("parquet", directory / "parquet", "parquet")
    write_scene(directory / "lsun", "tower", jpegs, image_count)
    yield Case("LMDB", directory / "lsun", "LSUNClass", ("reader: lsun", "classes: [tower]"))

    distinct_pixels = np.array([image.resize((IMAGE_SIZE, IMAGE_SIZE)) for image in images])
    pixels = distinct_pixels[np.arange(image_count) % DISTINCT_IMAGE_COUNT]
    batches = _write_cifar10_batches(directory / "batches", pixels)
    yield Case("CIFAR-10 batches", batches, "CIFAR10", ("reader: cifar10",))
    yield Case(".npy", writers.write_npy(directory / "npy", pixels, labels), "CIFAR10")
    yield Case(".npz", writers.write_npz(directory / "npz", pixels, labels), "CIFAR10")


def _time_baseline(study: Path, case: Case) -> tuple[TimedCommand, float]:
    """Return the timed baseline and its CPU seconds, both excluding imports."""
    arguments = ["-m", "benchmarks.baseline_loaders", case.baseline_loader, case.source, IMAGE_SIZE]
    baseline = TimedCommand(
        [sys.executable, *arguments], MALLOC_ENVIRONMENT | {"HF_HOME": str(study / "hf")}
    )
    time_with_cold_cache(study, baseline, case.source)
    wall_seconds, cpu_seconds = map(float, baseline.output.split()[-2:])
    baseline.seconds[0] = wall_seconds
    return baseline, cpu_seconds


def benchmark_readers(image_count: int, study: Path) -> Iterator[Row]:
    """Each baseline loader is timed once, on the first case that uses it."""
    baselines: dict[str, tuple[TimedCommand, float]] = {}
    with tempfile.TemporaryDirectory(dir=study) as directory:
        for case in _generate_cases(Path(directory), image_count):
            if case.baseline_loader not in baselines:
                baselines[case.baseline_loader] = _time_baseline(study, case)
            baseline, baseline_cpu_seconds = baselines[case.baseline_loader]
            settings = ", ".join([f"path: {case.source}", f"size: {IMAGE_SIZE}", *case.settings])
            command = make_subset_command(study, settings)
            cpu_seconds = time_with_cold_cache(study, command, case.source)
            description = f"Read {image_count:,} images, {case.format_name}"
            note = f"{cpu_seconds:.1f} and {baseline_cpu_seconds:.1f} CPU s"
            yield Row(description, command, case.baseline_loader, baseline, note)
            shutil.rmtree(study / "data/subsets")


PARTS = {
    "readers": partial(benchmark_readers, 20_000),
    "readers_large": partial(benchmark_readers, 200_000),
}
