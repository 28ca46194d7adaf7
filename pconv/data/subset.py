"""The stored format of a subset: images.npy, labels.npy, keys.json and manifest.json."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from pconv.config.schema import SubsetConfig
from pconv.data.import_report import format_truncated_list
from pconv.data.npy_io import read_rows, write_rows
from pconv.errors import UserError
from pconv.utils.files import check_format_version, fsync_path, read_json, write_json
from pconv.utils.locks import acquire_lock

FORMAT = 1
SUBSET_FILES = ("images.npy", "labels.npy", "keys.json", "manifest.json")
MAX_LISTED_CLASSES = 50


@dataclass(frozen=True)
class Subset:
    """A built subset. The fields after `directory` have the names of the manifest's keys."""

    directory: Path
    recipe: SubsetConfig
    count: int  # The number of images.
    classes: list[str]  # Empty for unlabeled images.
    digest: str  # Of the pixels, their shape and the labels.
    # A digest of the full dataset that ignores the row order. Version 0.1 did not write it.
    unordered_digest: str | None = None
    notes: tuple[str, ...] = ()  # The lines of the import report.

    @classmethod
    def load_if_exists(cls, directory: Path) -> Self | None:
        if not all((directory / name).exists() for name in SUBSET_FILES):
            return None
        manifest = read_json(directory / "manifest.json")
        check_format_version(manifest, FORMAT, directory)
        return cls(
            directory=directory,
            recipe=SubsetConfig.model_validate(manifest["recipe"]),
            count=manifest["count"],
            classes=manifest["classes"],
            digest=manifest["digest"],
            unordered_digest=manifest.get("unordered_digest"),
            notes=tuple(manifest.get("notes", ())),
        )

    def format_summary(self) -> str:
        """Return the image and class counts and the import report, for the console."""
        class_summary = "without classes"
        if self.classes:
            counts = np.bincount(self.load_labels(), minlength=len(self.classes))
            names = [f"{name} ({counts[label]:,})" for label, name in enumerate(self.classes)]
            class_list = format_truncated_list(names, limit=MAX_LISTED_CLASSES)
            class_summary = f"in {len(self.classes):,} classes: {class_list}"
        return "\n  ".join([f"Imported {self.count:,} images {class_summary}.", *self.notes])

    def load_images(self) -> np.ndarray:
        """Return a memory-mapped uint8 array of shape (N, size, size, 3)."""
        return np.load(self.directory / "images.npy", mmap_mode="r")

    def iter_chunks(self) -> Iterator[np.ndarray]:
        return read_rows(self.directory / "images.npy")

    def load_labels(self) -> np.ndarray:
        return np.load(self.directory / "labels.npy")

    def load_keys(self) -> list[str]:
        return read_json(self.directory / "keys.json")

    def verify_digest(self) -> None:
        """Raise UserError if the stored images or labels do not match `digest`."""
        try:
            _, actual_digest = _compute_digests(self.directory)
        except (ValueError, EOFError):
            actual_digest = None
        if actual_digest != self.digest:
            raise UserError(f"{self.directory} differs from its manifest. `dvc repro` rebuilds it.")

    def get_conditioning_classes(self, conditional: bool | str) -> list[str]:
        """Return the classes that the networks are conditioned on, given `network.conditional`."""
        if conditional is True and not self.classes:
            raise UserError(
                f"Dataset {self.recipe.dataset!r} has no classes, which a conditional GAN "
                "requires. Put its images in one subdirectory per class."
            )
        return self.classes if conditional else []


def _compute_digests(directory: Path) -> tuple[str, str]:
    """Return the SHA-256 of the pixels, and the subset's digest."""
    pixel_hash = hashlib.sha256()
    for chunk in read_rows(directory / "images.npy"):
        pixel_hash.update(chunk.data)
    shape = np.load(directory / "images.npy", mmap_mode="r").shape
    label_bytes = np.load(directory / "labels.npy").astype("<i8").tobytes()
    subset_hash = hashlib.sha256(f"{pixel_hash.hexdigest()} {shape} ".encode() + label_bytes)
    return pixel_hash.hexdigest(), subset_hash.hexdigest()


def _compute_unordered_digest(directory: Path) -> str:
    """Return the sum of the hashes of all (label, image) pairs."""
    labels = np.load(directory / "labels.npy").tolist()
    images = chain.from_iterable(read_rows(directory / "images.npy"))
    hash_sum = 0
    for label, image in zip(labels, images, strict=True):
        hash_sum += int.from_bytes(hashlib.sha256(b"%d " % label + image.tobytes()).digest())
    return f"{hash_sum % 2**256:064x}"


def write_images(directory: Path, chunks: Iterable[np.ndarray]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    write_rows(directory / "images.npy", chunks)


def finalize_subset(
    directory: Path,
    config: SubsetConfig,
    keys: list[str],
    labels: np.ndarray,
    classes: list[str],
    notes: Sequence[str] = (),
    full_subset: Subset | None = None,
) -> Subset:
    """Add the labels, keys and manifest to a directory that contains images.npy.

    For a split such as `half`, `full_subset` is the subset that it was selected from.
    """
    np.save(directory / "labels.npy", labels.astype("<i8"))
    write_json(directory / "keys.json", keys)
    images_sha256, digest = _compute_digests(directory)
    if full_subset:
        unordered_digest = full_subset.unordered_digest
    else:
        unordered_digest = _compute_unordered_digest(directory)
    manifest = {
        "format": FORMAT,
        "recipe": config.model_dump(mode="json"),
        "count": len(keys),
        "classes": classes,
        "class_counts": np.bincount(labels, minlength=len(classes)).tolist() if classes else [],
        "images_sha256": images_sha256,
        "digest": digest,
        "unordered_digest": unordered_digest,
        "notes": notes,
    }
    write_json(directory / "manifest.json", manifest)
    for name in SUBSET_FILES:
        fsync_path(directory / name)
    return Subset(directory, config, len(keys), classes, digest, unordered_digest, tuple(notes))


@contextmanager
def replace_directory_atomically(target: Path) -> Iterator[Path]:
    """Yield an empty directory, which replaces `target` only if the block succeeds."""
    target = target.resolve()
    staging_directory = target.with_name(f".{target.name}.partial")
    new_directory = staging_directory / "new"
    backup_directory = staging_directory / "old"

    def restore_backup() -> None:
        if backup_directory.exists() and not target.exists():
            backup_directory.rename(target)

    with acquire_lock(staging_directory / ".lock", str(target), wait=False):
        restore_backup()  # A previous process may have been killed between the two renames below.
        for stale_directory in filter(Path.is_dir, staging_directory.iterdir()):
            shutil.rmtree(stale_directory)
        try:
            new_directory.mkdir()
            yield new_directory
            if target.exists():
                target.rename(backup_directory)
            new_directory.rename(target)
        finally:
            restore_backup()
            shutil.rmtree(staging_directory, ignore_errors=True)
