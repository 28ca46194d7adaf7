"""Sources that consist of image files, in a directory or an archive."""

import posixpath
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from itertools import tee

lazy from PIL import UnidentifiedImageError

from pconv.config.datasets import SourceOptions
from pconv.data import archives
from pconv.data.decoding import RawImage
from pconv.data.file_entries import FileEntry, read_entries, read_first_block
from pconv.data.file_tree import FileTree
from pconv.data.import_report import format_option, format_truncated_list
from pconv.data.readers import labels, splits, webdataset
from pconv.data.readers.base import ImageEntry, ImageSource
from pconv.data.readers.splits import Directory
from pconv.errors import UserError
lazy from pconv.data import image_conversion
lazy from pconv.data.image_conversion import UNSUPPORTED_SUFFIXES

# Directories of consecutively numbered images are shards, not classes.
SHARDED_IMAGE_PATTERN = re.compile(
    r"(\d{5})/img\1\d{3}\.png"  # StyleGAN's dataset tool
    r"|(\d\d)000/\2\d{3}\.png"  # FFHQ
    r"|(\d{5})/\3\d+\.\w+"  # img2dataset
)
NON_IMAGE_FILES = "files that are not images"

ImageFiles = list[tuple[str, str]]  # The normalized name of each image, and its name in the tree.


def _get_suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _remove_suffix(name: str) -> str:
    return posixpath.splitext(name)[0]


def _get_directory(name: str) -> Directory:
    return tuple(name.split("/")[:-1])


def _normalize_name(name: str) -> str:
    """Lowercase the suffix and apply NFC, so that all copies of a dataset have the same keys."""
    stem, suffix = posixpath.splitext(name)
    encoded = (stem + suffix.lower()).encode(errors="surrogateescape")
    normalized = unicodedata.normalize("NFC", encoded.decode(errors="backslashreplace"))
    return name if normalized == name else normalized  # Reusing the string saves memory.


def _has_image_header(entry: FileEntry) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            image_conversion.open_image(read_first_block(entry))
    except UnidentifiedImageError:
        return False
    except Exception:  # A corrupt image is included, so that decoding reports it.
        return True
    return True


def _is_image(tree: FileTree, name: str) -> bool:
    suffix = _get_suffix(name)
    if suffix:
        return suffix in image_conversion.SUFFIXES or suffix in UNSUPPORTED_SUFFIXES
    return _has_image_header(tree.files[name])


def find_image_names(tree: FileTree) -> list[str]:
    return [name for name in tree.files if _is_image(tree, name)]


def _list_image_files(tree: FileTree, column: str | None = None) -> ImageFiles:
    names = find_image_names(tree)
    unsupported = {name for name in names if _get_suffix(name) in UNSUPPORTED_SUFFIXES}
    if unsupported:
        # Cameras can save a raw file and a JPEG with the same stem.
        supported_stems = {_remove_suffix(name) for name in names if name not in unsupported}
        duplicates = {name for name in unsupported if _remove_suffix(name) in supported_stems}
        tree.skip_files("unreadable images that have a readable copy beside them", duplicates)
        names = [name for name in names if name not in duplicates]
    names = webdataset.select_image_field(tree, names, column)
    return sorted((_normalize_name(name), name) for name in names)


def _pop_handle(tree: FileTree, name: str) -> FileEntry | str:
    """Remove an image from the tree. Return its entry, or an error message if it is unsupported."""
    entry = tree.files.pop(name)
    suffix = _get_suffix(name)
    if suffix in UNSUPPORTED_SUFFIXES:
        return f"Pillow cannot read {suffix} files; convert it to PNG or JPEG"
    return entry


def _load_images(handles: Iterable[FileEntry | str]) -> Iterator[RawImage]:
    handles, lookahead = tee(handles)
    contents = read_entries(handle for handle in lookahead if not isinstance(handle, str))
    for handle in handles:
        yield handle if isinstance(handle, str) else next(contents)


def _make_source(tree: FileTree, images: Iterable[tuple[str, str, str]]) -> ImageSource:
    """Return a source of (key, label, name in the tree) triples, and skip all other files."""
    entries = [ImageEntry(key, label, _pop_handle(tree, name)) for key, label, name in images]
    tree.skip_files("archives beside the images", tree.find_by_suffix(*archives.SUFFIXES))
    tree.skip_files(NON_IMAGE_FILES, tree.files)
    return ImageSource(entries, _load_images)


def _find_metadata_files(tree: FileTree, directories: Iterable[Directory]) -> list[str]:
    ancestors = splits.include_ancestors(directories)
    return [
        name
        for name in tree.find_by_suffix(*labels.LABEL_FILES)
        if posixpath.basename(name).lower() in labels.LABEL_FILES
        and _get_directory(_normalize_name(name)) in ancestors
    ]


def _read_metadata_labels(
    tree: FileTree,
    images: ImageFiles,
    directories: Iterable[Directory],
    other_split_names: set[str],
    label_option: str | None,
) -> list[str] | None:
    """Read labels from metadata files. Return None if there are none.

    The files may also list `other_split_names`, the images of the splits that are not read.
    """
    label_files = _find_metadata_files(tree, directories)
    labels_by_name = labels.read_label_files(tree, label_files, label_option)
    if labels_by_name is None:
        return None
    if not labels_by_name:
        return []
    labels_by_name = {_normalize_name(name): label for name, label in labels_by_name.items()}
    image_names = {normalized for normalized, _ in images}
    missing_names = sorted(labels_by_name.keys() - other_split_names - image_names)
    if missing_names:
        raise UserError(
            f"{tree.path} is missing images that {format_truncated_list(label_files)} lists: "
            f"{format_truncated_list(missing_names)}. The copy may be incomplete."
        )
    return [labels_by_name.get(normalized, "") for normalized, _ in images]


def _get_directory_labels(
    tree: FileTree, images: ImageFiles, directories: dict[Directory, Directory]
) -> list[str]:
    depth = splits.count_common_levels(directories.values())
    directory_labels = {
        directory: path_in_split[depth] if len(path_in_split) > depth else ""
        for directory, path_in_split in directories.items()
    }
    class_names = [directory_labels[_get_directory(normalized)] for normalized, _ in images]
    if not any(class_names):
        return []
    if "" in class_names:
        example, _ = images[class_names.index("")]
        raise UserError(
            f"{tree.path} has images both inside and outside its subdirectories, such as "
            f"{example}. Move all images into class directories. {labels.UNLABELED_HINT}"
        )
    return class_names


def _is_sharded(images: ImageFiles) -> bool:
    tails = ("/".join(normalized.split("/")[-2:]) for normalized, _ in images)
    return all(map(SHARDED_IMAGE_PATTERN.fullmatch, tails))


def _find_labels(
    tree: FileTree,
    images: ImageFiles,
    directories: dict[Directory, Directory],
    other_split_names: set[str],
    label_option: str | None,
) -> list[str]:
    """Return the class name of each image, or an empty list if the source is unlabeled."""
    if label_option == "none":
        return []
    if label_option == "folders":
        return _get_directory_labels(tree, images, directories)
    image_names = [name for _, name in images]
    class_names = _read_metadata_labels(tree, images, directories, other_split_names, label_option)
    if class_names is None:
        class_names = webdataset.read_labels(tree, image_names, label_option)
    if class_names is None and label_option:
        raise UserError(
            f"{tree.path} has no metadata file with the column {label_option}, which "
            f"{format_option('labels')} names."
        )
    if class_names is None:
        return [] if _is_sharded(images) else _get_directory_labels(tree, images, directories)
    if "" in class_names:
        labeled_images = zip(images, class_names, strict=True)
        unlabeled_names = [normalized for (normalized, _), label in labeled_images if not label]
        raise labels.make_missing_label_error(str(tree.path), unlabeled_names)
    return class_names


def _select_by_file_split(
    tree: FileTree, images: ImageFiles, requested_split: str | None
) -> ImageFiles | None:
    """Return the images of the requested split, if a metadata column or the file names assign
    splits and the directories do not."""
    directories = {_get_directory(normalized) for normalized, _ in images}
    if requested_split in ("all", "none"):
        return None
    if splits.has_split_directories(directories, requested_split):
        return None
    file_splits = {
        _normalize_name(image_name): split
        for name in _find_metadata_files(tree, directories)
        for image_name, split in labels.read_split_column(tree, name).items()
    }
    if not file_splits:
        file_splits = splits.find_file_name_splits([name for name, _ in images], requested_split)
    values = splits.select_split_values(tree, set(file_splits.values()), requested_split)
    if values is None:
        return None
    return [image for image in images if file_splits.get(image[0]) in values]


def read_image_files(tree: FileTree, options: SourceOptions) -> ImageSource:
    all_images = _list_image_files(tree, options.column)
    images = _select_by_file_split(tree, all_images, options.split)
    directory_split = options.split if images is None else "none"
    images = all_images if images is None else images
    directories = splits.select_split_directories(
        tree, {_get_directory(normalized) for normalized, _ in images}, directory_split
    )
    images = [image for image in images if _get_directory(image[0]) in directories]
    other_images = sorted(set(all_images) - set(images))
    tree.skip_files(
        f"all but the {options.split or 'train'} split", [name for _, name in other_images]
    )

    other_split_names = {normalized for normalized, _ in other_images}
    class_names = _find_labels(tree, images, directories, other_split_names, options.labels)
    labeled_images = zip(images, class_names or [""] * len(images), strict=True)
    # Keys exclude the directories that all images have in common.
    common_directory = min(directories)[: splits.count_common_levels(directories)]
    prefix_length = sum(len(name) + 1 for name in common_directory)
    return _make_source(
        tree,
        ((normalized[prefix_length:], label, name) for (normalized, name), label in labeled_images),
    )


def read_matching_files(tree: FileTree, pattern: str) -> ImageSource | None:
    """Read the images whose names match `pattern`, or return None if there are none.

    An image's key is its stem, and its class is the pattern's optional group `label`.
    """
    matching_images = []
    other_names = []
    for normalized, name in _list_image_files(tree):
        match = re.search(pattern, normalized)
        if match:
            stem = _remove_suffix(posixpath.basename(normalized))
            matching_images.append((stem, match.groupdict().get("label", ""), name))
        else:
            other_names.append(name)
    if not matching_images:
        return None
    tree.skip_files("images that are not in the training set", other_names)
    return _make_source(tree, sorted(matching_images))
