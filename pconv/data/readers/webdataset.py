"""WebDataset's convention: files whose names are equal up to the first dot are one sample.

The rest of a name is its field, such as `jpg`, `seg.png` or `label.cls`.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable

from pconv.data.file_entries import read_entries
from pconv.data.file_tree import FileTree
from pconv.data.import_report import format_option, format_truncated_list
from pconv.data.readers import labels
from pconv.errors import UserError

# With more fields, the dots are a part of ordinary names, as in photo.rf.4f2a9c.jpg.
MAX_IMAGE_FIELDS = 16
IMAGE_PREFIXES = ("", "image", "img")  # The default field, without its extension.
LABEL_FIELDS = ("cls", "label.cls", "class.cls")

Sample = dict[str, str]  # The name in the tree of each field.


def _split_name(tree: FileTree, name: str) -> tuple[str, str]:
    """Return the key of a file's sample, and the file's field."""
    shard_name, member_name = tree.renamed_members.get(name, ("", name))
    directory, file_name = posixpath.split(member_name)
    stem, _, field = file_name.partition(".")
    return f"{shard_name}/{directory}/{stem}", field.lower()


def _group_samples(tree: FileTree, names: Iterable[str]) -> dict[str, Sample]:
    samples: dict[str, Sample] = defaultdict(dict)
    for name in names:
        key, field = _split_name(tree, name)
        samples[key][field] = name
    return samples


def _get_prefix(field: str) -> str:
    return field.rpartition(".")[0]


def _has_several_image_fields(tree: FileTree, samples: list[Sample]) -> bool:
    """Distinguish samples with several images from names such as cat.0.jpg and cat.1.jpg."""
    fields = {field for sample in samples for field in sample}
    if len(fields) > MAX_IMAGE_FIELDS or any(field[:1].isdigit() for field in fields):
        return False
    if len(samples) > 1 and len(fields) == sum(map(len, samples)):  # No field recurs.
        return False
    prefixed_count = sum(len(set(map(_get_prefix, sample))) > 1 for sample in samples)
    if not tree.has_tar_members:  # In a directory, a.jpg and a.png are two images.
        return 2 * prefixed_count > len(samples)
    return prefixed_count > 0 or 2 * sum(len(sample) > 1 for sample in samples) > len(samples)


def _find_other_fields(tree: FileTree, names: list[str], column: str | None) -> set[str]:
    """Return the names that are not in the requested or the default image field."""
    key_count = len({_split_name(tree, name)[0] for name in names})
    if key_count == len(names) and not column:
        return set()
    samples = list(_group_samples(tree, names).values())
    fields = sorted({field for sample in samples for field in sample})
    if column:
        requested_field = column.lower().lstrip(".")
        selected_fields = {f for f in fields if requested_field in (f, _get_prefix(f))}
    elif _has_several_image_fields(tree, samples):
        selected_fields = {field for field in fields if _get_prefix(field) in IMAGE_PREFIXES}
    else:
        return set()
    is_ambiguous = not column and any(len(selected_fields & s.keys()) > 1 for s in samples)
    if not selected_fields or is_ambiguous:
        raise UserError(
            f"{tree.path} has the image fields {format_truncated_list(fields)}. "
            f"Set {format_option('column')} to one of them."
        )
    return {name for name in names if _split_name(tree, name)[1] not in selected_fields}


def select_image_field(tree: FileTree, names: list[str], column: str | None) -> list[str]:
    """Return one image per sample, and skip the others, such as segmentation masks."""
    other_names = _find_other_fields(tree, names, column)
    tree.skip_files("the samples' other image fields", other_names)
    return [name for name in names if name not in other_names]


def _select_label_field(tree: FileTree, fields: set[str], label_option: str | None) -> str | None:
    if label_option:
        requested_field = label_option.lower()
        return next((f for f in sorted(fields) if requested_field in (f, _get_prefix(f))), None)
    candidates = [field for field in LABEL_FIELDS if field in fields] or sorted(fields)
    if len(candidates) > 1 and candidates[0] not in LABEL_FIELDS:
        raise UserError(
            f"{tree.path} has the label fields {format_truncated_list(candidates)}. "
            f"Set {format_option('labels')} to one of them."
        )
    return candidates[0] if candidates else None


def _find_label_files(tree: FileTree, names: list[str], label_option: str | None) -> list[str]:
    """Return the name of each image's .cls file, which may not exist."""
    same_stem_names = [f"{posixpath.splitext(name)[0]}.cls" for name in names]
    if not label_option and any(name in tree.files for name in same_stem_names):
        return same_stem_names
    samples = _group_samples(tree, tree.find_by_suffix(".cls"))
    if not samples:
        return []
    image_samples = [samples.get(_split_name(tree, name)[0], {}) for name in names]
    fields = {field for sample in image_samples for field in sample}
    label_field = _select_label_field(tree, fields, label_option)
    return [sample.get(label_field, "") for sample in image_samples] if label_field else []


def read_labels(tree: FileTree, names: list[str], label_option: str | None) -> list[str] | None:
    """Return the label of each image, "" where it has none, or None without .cls files."""
    label_names = _find_label_files(tree, names, label_option)
    if not label_names:
        return None
    entries = [tree.files.get(name) for name in label_names]
    for name in label_names:
        tree.files.pop(name, None)
    contents = read_entries(filter(None, entries))
    tree.report.add_message("Labels are from the .cls files.")
    source_name = str(tree.path)
    return [
        labels.normalize_label(next(contents), source_name) if entry else "" for entry in entries
    ]
