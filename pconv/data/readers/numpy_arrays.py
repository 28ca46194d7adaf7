"""Arrays of images and labels, as .npy files or inside an .npz file."""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pconv.config.datasets import SourceOptions
from pconv.data.file_entries import make_invalid_file_error, read_entry
from pconv.data.file_tree import FileTree
from pconv.data.import_report import format_option, format_truncated_list
from pconv.data.npy_io import read_rows
from pconv.data.readers import labels, splits
from pconv.data.readers.base import ImageEntry, ImageSource, select_rows
from pconv.errors import UserError
lazy from pconv.data.image_conversion import MAX_PIXELS

MAX_ARRAYS = 64
IMAGE_TO_LABEL_WORDS = {"images": "labels", "imgs": "labels", "data": "labels", "x": "y", "X": "y"}


def _get_default_labels_name(images_name: str) -> str:
    """Return train_labels.npy for train_images.npy, and y_train.npy for x_train.npy."""
    directory, file_name = posixpath.split(images_name)
    file_name = re.sub(
        "[A-Za-z]+", lambda word: IMAGE_TO_LABEL_WORDS.get(word[0], word[0]), file_name
    )
    return posixpath.join(directory, file_name)


def _add_npy_suffix(name: str) -> str:
    return f"{name.removesuffix('.npy')}.npy"


def _get_sibling_name(name: str, file_name: str) -> str:
    return posixpath.join(posixpath.dirname(name), file_name)


def find_related_files(path: Path, label_option: str | None) -> list[Path]:
    """Return `path` and, for an .npy file, the sibling files with its labels and class names."""
    if path.suffix.lower() != ".npy":
        return [path]
    if label_option:
        siblings = [path.parent / _add_npy_suffix(label_option)]
    else:
        siblings = [path.parent / _get_default_labels_name(path.name)]
    if path.name == "images.npy":
        siblings.append(path.parent / "manifest.json")
    return [path, *(sibling for sibling in siblings if sibling != path and sibling.is_file())]


def _open_array(tree: FileTree, name: str) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(tree.get_local_path(name), mode="r")  # Never unpickles.
    except (ValueError, EOFError, OverflowError) as error:
        display_name = tree.get_display_name(name)
        if "objects" in str(error):
            raise UserError(
                f"{display_name} is not a valid array of numbers or strings: it contains Python "
                "objects, and loading them could execute code."
            ) from None
        raise make_invalid_file_error(tree.files[name], display_name, "array", error) from None


def _is_image_array(array: np.ndarray) -> bool:
    has_channel_axis = array.shape[3:] in ((1,), (3,))
    # A 3D array whose last axis has at most 4 elements is one color image.
    is_grayscale_stack = array.ndim == 3 and array.shape[2] > 4
    has_image_shape = (has_channel_axis or is_grayscale_stack) and all(array.shape[1:])
    return array.dtype == np.uint8 and has_image_shape


def contains_images(tree: FileTree, name: str) -> bool:
    """Return whether `name` is an image array, ignoring an earlier import in a subdirectory."""
    is_import = "/" in name and _get_sibling_name(name, "manifest.json") in tree.files
    return not is_import and _is_image_array(_open_array(tree, name))


def _filter_by_name(names: list[str], array_name: str) -> list[str]:
    file_name = _add_npy_suffix(array_name)
    return [name for name in names if file_name in (name, posixpath.basename(name))]


def _select_image_arrays(
    tree: FileTree, arrays: dict[str, np.ndarray], options: SourceOptions
) -> list[str]:
    names = [name for name, array in arrays.items() if _is_image_array(array)]
    if not names:
        descriptions = [f"{name} is {array.dtype} {array.shape}" for name, array in arrays.items()]
        raise UserError(
            f"{tree.path}: images must be uint8, N × H × W × 3 or N × H × W, but "
            f"{format_truncated_list(descriptions)}."
        )
    selected = _filter_by_name(names, options.column) if options.column else names
    if selected:
        selected = splits.select_split_files(tree, selected, options.split)
    if len(set(map(splits.remove_split_words, selected))) != 1:
        raise UserError(
            f"{tree.path} has images in {format_truncated_list(names)}. "
            f"Select one with {format_option('column')}."
        )
    return selected


def _select_label_array(
    tree: FileTree, arrays: dict[str, np.ndarray], images_name: str, label_option: str | None
) -> str | None:
    if label_option == "none":
        return None
    option = format_option("labels")
    names = [name for name in arrays if name in tree.files and not _is_image_array(arrays[name])]
    if label_option:
        names = _filter_by_name(names, label_option)
        if not names:
            raise UserError(f"{tree.path} has no array {label_option}, which {option} names.")
    siblings = [name for name in names if posixpath.dirname(name) == posixpath.dirname(images_name)]
    for default_name in (_get_default_labels_name(images_name), "labels", "label", "y"):
        matches = _filter_by_name(siblings, default_name)
        if matches:
            return matches[0]
    image_count = len(arrays[images_name])
    candidates = [name for name in names if arrays[name].shape[:1] == (image_count,)] or names
    if len(candidates) > 1:
        raise UserError(
            f"{tree.path} may have labels in {format_truncated_list(candidates)}. "
            f"Select one with {option}, or set it to `none`."
        )
    return candidates[0] if candidates else None


def _read_manifest_classes(tree: FileTree, images_name: str) -> list[str]:
    """Return the class names if the array belongs to a pconv subset, and otherwise none."""
    manifest_name = _get_sibling_name(images_name, "manifest.json")
    if posixpath.basename(images_name) != "images.npy" or manifest_name not in tree.files:
        return []
    tree.files.pop(_get_sibling_name(images_name, "keys.json"), None)
    manifest_entry = tree.files.pop(manifest_name)
    try:
        return list(map(str, json.loads(read_entry(manifest_entry))["classes"]))
    except (ValueError, KeyError, TypeError):  # The manifest of another program.
        return []


def _decode_labels(
    display_name: str, array: np.ndarray, image_count: int, manifest_classes: list[str]
) -> list[str]:
    """Return the class name of each image."""
    if array.shape not in ((image_count,), (image_count, 1)):
        raise UserError(
            f"{display_name} must contain one label for each of {image_count:,} images, but its "
            f"shape is {array.shape}. {labels.UNLABELED_HINT}"
        )
    values = array.ravel().tolist()
    class_names = {value: labels.normalize_label(value, display_name) for value in set(values)}
    class_names |= dict(enumerate(manifest_classes))
    unlabeled_rows = [f"row {row}" for row, value in enumerate(values) if not class_names[value]]
    if unlabeled_rows:
        raise labels.make_missing_label_error(display_name, unlabeled_rows)
    return [class_names[value] for value in values]


def _read_labels(
    tree: FileTree, arrays: dict[str, np.ndarray], images_name: str, label_option: str | None
) -> list[str]:
    """Return the class name of each image in `images_name`, and remove the label file."""
    image_count = len(arrays[images_name])
    manifest_classes = _read_manifest_classes(tree, images_name)
    labels_name = _select_label_array(tree, arrays, images_name, label_option)
    if not labels_name:
        # Labels that `labels: none` disables are not reported as skipped.
        tree.files.pop(_get_default_labels_name(images_name), None)
        return [""] * image_count
    tree.report.add_names("Labels are from", [labels_name])
    del tree.files[labels_name]
    display_name = tree.get_display_name(labels_name)
    return _decode_labels(display_name, arrays[labels_name], image_count, manifest_classes)


def _iter_images(paths: list[Path]) -> Iterator[np.ndarray]:
    for path in paths:
        for chunk in read_rows(path):
            yield from chunk[..., 0] if chunk.shape[3:] == (1,) else chunk


def read_arrays(tree: FileTree, options: SourceOptions) -> ImageSource:
    names = tree.find_by_suffix(".npy")
    if len(names) > MAX_ARRAYS:
        raise UserError(
            f"{tree.path} contains more than {MAX_ARRAYS} arrays. Stack the images into one array."
        )
    arrays = {name: _open_array(tree, name) for name in names}
    class_names: list[str] = []
    image_paths = []
    for name in _select_image_arrays(tree, arrays, options):
        height, width = arrays[name].shape[1:3]
        if height * width > MAX_PIXELS:
            raise UserError(
                f"{tree.get_display_name(name)} exceeds the maximum of {MAX_PIXELS:,} pixels per "
                "image."
            )
        image_paths.append(tree.get_local_path(name))
        del tree.files[name]
        class_names += _read_labels(tree, arrays, name, options.labels)
    if "" in class_names and any(class_names):
        unlabeled_rows = f"row {class_names.index('')} and the following rows"
        raise labels.make_missing_label_error(str(tree.path), [unlabeled_rows])
    tree.skip_files("other files and arrays", tree.files)
    entries = (ImageEntry(str(row), label, row) for row, label in enumerate(class_names))
    return ImageSource(entries, lambda indices: select_rows(_iter_images(image_paths), indices))
