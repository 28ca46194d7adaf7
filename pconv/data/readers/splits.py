"""Selecting a source's training, validation or test split by directories, names or a column."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from pconv.data.file_tree import FileTree
from pconv.data.import_report import format_option, format_truncated_list
from pconv.errors import UserError

# Longer words come first, so that the pattern prefers them.
SPLIT_ALIASES = {
    "training": "train", "train": "train",
    "validation": "validation", "valid": "validation", "val": "validation",
    "testing": "test", "test": "test",
}  # fmt: skip
_SPLIT_PATTERN = re.compile("|".join(SPLIT_ALIASES))

Directory = tuple[str, ...]  # Path components, such as ("train", "cat").


def _normalize_split(name: str) -> str:
    word = unicodedata.normalize("NFKC", name).lower().rstrip(".")
    return SPLIT_ALIASES.get(word, name.lower())


def _make_unknown_split_error(
    tree: FileTree, requested_split: str | None, available_names: Iterable[str]
) -> UserError:
    return UserError(
        f"{tree.path} has no {requested_split or 'train'} split among "
        f"{format_truncated_list(sorted(available_names))}. "
        f"Set {format_option('split')} to the name of a split, or to `all`."
    )


def remove_split_words(name: str) -> str:
    return _SPLIT_PATTERN.sub("", name.lower())


def find_split_in_name(name: str) -> str | None:
    """Return the last split that a path names: "test" for my-train-set/test-00000.parquet."""
    for word in reversed(re.findall("[a-z]+", name.lower())):
        if word in SPLIT_ALIASES:
            return SPLIT_ALIASES[word]
    return None


def select_split_files(tree: FileTree, names: list[str], requested_split: str | None) -> list[str]:
    """Return the shards, archives or arrays of the requested split, and skip the others."""
    if requested_split in ("all", "none"):
        return names
    split = _normalize_split(requested_split or "train")
    if split in SPLIT_ALIASES:
        selected = [name for name in names if find_split_in_name(name) == split]
    else:
        selected = [name for name in names if split in name.lower()]
    if selected:
        tree.skip_files(f"all but the {split} split", set(names) - set(selected))
        return selected
    available_splits = set(map(find_split_in_name, names)) - {None}
    if len(available_splits) > 1 or (requested_split and (available_splits or split != "train")):
        raise _make_unknown_split_error(tree, requested_split, names)
    return names


def select_split_values(
    tree: FileTree, values: set[str], requested_split: str | None
) -> set[str] | None:
    """Return the values of a split column that denote the requested split, or None if the column
    selects nothing. An empty value is in no split."""
    available_splits = set(map(_normalize_split, values)) - {""}
    if requested_split in ("all", "none") or len(available_splits) < (1 if requested_split else 2):
        return None
    split = _normalize_split(requested_split or "train")
    if split not in available_splits:
        raise _make_unknown_split_error(tree, requested_split, available_splits)
    return {value for value in values if _normalize_split(value) == split}


def find_file_name_splits(names: list[str], requested_split: str | None) -> dict[str, str]:
    """Return the split that each file's name contains, as in train_0.png and test_8.png.

    A word such as "train" can be a coincidence. It counts only if every name contains a split or,
    when a split is requested, if the names contain several.
    """
    name_splits = {}
    for name in names:
        split = find_split_in_name(name.rpartition("/")[2])
        if split:
            name_splits[name] = split
        elif not requested_split:
            return {}
    has_several_splits = len(set(name_splits.values())) > 1
    return name_splits if has_several_splits or len(name_splits) == len(names) else {}


def has_split_directories(directories: set[Directory], requested_split: str | None) -> bool:
    names = {_normalize_split(name) for directory in directories for name in directory}
    if requested_split and _normalize_split(requested_split) in names:
        return True
    return bool(_find_split_roots(directories))


def count_common_levels(directories: Iterable[Directory]) -> int:
    """Return the length of the directories' common prefix, such as a zip's top-level directory."""
    level_count = 0
    for names in zip(*directories, strict=False):
        if len(set(names)) > 1:
            break
        level_count += 1
    return level_count


def include_ancestors(directories: Iterable[Directory]) -> set[Directory]:
    return {directory[:depth] for directory in directories for depth in range(len(directory) + 1)}


def _find_split_roots(directories: set[Directory]) -> dict[Directory, str]:
    """Return the split of siblings that differ only in a split word, as seg_train and seg_test do.

    One such name is not sufficient, because a class may be called train or test_tube.
    """
    sibling_groups: dict[tuple[Directory, str, str], dict[Directory, str]] = defaultdict(dict)
    for directory in include_ancestors(directories) - {()}:
        parent, name = directory[:-1], directory[-1].lower()
        for match in _SPLIT_PATTERN.finditer(name):
            prefix, suffix = name[: match.start()], name[match.end() :]
            sibling_groups[parent, prefix, suffix][directory] = SPLIT_ALIASES[match[0]]
    split_roots: dict[Directory, str] = {}
    for siblings in sibling_groups.values():
        if len(set(siblings.values())) > 1:
            split_roots |= siblings
    return split_roots


def _find_root_depth(directory: Directory, split_roots: dict[Directory, str]) -> int:
    """Return the depth of the outermost split root that contains `directory`, or 0 if none does."""
    for depth in range(len(directory) + 1):
        if directory[:depth] in split_roots:
            return depth
    return 0


def _is_layout_ambiguous(
    root_depths: dict[Directory, int], selected: Iterable[Directory], common_depth: int
) -> bool:
    """Return whether the top-level directories could be either splits or classes."""
    if not any(root_depths.values()):
        # A `train` directory with subdirectories, but without a matching test or validation one.
        return any(
            len(directory) > common_depth + 1
            and _normalize_split(directory[common_depth]) == "train"
            for directory in root_depths
        )
    # Roots with subdirectories are splits. Flat roots next to other directories may be classes.
    has_other_directories = any(
        len(directory) > common_depth and not depth for directory, depth in root_depths.items()
    )
    are_roots_flat = all(len(directory) == root_depths[directory] for directory in selected)
    return has_other_directories and are_roots_flat


def select_split_directories(
    tree: FileTree, directories: set[Directory], requested_split: str | None
) -> dict[Directory, Directory]:
    """Map each directory of the requested split to its path without the split's component."""
    split = _normalize_split(requested_split or "train")
    common_depth = count_common_levels(directories)
    top_directories = {
        directory[: common_depth + 1] for directory in directories if len(directory) > common_depth
    }
    split_roots = {} if requested_split == "none" else _find_split_roots(directories)
    if requested_split and requested_split not in ("all", "none"):
        for directory in top_directories:  # Any top-level directory can be requested by name.
            if _normalize_split(directory[-1]) == split:
                split_roots[directory] = split

    root_depths = {directory: _find_root_depth(directory, split_roots) for directory in directories}
    selected = {}
    for directory, depth in root_depths.items():
        is_in_split = split_roots.get(directory[:depth]) == split
        if is_in_split or requested_split == "all" or not split_roots:
            selected[directory] = directory[: depth - 1] + directory[depth:] if depth else directory

    is_unknown_split = (
        not split_roots
        and split not in ("train", "all", "none")
        and split not in map(_normalize_split, min(directories)[:common_depth])
    )
    if not selected or is_unknown_split:
        names = ["/".join(directory) or "." for directory in split_roots or directories]
        raise _make_unknown_split_error(tree, requested_split, names)
    if not requested_split and _is_layout_ambiguous(root_depths, selected, common_depth):
        names = sorted(directory[-1] for directory in top_directories)
        raise UserError(
            f"In {tree.path}, the directories {format_truncated_list(names)} may be splits or "
            f"classes. Set {format_option('split')} to `train` to read only that split, or to "
            "`none` if they are classes."
        )
    return selected
