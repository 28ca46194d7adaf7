"""LSUN's ten scenes, from one LMDB per scene or from a mirror in any other format."""

import posixpath
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

from pconv.config.datasets import SourceOptions
from pconv.data.file_entries import FileRange, make_invalid_file_error, read_entries
from pconv.data.file_tree import FileTree, contains_files, open_tree
from pconv.data.import_report import ImportReport
from pconv.data.readers.base import ImageEntry, ImageSource
from pconv.data.readers.format_detection import open_source, read_any_format
from pconv.data.readers.lmdb_index import LmdbIndex
from pconv.errors import UserError
from pconv.utils.progress import track_progress

SCENES = (
    "bedroom", "bridge", "church_outdoor", "classroom", "conference_room",
    "dining_room", "kitchen", "living_room", "restaurant", "tower",
)  # fmt: skip
SCENE_TEMPLATES = ("{}_train_lmdb/data.mdb", "{}_train_lmdb.zip", "{}_train", "{}_train.parquet")


def find_scenes(directory: Path) -> dict[str, Path]:
    scene_paths = {}
    for scene in SCENES:
        for parent, template in product((directory, directory / "lsun"), SCENE_TEMPLATES):
            path = parent / template.format(scene)
            if contains_files(path):
                scene_paths[scene] = path
                break
    return scene_paths


def _iter_lmdb_entries(path: Path, display_name: str, scene: str) -> Iterator[ImageEntry]:
    try:
        with path.open("rb") as file:
            index = LmdbIndex(file)
            for leaf in track_progress(f"Listing {scene}", index.entry_count, index.iter_leaves()):
                for key, offset, length in leaf:
                    yield ImageEntry(f"{scene}/{key.decode('latin-1')}", scene, (offset, length))
    except (ValueError, struct.error) as error:
        raise make_invalid_file_error(FileRange(str(path)), display_name, "LMDB", error) from None


def _read_lmdb(path: Path, display_name: str, scene: str) -> ImageSource:
    def load_images(byte_ranges: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        return read_entries(FileRange(str(path), *byte_range) for byte_range in byte_ranges)

    return ImageSource(_iter_lmdb_entries(path, display_name, scene), load_images)


def _assign_lsun_keys(source: ImageSource, scene: str | None, report: ImportReport) -> ImageSource:
    """Use keys as in the LMDBs, so that a mirror that retains LSUN's IDs has the same selection."""

    def assign_key(entry: ImageEntry) -> ImageEntry:
        is_row = isinstance(entry.handle, int)
        if is_row and not entry.file_name:
            report.add_message(
                "The source lacks LSUN's ids, so other images are chosen than from its LMDBs."
            )
        stem = posixpath.splitext(posixpath.basename(entry.file_name or entry.key))[0]
        label = scene or entry.label
        return entry._replace(key=f"{label}/{stem}", label=label)

    return replace(source, items=map(assign_key, source.items))


def read_combined_scenes(tree: FileTree, options: SourceOptions) -> ImageSource:
    """Read a single source whose classes are the scenes."""
    return _assign_lsun_keys(read_any_format(tree, options), None, tree.report)


@contextmanager
def _open_scene(
    path: Path, scene: str, options: SourceOptions, temporary_directory: Path, report: ImportReport
) -> Iterator[ImageSource]:
    if path.suffix not in (".mdb", ".zip"):
        unlabeled_options = options.model_copy(update={"labels": "none"})
        with open_source(path, unlabeled_options, temporary_directory, report) as source:
            yield _assign_lsun_keys(source, scene, report)
    elif options.get_non_default_fields():
        key = min(options.get_non_default_fields())
        raise UserError(f"{path} is an LMDB, to which `{key}` does not apply.")
    elif path.suffix == ".mdb":
        yield _read_lmdb(path, str(path), scene)
    else:
        with open_tree([path], temporary_directory, report) as tree:
            names = tree.find_by_suffix("data.mdb")
            if not names:
                raise UserError(f"{path} contains no data.mdb.")
            yield _read_lmdb(tree.get_local_path(names[0]), str(path), scene)


def read_separate_scenes(
    directory: Path,
    requested_scenes: tuple[str, ...] | None,
    options: SourceOptions,
    temporary_directory: Path,
    report: ImportReport,
) -> Iterator[ImageSource]:
    """Yield one source per scene."""
    scene_paths = find_scenes(directory)
    scenes = requested_scenes or SCENES
    missing_names = [f"{scene}_train_lmdb" for scene in scenes if scene not in scene_paths]
    if missing_names:
        raise UserError(f"{directory} is missing these LSUN scenes: {', '.join(missing_names)}.")
    excluded_scenes = sorted(scene_paths.keys() - set(scenes))
    report.add_skipped("scenes that `classes` does not name", excluded_scenes)
    for scene in scenes:
        with _open_scene(scene_paths[scene], scene, options, temporary_directory, report) as source:
            yield replace(source, description=scene, is_last=scene == scenes[-1])
