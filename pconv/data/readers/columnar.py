"""Parquet or Arrow shards in Hugging Face's layout, with columns of encoded images and labels."""

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pconv.config.datasets import SourceOptions
from pconv.data.archives import check_uncompressed_size
from pconv.data.decoding import RawImage
from pconv.data.file_entries import BLOCK_BYTES, make_invalid_file_error
from pconv.data.file_tree import FileTree
from pconv.data.import_report import format_option, format_truncated_list
from pconv.data.readers import labels, splits
from pconv.data.readers.arrow_file import ArrowFile
from pconv.data.readers.base import ImageEntry, ImageSource, select_rows
from pconv.errors import UserError

CACHE_PATTERN = re.compile(r"(^|/)cache-[0-9a-f_of]+\.arrow$")
BATCH_BYTES = 1 << 22
MAX_BATCH_ROWS = 1024
ROW_OVERHEAD_BYTES = (
    100  # Added to the uncompressed size, so that tiny rows count toward its limit.
)


@dataclass(frozen=True)
class _Shard:
    name: str
    batch_size: int
    image_column: str
    path_column: str | None  # The images' file names, such as "image.path".
    label_column: str | None
    split_column: str | None
    classes: list[str]  # The name of each integer label, if the file stores them.


def _get_format_name(name: str) -> str:
    return "Arrow" if name.lower().endswith(".arrow") else "Parquet"


@contextmanager
def _open_shard(tree: FileTree, name: str) -> Iterator[pq.ParquetFile | ArrowFile]:
    path, format_name = tree.get_local_path(name), _get_format_name(name)
    try:
        if format_name == "Arrow":
            yield ArrowFile(path)
            return
        # Without `pre_buffer` and `buffer_size`, pyarrow loads an entire row group into memory.
        with pq.ParquetFile(
            path, page_checksum_verification=True, pre_buffer=False, buffer_size=BLOCK_BYTES
        ) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError) as error:
        raise make_invalid_file_error(
            tree.files[name], tree.get_display_name(name), f"{format_name} file", error
        ) from None


def _iter_row_groups(file: pq.ParquetFile | ArrowFile) -> Iterator[tuple[int, int]]:
    """Yield the row count and the uncompressed bytes of each stored group of rows."""
    if isinstance(file, ArrowFile):
        return ((len(batch), batch.get_total_buffer_size()) for batch in file.iter_stored_batches())
    row_groups = map(file.metadata.row_group, range(file.num_row_groups))
    return ((row_group.num_rows, row_group.total_byte_size) for row_group in row_groups)


def _has_field(data_type: pa.DataType, name: str) -> bool:
    return pa.types.is_struct(data_type) and data_type.get_field_index(name) >= 0


def _list_image_columns(schema: pa.Schema) -> list[str]:
    return [
        field.name
        for field in schema
        if _has_field(field.type, "bytes")
        or pa.types.is_binary(field.type)
        or pa.types.is_large_binary(field.type)
    ]


def contains_images(tree: FileTree, name: str) -> bool:
    with _open_shard(tree, name) as file:
        return bool(_list_image_columns(file.schema_arrow))


def _has_split_column(tree: FileTree, name: str) -> bool:
    with _open_shard(tree, name) as file:
        return labels.find_split_column(file.schema_arrow.names) is not None


def _select_image_column(display_name: str, schema: pa.Schema, requested_column: str | None) -> str:
    columns = _list_image_columns(schema)
    if not columns:
        raise UserError(f"{display_name} has no image column, only {', '.join(schema.names)}.")
    if len(columns) == 1 and not requested_column:
        return columns[0]
    for candidate in [requested_column] if requested_column else ["image", "img"]:
        if candidate in columns:
            return candidate
    raise UserError(
        f"{display_name} has images in {format_truncated_list(columns)}. "
        f"Select one with {format_option('column')}."
    )


def _get_classes_by_column(metadata: dict[str, Any]) -> dict[str, list[str]]:
    """Return the class names of each `ClassLabel` column in Hugging Face's schema metadata."""
    features = metadata.get("info", {}).get("features") or {}
    return {
        column: feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and "names" in feature
    }


def _select_label_column(
    tree: FileTree,
    name: str,
    columns: list[str],
    class_label_columns: list[str],
    label_option: str | None,
) -> str | None:
    if label_option == "none":
        return None
    has_default_column = any(column.lower() in labels.LABEL_COLUMNS for column in columns)
    if label_option or has_default_column or not class_label_columns:
        return labels.find_label_column(tree, name, columns, label_option)
    if len(class_label_columns) > 1:
        raise UserError(
            f"{tree.get_display_name(name)} has classes in "
            f"{format_truncated_list(class_label_columns)}. "
            f"Select one with {format_option('labels')}."
        )
    return class_label_columns[0]


def _disambiguate_classes(names: list[str]) -> list[str]:
    """Append the index to duplicate class names. ImageNet has two classes named crane."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} {index}" for index, name in enumerate(names)]


def _inspect_shard(tree: FileTree, name: str, options: SourceOptions) -> _Shard:
    display_name = tree.get_display_name(name)
    with _open_shard(tree, name) as file:
        schema = file.schema_arrow
        metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        row_count = uncompressed_bytes = 0
        for group_row_count, group_bytes in _iter_row_groups(file):
            row_count += group_row_count
            uncompressed_bytes += group_bytes + ROW_OVERHEAD_BYTES * group_row_count
            check_uncompressed_size(display_name, tree.files[name].get_size(), uncompressed_bytes)

    image_column = _select_image_column(display_name, schema, options.column)
    has_paths = _has_field(schema.field(image_column).type, "path")
    classes_by_column = _get_classes_by_column(metadata)
    other_columns = [column for column in schema.names if column != image_column]
    label_column = _select_label_column(
        tree, name, other_columns, list(classes_by_column), options.labels
    )
    classes = classes_by_column.get(label_column, []) if label_column else []
    return _Shard(
        name=name,
        batch_size=min(MAX_BATCH_ROWS, max(1, BATCH_BYTES * row_count // (uncompressed_bytes + 1))),
        image_column=image_column,
        path_column=f"{image_column}.path" if has_paths else None,
        label_column=label_column,
        split_column=labels.find_split_column(other_columns),
        classes=_disambiguate_classes(classes),
    )


def _check_shards(tree: FileTree, names: list[str]) -> None:
    """Check that the files belong to one dataset, and that no numbered shard is missing."""
    examples = {splits.remove_split_words(posixpath.dirname(name)): name for name in names}
    if len(examples) > 1:
        raise UserError(
            f"{tree.path} contains several sets of {_get_format_name(names[0])} files, such as "
            f"{format_truncated_list(sorted(examples.values()))}. "
            "Set `path` to the directory of one set."
        )
    shard_counts: dict[tuple[str, int], int] = defaultdict(int)
    for name in names:
        match = re.match(r"(.*?)\d+-of-(\d+)", name)
        if match:
            shard_counts[match[1], int(match[2])] += 1
    for (prefix, expected_count), actual_count in shard_counts.items():
        if actual_count >= expected_count:
            continue
        problem = f"only {actual_count} of the {expected_count} shards {prefix}*"
        is_single_file = tree.path.name in names
        if not is_single_file:
            raise UserError(f"{tree.path} contains {problem}. The download may be incomplete.")
        tree.report.add_message(
            f"This is {problem}. Give their folder as the source to read them all."
        )


def _read_split_values(tree: FileTree, shard: _Shard) -> Iterator[str]:
    """Yield the split of each row, or nothing if the shard has no split column."""
    if shard.split_column:
        with _open_shard(tree, shard.name) as file:
            for batch in file.iter_batches(4096, columns=[shard.split_column], use_threads=False):
                for value in batch[shard.split_column].to_pylist():
                    yield labels.normalize_label(value, shard.name)


def _iter_row_metadata(
    tree: FileTree, shard: _Shard, selected_splits: set[str] | None
) -> Iterator[tuple[str, str] | None]:
    """Yield the class name and file name of each row, or None if it is in another split."""
    display_name = tree.get_display_name(shard.name)
    columns = [column for column in (shard.label_column, shard.path_column) if column]
    row_splits = _read_split_values(tree, shard)
    unlabeled_rows = []
    row = 0
    with _open_shard(tree, shard.name) as file:
        for batch in file.iter_batches(4096, columns=columns, use_threads=False):
            values = paths = [None] * len(batch)
            if shard.label_column:
                values = batch[shard.label_column].to_pylist()
            if shard.path_column:
                paths = batch[shard.image_column].field("path").to_pylist()
            for value, path in zip(values, paths, strict=True):
                if selected_splits and next(row_splits, "") not in selected_splits:
                    tree.report.add_skipped("rows of other splits", [f"{shard.name}, row {row}"])
                    yield None
                else:
                    label = _get_class_name(shard, value, display_name)
                    if shard.label_column and not label:
                        unlabeled_rows.append(f"row {row}")
                    yield label, path or ""
                row += 1
    if unlabeled_rows:
        raise labels.make_missing_label_error(display_name, unlabeled_rows)


def _get_class_name(shard: _Shard, value: Any, display_name: str) -> str:
    if shard.classes and isinstance(value, int):  # -1 means unlabeled.
        return shard.classes[value] if 0 <= value < len(shard.classes) else ""
    return labels.normalize_label(value, display_name)


def _iter_images(tree: FileTree, shard: _Shard) -> Iterator[RawImage]:
    with _open_shard(tree, shard.name) as file:
        batches = file.iter_batches(
            shard.batch_size, columns=[shard.image_column], use_threads=False
        )
        for batch in batches:
            column = batch[shard.image_column]
            encoded_images = column.field("bytes") if pa.types.is_struct(column.type) else column
            if encoded_images.null_count > column.null_count:
                raise UserError(
                    f"{tree.get_display_name(shard.name)} contains only the paths of its images, "
                    "not their bytes. Set `path` to the directory of the images."
                )
            for encoded_image in encoded_images.to_pylist():
                yield encoded_image or "the row contains no image"


def _pad_numbers(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def read_shards(tree: FileTree, options: SourceOptions, suffix: str) -> ImageSource:
    """Read the files that end in `suffix`, which is ".parquet" or ".arrow"."""
    all_names = tree.find_by_suffix(suffix)
    # `datasets` writes the results of `map` and `filter` next to the shards.
    cache_names = {name for name in all_names if CACHE_PATTERN.search(name)}
    if len(cache_names) < len(all_names):
        tree.skip_files("cache files", cache_names)
    names = tree.find_by_suffix(suffix)
    # Hugging Face names a dataset's only split `train`, even if a column assigns the real ones.
    has_one_file_split = len(set(map(splits.find_split_in_name, names))) == 1
    uses_split_column = has_one_file_split and _has_split_column(tree, names[0])
    if not uses_split_column:
        names = splits.select_split_files(tree, names, options.split)
    names.sort(key=_pad_numbers)  # Shards may be numbered without leading zeros.
    _check_shards(tree, names)
    shards = [_inspect_shard(tree, name, options) for name in names]
    if len({shard.label_column for shard in shards}) > 1:
        unlabeled_names = [shard.name for shard in shards if not shard.label_column]
        raise labels.make_missing_label_error(str(tree.path), unlabeled_names or names)
    tree.skip_files(f"files that are not {suffix[1:]}", tree.files.keys() - set(names))

    def load_images(indices: Iterable[int]) -> Iterator[RawImage]:
        images = (image for shard in shards for image in _iter_images(tree, shard))
        return select_rows(images, indices)

    selected_splits = None
    if uses_split_column:
        values = {value for shard in shards for value in _read_split_values(tree, shard)}
        selected_splits = splits.select_split_values(tree, values, options.split)
    rows = (row for shard in shards for row in _iter_row_metadata(tree, shard, selected_splits))
    entries = (
        ImageEntry(str(index), row[0], index, row[1]) for index, row in enumerate(rows) if row
    )
    return ImageSource(entries, load_images)
