"""Storage of records and sample grids under results/SCALE/records/.

A file is named KEY-HASH, where KEY is a run ID, a dataset name or a grid name, and HASH is a hash
of its content. Files are never modified or removed, so two users' directories merge without
conflicts. Grids of a private dataset's real images are stored in work/grids/, which git ignores.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from pconv.config import paths
from pconv.errors import CorruptFileError
from pconv.records.schema import FORMAT, DatasetVersion, RunRecord
from pconv.utils.files import check_format_version, parse_json, write_file
from pconv.utils.hashing import hash_json

RECORD_SUBDIRECTORIES: dict[Any, str] = {
    RunRecord: ".",
    DatasetVersion: "subsets",
}
GRID_SUBDIRECTORY = "grids"
PRIVATE_GRID_DIRECTORY = paths.WORK / GRID_SUBDIRECTORY
MAX_FILE_BYTES = 20_000_000  # a record has about 4 kB, plus 200 bytes per point of its curves
FILE_NAME_PATTERN = re.compile(r"(?P<key>.+)-(?P<hash>[0-9a-f]{12})\.(json|png)")
NUMBER_LIST_PATTERN = re.compile(r"\[\n[-+.,\denul\s]+\]")  # indented JSON numbers and nulls


def _hash_png(png: bytes) -> str:
    return hashlib.sha256(png).hexdigest()[:12]


def _read_bounded(path: Path) -> bytes:
    """Raise ValueError, before reading, if `path` is too large or is not a regular file."""
    if not path.is_file():
        raise ValueError("it is not a regular file")
    if (byte_count := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"its {byte_count:,} bytes exceed the maximum of {MAX_FILE_BYTES:,}")
    return path.read_bytes()


def is_valid_grid(path: Path) -> bool:
    try:
        return path.stem.endswith(_hash_png(_read_bounded(path)))
    except ValueError:
        return False


def read_record[Record: (RunRecord, DatasetVersion)](
    record_type: type[Record], path: Path
) -> Record:
    """Read and verify a record. The hash covers parsed values, so git may convert line endings."""
    try:
        content = parse_json(_read_bounded(path))
        if not path.stem.endswith(hash_json(content)):
            raise ValueError("its content does not match the hash in its name")
        check_format_version(content, FORMAT, path)
        return record_type.model_validate(content)
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise CorruptFileError(
            f"The record {path} is corrupt: {cause}. Restore it, for example with `git checkout`, "
            "or delete it: the next build rewrites it if the run directory is still under work/."
        ) from None


class RecordStore:
    """The record files of all scales, since scales can share runs. Those of `scale` come first."""

    def __init__(self, scale: str) -> None:
        self.scale_directory = paths.get_records_directory(scale)
        directories = {paths.get_records_directory("paper"), *paths.RESULTS.glob("*/records")}
        other_directories = sorted(directories - {self.scale_directory})
        # File paths by subdirectory, key and suffix.
        self._paths: dict[tuple[str, str, str], list[Path]] = defaultdict(list)
        self._record_cache: dict[Path, RunRecord | DatasetVersion] = {}
        for directory in (self.scale_directory, *other_directories):
            for subdirectory in (*RECORD_SUBDIRECTORIES.values(), GRID_SUBDIRECTORY):
                self._index_directory(directory / subdirectory, subdirectory)
        self._index_directory(PRIVATE_GRID_DIRECTORY, GRID_SUBDIRECTORY)

    def _index_directory(self, directory: Path, subdirectory: str) -> None:
        for path in sorted(directory.glob("[!.]*")):
            if match := FILE_NAME_PATTERN.fullmatch(path.name):
                self._paths[subdirectory, match["key"], path.suffix].append(path)

    def exclude_other_scales(self) -> None:
        """Restrict later queries to the files that committing only this scale would include."""
        for indexed_paths in self._paths.values():
            indexed_paths[:] = filter(self.is_in_current_scale, indexed_paths)

    def is_in_current_scale(self, path: Path) -> bool:
        return self.scale_directory in path.parents[:2]

    def find_records[Record: (RunRecord, DatasetVersion)](
        self, record_type: type[Record], key: str
    ) -> dict[Path, Record]:
        """Return the run records of a run ID, or the dataset versions of a dataset name."""
        records: dict[Path, Record] = {}
        for path in self._paths[RECORD_SUBDIRECTORIES[record_type], key, ".json"]:
            if path not in self._record_cache:
                self._record_cache[path] = read_record(record_type, path)
            records[path] = cast(Record, self._record_cache[path])
        return records

    def find_grids(self, key: str) -> Iterator[Path]:
        """Yield the sample grids named `key`, skipping corrupt ones."""
        return filter(is_valid_grid, self._paths[GRID_SUBDIRECTORY, key, ".png"])

    def add_record(self, key: str, record: RunRecord | DatasetVersion) -> Path:
        content = record.model_dump(mode="json")
        text = json.dumps(content, indent=1, ensure_ascii=False)
        # Put each list of numbers on one line.
        text = NUMBER_LIST_PATTERN.sub(lambda match: "".join(match[0].split()), text)
        subdirectory = RECORD_SUBDIRECTORIES[type(record)]
        file_name = f"{key}-{hash_json(content)}.json"
        return self._add_file(self.scale_directory, subdirectory, file_name, text.encode() + b"\n")

    def add_grid(self, key: str, png: bytes, *, is_private: bool = False) -> Path:
        root = PRIVATE_GRID_DIRECTORY.parent if is_private else self.scale_directory
        return self._add_file(root, GRID_SUBDIRECTORY, f"{key}-{_hash_png(png)}.png", png)

    def copy_to_scale(self, path: Path) -> Path:
        """Copy a run record into this scale, so that the scale can be committed on its own."""
        subdirectory = RECORD_SUBDIRECTORIES[RunRecord]
        return self._add_file(self.scale_directory, subdirectory, path.name, path.read_bytes())

    def _add_file(self, root: Path, subdirectory: str, file_name: str, content: bytes) -> Path:
        path = root / subdirectory / file_name
        if not path.exists() or path.stat().st_size != len(content) or path.read_bytes() != content:
            write_file(path, content)
        indexed_paths = self._paths[subdirectory, file_name.rpartition("-")[0], path.suffix]
        if path not in indexed_paths:
            indexed_paths.insert(0, path)
        return path
