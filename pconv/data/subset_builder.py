"""Building a dataset's subsets from its source. `build_subsets` is the entry point."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from pconv.config import paths
from pconv.config.datasets import DatasetConfig
from pconv.config.paper_protocol import describe_cifar10_deviation
from pconv.config.schema import SplitName
from pconv.data import selection
from pconv.data.decoding import ResizeOptions, decode_images
from pconv.data.import_report import ImportReport
from pconv.data.readers.base import ImageEntry, ImageSource
from pconv.data.readers.registry import find_source_paths, read_dataset
from pconv.data.source_state import get_source_state, save_source_state
from pconv.data.subset import (
    SUBSET_FILES,
    Subset,
    finalize_subset,
    replace_directory_atomically,
    write_images,
)
from pconv.data.subset_status import are_subsets_intact, matches_build_state, save_build_state
from pconv.errors import UserError
from pconv.utils.progress import track_progress


def _check_source(dataset: DatasetConfig, class_sizes: Counter[str]) -> None:
    prefix = f"The source of {dataset.name!r} in {dataset.path}"
    missing_classes = sorted(set(dataset.classes or ()) - class_sizes.keys())
    if missing_classes:
        raise UserError(
            f"{prefix} has no class {', '.join(missing_classes)}; it has {', '.join(class_sizes)}."
        )
    image_count = class_sizes.total()
    if dataset.images and image_count != dataset.images:
        raise UserError(
            f"{prefix} contains {image_count:,} images, but `images` is {dataset.images:,}."
        )
    if not image_count:
        raise UserError(f"{prefix} contains no images for `reader: {dataset.reader}`.")


def _decode_entries(
    dataset: DatasetConfig, source: ImageSource, entries: list[ImageEntry], report: ImportReport
) -> Iterator[np.ndarray]:
    resize = ResizeOptions(dataset.size, dataset.crop, dataset.get_min_image_size())
    chunks = map(np.stack, decode_images(source.iter_raw_images(entries), resize, report))
    return track_progress(f"Reading {source.description}", len(entries), chunks)


def _report_unselected(
    dataset: DatasetConfig, class_sizes: Counter[str], selected_count: int, report: ImportReport
) -> None:
    excluded_classes = sorted(class_sizes.keys() - set(dataset.classes or class_sizes))
    report.add_skipped("classes that `classes` does not name", excluded_classes)
    excluded_count = sum(class_sizes[name] for name in excluded_classes)
    surplus_count = class_sizes.total() - excluded_count - selected_count
    if surplus_count:
        report.add_message(
            f"Left out {surplus_count:,} images, since `per_class` is {dataset.per_class:,}."
        )


def _encode_labels(
    class_names: list[str], additional_classes: Iterable[str]
) -> tuple[np.ndarray, list[str]]:
    """Return each image's class index, and the class list, which is empty for a single class."""
    classes = sorted({*class_names, *additional_classes})
    class_indices = {name: index for index, name in enumerate(classes)}
    labels = np.array([class_indices[name] for name in class_names])
    return labels, classes if len(classes) > 1 else []


def _write_reserve(dataset: DatasetConfig, directory: Path, temporary_directory: Path) -> Subset:
    """Write the `reserve` split. Lists the source twice: each quota depends on all class sizes."""
    config = dataset.get_subset_config("reserve")
    report = ImportReport()
    class_sizes: Counter[str] = Counter()
    for source in read_dataset(dataset, temporary_directory, report):
        class_sizes.update(entry.label for entry in source.items)
    _check_source(dataset, class_sizes)
    included_sizes = Counter({name: class_sizes[name] for name in config.classes or class_sizes})
    quotas = selection.compute_reserve_quotas(included_sizes, config)
    selected: list[ImageEntry] = []

    def iter_chunks() -> Iterator[np.ndarray]:
        for source in read_dataset(dataset, temporary_directory, report):
            entries = selection.select_reserve(source.items, quotas, config.seed)
            selected.extend(entries)
            yield from _decode_entries(dataset, source, entries, report)

    write_images(directory, iter_chunks())
    labels, classes = _encode_labels([entry.label for entry in selected], quotas)
    return finalize_subset(directory, config, [entry.key for entry in selected], labels, classes)


def _write_full_subset(
    dataset: DatasetConfig,
    directory: Path,
    temporary_directory: Path,
    reserve: Subset | None = None,
) -> Subset:
    """Write the `all` split, which excludes the images of `reserve`."""
    config = dataset.get_subset_config()
    reserved_keys = set(reserve.load_keys() if reserve else ())
    keys: list[str] = []
    class_names: list[str] = []
    class_sizes: Counter[str] = Counter()
    report = ImportReport()

    def iter_chunks() -> Iterator[np.ndarray]:
        for source in read_dataset(dataset, temporary_directory, report):
            entries, source_sizes = selection.select_images(source.items, config, reserved_keys)
            class_sizes.update(source_sizes)
            if source.is_last:
                _check_source(dataset, class_sizes)
            keys.extend(entry.key for entry in entries)
            class_names.extend(entry.label for entry in entries)
            yield from _decode_entries(dataset, source, entries, report)

    write_images(directory, iter_chunks())
    _report_unselected(dataset, class_sizes, len(keys) + len(reserved_keys), report)
    if reserved_keys:
        report.add_message(f"Set {len(reserved_keys):,} further images aside as the reserve.")
    labels, classes = _encode_labels(class_names, reserve.classes if reserve else ())
    subset = finalize_subset(directory, config, keys, labels, classes, report.format_lines())
    print(f"{dataset.name}: {subset.format_summary()}", file=sys.stderr)
    return subset


def _iter_masked_chunks(subset: Subset, mask: np.ndarray) -> Iterator[np.ndarray]:
    start = 0
    for chunk in subset.iter_chunks():
        yield chunk[mask[start : start + len(chunk)]]
        start += len(chunk)


def _write_splits(dataset: DatasetConfig, full_subset: Subset, directory: Path) -> None:
    """Write each non-empty split of `full_subset` to a subdirectory of `directory`."""
    keys, labels = full_subset.load_keys(), full_subset.load_labels()
    for split, mask in selection.compute_split_masks(keys, labels, dataset.seed).items():
        if not mask.any():
            continue
        write_images(directory / split, _iter_masked_chunks(full_subset, mask))
        finalize_subset(
            directory / split,
            dataset.get_subset_config(split),
            [keys[row] for row in np.flatnonzero(mask)],
            labels[mask],
            full_subset.classes,
            full_subset=full_subset,
        )


def rebuild_subsets(dataset: DatasetConfig) -> Subset:
    """Unconditionally replace data/subsets/NAME, and return its `all` split."""
    with replace_directory_atomically(paths.SUBSETS / dataset.name) as directory:
        temporary_directory = directory.parent
        reserve = None
        if dataset.reserve:
            reserve = _write_reserve(dataset, directory / "reserve", temporary_directory)
        full_subset = _write_full_subset(dataset, directory / "all", temporary_directory, reserve)
        if dataset.parts:
            _write_splits(dataset, full_subset, directory)
    return replace(full_subset, directory=paths.get_subset_directory(full_subset.recipe))


def _check_no_user_files(directory: Path) -> None:
    """Reject a subset directory that contains other files, because a rebuild would delete them."""
    expected_names = {f"{split}/{name}" for split in get_args(SplitName) for name in SUBSET_FILES}
    for path in directory.rglob("[!.]*"):
        name = str(path.relative_to(directory))
        if path.is_file() and name not in expected_names:
            raise UserError(
                f"Cannot rebuild {directory}: it contains {name}, which is not a subset file and "
                "would be deleted. Move it to another directory."
            )


def build_subsets(dataset: DatasetConfig) -> None:
    """Build a dataset's subsets, unless they are up to date and intact.

    Both the `data` job and DVC's `subset` stage call this, and it alone decides whether to rebuild.
    If the source is missing, existing subsets are retained: they may have come from `dvc pull`.
    """
    if not find_source_paths(dataset):
        return
    source_state = get_source_state(dataset)  # Before reading, since the source may change.
    _check_no_user_files(paths.SUBSETS / dataset.name)
    if matches_build_state(dataset, source_state) and are_subsets_intact(dataset):
        return
    subset = rebuild_subsets(dataset)
    save_source_state(dataset.name, source_state)
    save_build_state(dataset, source_state)
    deviation = describe_cifar10_deviation(subset.recipe, subset.digest, subset.unordered_digest)
    if deviation:
        print(f"The source contains {deviation}. Table captions will state this.", file=sys.stderr)


def import_images(dataset: DatasetConfig, target: Path) -> Subset:
    """Write one subset to `target`, which must be missing, empty or an earlier import."""
    existing_names = set()
    if target.exists():
        existing_names = {path.name for path in target.iterdir()} - {".DS_Store"}
    if existing_names and existing_names != set(SUBSET_FILES):
        raise UserError(
            f"{target} contains files that are not from an import. Choose an empty directory."
        )
    if existing_names and dataset.path.expanduser().resolve().is_relative_to(target.resolve()):
        raise UserError(
            f"{target} contains the source, which would be deleted. Choose an empty directory."
        )
    with replace_directory_atomically(target) as directory:
        subset = _write_full_subset(dataset, directory, directory.parent)
    return replace(subset, directory=target)
