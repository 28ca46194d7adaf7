"""Detecting the format of a source: image files, a container format, or archives of these."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from pconv.config.datasets import SourceOptions
from pconv.data import archives
from pconv.data.file_tree import FileTree, open_tree
from pconv.data.import_report import ImportReport, format_option, format_truncated_list
from pconv.data.readers import image_folder, numpy_arrays, splits
from pconv.data.readers.base import ImageSource, Reader
from pconv.data.readers.formats import CONTAINER_FORMATS, CONTAINER_SUFFIXES
from pconv.errors import UserError
lazy from pconv.data import image_conversion

SHARD_PATTERN = re.compile(r"(?<![^-_./])0\d{2,}(-of-\d+)?\.(tar|tgz)")  # As in train-000012.tar.
FORMAT_SUFFIXES = {
    **{name: (container.suffix,) for name, container in CONTAINER_FORMATS.items()},
    "archives": archives.SUFFIXES,
}
# A backup is about as large as the image files next to it. A dataset is much larger than previews.
MIN_DATASET_TO_PREVIEW_RATIO = 10


def has_data_suffix(name: str) -> bool:
    """Return whether a file's name is that of an image, or of a container of images."""
    return name.lower().endswith((*image_conversion.SUFFIXES, *chain(*FORMAT_SUFFIXES.values())))


def _sum_file_sizes(tree: FileTree, names: list[str]) -> int:
    return sum(tree.files[name].get_size() for name in names)


def _contains_images(
    tree: FileTree, source_format: str, names: list[str], image_names: list[str]
) -> bool:
    """Return whether the files `names` contain the dataset, in a tree with several formats."""
    if source_format == "files":
        return True
    if source_format == "archives":
        if any(map(SHARD_PATTERN.search, names)):
            return True
        min_bytes = MIN_DATASET_TO_PREVIEW_RATIO * _sum_file_sizes(tree, image_names)
        return bool(image_names) and _sum_file_sizes(tree, names) > min_bytes
    for name in names[: numpy_arrays.MAX_ARRAYS]:
        with suppress(UserError):
            if CONTAINER_FORMATS[source_format].contains_images(tree, name):
                return True
    return False


def _select_format(tree: FileTree, requested_format: str | None) -> str:
    image_names = image_folder.find_image_names(tree)
    names_by_format = {"files": image_names} if image_names else {}
    for source_format, suffixes in FORMAT_SUFFIXES.items():
        names = tree.find_by_suffix(*suffixes)
        if names:
            names_by_format[source_format] = names
    formats = list(names_by_format)
    if not formats:
        tree.skip_files(image_folder.NON_IMAGE_FILES, tree.files)
        message = f"{tree.path} contains no images, Parquet files, arrays or archives."
        raise UserError("\n  ".join([message, *tree.report.format_lines()]))
    if requested_format:
        if requested_format not in formats:
            raise UserError(
                f"{format_option('form')} is {requested_format}, but {tree.path} contains only "
                f"{format_truncated_list(formats)}."
            )
        return requested_format
    if len(formats) == 1:
        return formats[0]
    candidates = [
        source_format
        for source_format, names in names_by_format.items()
        if _contains_images(tree, source_format, names, image_names)
    ]
    if len(candidates) > 1:
        examples = " and ".join(
            f"`{candidate}` (such as {min(names_by_format[candidate])})" for candidate in candidates
        )
        raise UserError(
            f"{tree.path} contains images as {examples}. Select one with {format_option('form')}."
        )
    return candidates[0] if candidates else formats[0]


def _expand_archives(tree: FileTree, options: SourceOptions) -> SourceOptions:
    """Expand the archives of the requested split, and return the options for their members."""
    names = tree.find_by_suffix(*archives.SUFFIXES)
    member_split = options.split
    if options.split not in ("all", "none") and any(map(splits.find_split_in_name, names)):
        names = splits.select_split_files(tree, names, options.split)
        member_split = None
    dataset_names = set(map(splits.remove_split_words, names))
    if any(map(SHARD_PATTERN.search, names)):
        dataset_names = {re.sub(r"\d+", "", posixpath.basename(name)) for name in dataset_names}
    if len(dataset_names) > 1:
        raise UserError(
            f"{tree.path} contains several archives that are not shards of one dataset: "
            f"{format_truncated_list(names)}. Set `path` to one of them, or extract them."
        )
    tree.skip_files("images beside the archives", image_folder.find_image_names(tree))
    tree.report.add_names("Read these archives", names)
    for name in names:
        tree.expand_archive(name)
    return options.model_copy(update={"form": None, "split": member_split})


def detect_format(tree: FileTree, options: SourceOptions) -> tuple[str, SourceOptions]:
    """Return the format of the images and the options for its reader, after expanding archives."""
    source_format = _select_format(tree, options.form)
    if source_format == "archives":
        options = _expand_archives(tree, options)
        source_format = _select_format(tree, None)
        if source_format == "archives":
            raise UserError(f"{tree.path} contains nested archives. Extract the outer ones.")
    return source_format, options


def get_format_reader(source_format: str) -> Reader:
    if source_format == "files":
        return image_folder.read_image_files
    return CONTAINER_FORMATS[source_format].read


def read_any_format(tree: FileTree, options: SourceOptions) -> ImageSource:
    source_format, options = detect_format(tree, options)
    return get_format_reader(source_format)(tree, options)


def read_original_or_mirror(
    tree: FileTree, options: SourceOptions, original_pattern: str, mirror_options: SourceOptions
) -> ImageSource:
    """Read a published dataset from the image files that match `original_pattern`.

    If none match, or if `options` select a split, labels or a column, the source is read as a
    mirror in any format, with `mirror_options` as defaults.
    """
    has_default_options = not options.get_non_default_fields("form")
    options = mirror_options.model_copy(update=options.get_non_default_fields())
    source_format, options = detect_format(tree, options)
    if source_format == "files" and has_default_options:
        source = image_folder.read_matching_files(tree, original_pattern)
        if source:
            return source
    return get_format_reader(source_format)(tree, options)


@contextmanager
def open_source(
    path: Path,
    options: SourceOptions,
    temporary_directory: Path | None,
    report: ImportReport,
    reader: Reader = read_any_format,
) -> Iterator[ImageSource]:
    source_paths = numpy_arrays.find_related_files(path, options.labels)
    with open_tree(source_paths, temporary_directory, report, CONTAINER_SUFFIXES) as tree:
        yield reader(tree, options)
