"""Building an LSUN subset on a cold cache: 3% of a synthetic scene, as in the paper."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import lmdb
from PIL import Image

from benchmarks.cold_cache import make_subset_command, time_with_cold_cache
from benchmarks.timing import Row
from tests.support.dataset_writers import encode_image
from tests.support.factories import make_image

ENTRY_COUNT = 400_000
SELECTED_COUNT = 12_000
TRANSACTION_SIZE = 10_000


def write_scene(directory: Path, scene: str, jpegs: list[bytes], entry_count: int) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    keys = sorted(
        hashlib.sha1(f"{scene}{index}".encode()).hexdigest() for index in range(entry_count)
    )
    with lmdb.open(str(directory / f"{scene}_train_lmdb"), map_size=2**35, sync=False) as database:
        for start in range(0, entry_count, TRANSACTION_SIZE):
            with database.begin(write=True) as transaction:
                for index, key in enumerate(keys[start : start + TRANSACTION_SIZE], start):
                    transaction.put(key.encode(), jpegs[index % len(jpegs)], append=True)


def benchmark_lsun(study: Path) -> Iterator[Row]:
    images = (
        make_image(seed, 24, 18).resize((341, 256), Image.Resampling.BICUBIC) for seed in range(200)
    )
    jpegs = [encode_image(image, "JPEG") for image in images]
    write_scene(study / "lsun", "tower", jpegs, ENTRY_COUNT)
    settings = f"reader: lsun, path: lsun, classes: [tower], size: 64, per_class: {SELECTED_COUNT}"
    command = make_subset_command(study, settings)
    cpu_seconds = time_with_cold_cache(study, command, study / "lsun")
    description = f"Build LSUN subset, {SELECTED_COUNT:,} of {ENTRY_COUNT:,} JPEGs of 341×256"
    yield Row(description, command, note=f"{cpu_seconds:.1f} CPU s")


PARTS = {"lsun": benchmark_lsun}
