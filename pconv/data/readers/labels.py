"""Label normalization, and the metadata files that assign labels to image files."""

import csv
import io
import json
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from typing import Any

lazy import pyarrow.parquet as pq

from pconv.data.file_entries import read_entry
from pconv.data.file_tree import FileTree
from pconv.data.import_report import format_option, format_truncated_list
from pconv.errors import UserError

LABEL_FILES = ("dataset.json", "metadata.csv", "metadata.jsonl", "metadata.parquet")
SPLIT_COLUMN = "split"
LABEL_COLUMNS = ("label", "labels", "class")
UNLABELED_HINT = f"To read the images without classes, set {format_option('labels')} to `none`."
# What pandas, R and spreadsheets write for a missing value.
MISSING_VALUE_PATTERN = re.compile(r"|nan|NaN|NA|NULL|n/a|#?N/A|#[A-Z/0]+[!?]")
DECIMAL_PATTERN = re.compile(r"-?\d+\.\d+|-?\d+(\.\d+)?[eE]\+\d\d")

LabelPairs = Iterable[tuple[Any, Any]]  # Unvalidated (file name, label) pairs.


def normalize_label(label: Any, source_name: str) -> str:
    """Return the class name: "3" for 3, 3.0 and " 3", and "" for a missing label."""
    if isinstance(label, list | dict):
        raise UserError(
            f"{source_name}: a label must be a string or a number, not {label}. {UNLABELED_HINT}"
        )
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    text = unicodedata.normalize("NFC", text.strip())
    if DECIMAL_PATTERN.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return "" if label is None or MISSING_VALUE_PATTERN.fullmatch(text) else text


def make_missing_label_error(source_name: str, image_names: list[str]) -> UserError:
    return UserError(
        f"{source_name} has no label for {format_truncated_list(image_names)}. {UNLABELED_HINT}"
    )


def find_label_column(
    tree: FileTree, name: str, columns: list[str], requested_column: str | None
) -> str | None:
    """Return the label column of the file `name`. `columns` excludes its image column."""
    normalized_columns = {column.strip().lower(): column for column in columns}
    candidates = [requested_column.strip().lower()] if requested_column else LABEL_COLUMNS
    for candidate in candidates:
        if candidate in normalized_columns:
            return normalized_columns[candidate]
    option = format_option("labels")
    if requested_column:
        raise UserError(
            f"{tree.get_display_name(name)} has no column {requested_column}, which {option} "
            f"names. Available columns: {', '.join(columns) or 'none'}."
        )
    if columns:
        tree.report.add_message(
            f"No column is called label; {option} can name {format_truncated_list(columns)}."
        )
    return None


def _normalize_heading(cell: str) -> str:
    return re.sub("^file ?name$", "file_name", cell.strip().lower())


def _find_csv_header(text: str) -> tuple[list[str], Any] | None:
    """Return the header and a CSV reader of the rows below it.

    The header is the first row with a cell `file_name`, which also determines the delimiter.
    """
    for delimiter in ",;\t":
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        for row in rows:
            headings = list(map(_normalize_heading, row))
            if "file_name" in headings:
                return headings, rows
    return None


def _iter_csv_rows(text: str) -> Iterator[dict[str, str]]:
    header_and_rows = _find_csv_header(text)
    if header_and_rows is None:
        first_line = text.partition("\n")[0]
        if not text.strip() or "label" in first_line.lower():
            raise ValueError("it has no column file_name")
        yield {}  # An unrelated table is treated as one row without columns.
        return
    header, rows = header_and_rows
    columns = [column for column in header if column]
    if len(columns) > len(set(columns)):
        raise ValueError("two of its columns have the same name")
    for row in rows:
        if any(row[len(header) :]):
            raise ValueError(f"line {rows.line_num} has more cells than the header")
        if "".join(row).strip():
            yield {
                column: cell for column, cell in zip_longest(header, row, fillvalue="") if column
            }


def _iter_table_rows(tree: FileTree, name: str) -> Iterator[dict[str, Any]]:
    if name.lower().endswith(".parquet"):
        batches = pq.ParquetFile(tree.get_local_path(name)).iter_batches(1024)
        return (row for batch in batches for row in batch.to_pylist())
    text = read_entry(tree.files[name]).decode("utf-8-sig")
    if name.lower().endswith(".csv"):
        return _iter_csv_rows(text)
    return (json.loads(line) for line in io.StringIO(text) if line.strip())


def _read_label_pairs(tree: FileTree, name: str, requested_column: str | None) -> LabelPairs | None:
    """Return None for a file without labels, and no pairs if it declares the images unlabeled."""
    if name.lower().endswith(".json"):
        content = json.loads(read_entry(tree.files[name]))
        if not isinstance(content, dict) or "labels" not in content:
            return None
        return content["labels"] or []
    rows = _iter_table_rows(tree, name)
    first_row = next(rows, None)
    if first_row is None:
        raise ValueError("it has no rows")
    columns = [column for column in first_row if column != "file_name"]
    label_column = find_label_column(tree, name, columns, requested_column)
    if not label_column:
        return None
    return ((row["file_name"], row.get(label_column)) for row in chain([first_row], rows))


def find_split_column(columns: Iterable[str]) -> str | None:
    return next((column for column in columns if column.strip().lower() == SPLIT_COLUMN), None)


def read_split_column(tree: FileTree, name: str) -> dict[str, str]:
    """Return the split of each image that the metadata file `name` assigns to one."""
    column = None
    try:
        rows = iter(()) if name.lower().endswith(".json") else _iter_table_rows(tree, name)
        first_row = next(rows, {})
        column = find_split_column(first_row)
        if not column:
            return {}
        pairs = ((row["file_name"], row.get(column)) for row in chain([first_row], rows))
        return _map_paths_to_labels(pairs, posixpath.dirname(name), tree.get_display_name(name))
    except (KeyError, TypeError, AttributeError, ValueError, csv.Error, RecursionError) as error:
        if not column:
            return {}  # `read_label_files` reports an unreadable file, unless labels are ignored.
        raise UserError(
            f"The column {column} of {tree.get_display_name(name)} cannot be read: {error}. "
            f"To ignore it, set {format_option('split')} to `all`."
        ) from None


def _map_paths_to_labels(pairs: LabelPairs, directory: str, source_name: str) -> dict[str, str]:
    labels: dict[str, str] = {}
    for file_name, value in pairs:
        relative_path = file_name.strip().replace("\\", "/")
        path = posixpath.normpath(posixpath.join(directory, relative_path))
        if not relative_path:
            raise ValueError(f"a row with the label {value} has an empty file_name")
        label = normalize_label(value, source_name)
        if path in labels and labels[path] != label:
            raise ValueError(f"it labels {file_name} as both {labels[path]} and {label}")
        labels[path] = label
    return labels


def _read_label_file(
    tree: FileTree, name: str, requested_column: str | None
) -> dict[str, str] | None:
    display_name = tree.get_display_name(name)
    try:
        pairs = _read_label_pairs(tree, name, requested_column)
        if pairs is None:
            return None
        return _map_paths_to_labels(pairs, posixpath.dirname(name), display_name)
    except UnicodeError:
        reason = 'it is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"'
    except (KeyError, TypeError, AttributeError):
        reason = "each entry must have a file_name and a label"
    except (ValueError, csv.Error, RecursionError) as error:
        reason = str(error)
    raise UserError(
        f"{display_name} cannot be read as labels: {reason}. To ignore the file, set "
        f"{format_option('labels')} to `folders` or `none`."
    )


def _check_distinct_labels(tree: FileTree, labels: Iterable[str]) -> None:
    """Reject labels that differ only in case, Unicode form or trailing periods."""
    labels_by_key: dict[str, str] = {}
    for label in sorted(set(labels)):
        key = unicodedata.normalize("NFKC", label).rstrip(".")
        if len(key) > 1:  # Single letters such as a and A can be distinct classes.
            key = key.casefold()
        if key in labels_by_key:
            raise UserError(
                f"{tree.path} has the labels {labels_by_key[key]} and {label}, which differ only "
                "in spelling. Use one spelling per class, and distinct names for distinct classes."
            )
        labels_by_key[key] = label


def read_label_files(
    tree: FileTree, names: list[str], requested_column: str | None
) -> dict[str, str] | None:
    """Return the class of each image by its name in the tree, or None if no file has labels.

    The files that have labels are removed from the tree.
    """
    labels: dict[str, str] | None = None
    for name in names:
        file_labels = _read_label_file(tree, name, requested_column)
        if file_labels is None:
            continue
        labels = labels or {}
        conflicts = [
            path for path, label in file_labels.items() if labels.get(path, label) != label
        ]
        if conflicts:
            raise UserError(
                f"{tree.get_display_name(name)} and another metadata file have conflicting labels "
                f"for {format_truncated_list(conflicts)}."
            )
        labels |= file_labels
        tree.report.add_names("Labels are from", [name])
        del tree.files[name]
    if labels:
        _check_distinct_labels(tree, labels.values())
    return labels
