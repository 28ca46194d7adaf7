"""References to file content on disk or in a zip, and size-limited reading of that content."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from pconv.errors import UserError

MAX_FILE_BYTES = 1 << 30
BLOCK_BYTES = 1 << 20
PREFETCH_FILE_COUNT = 128
ZIP_HEADER_BYTES = 512  # An estimate of a member's local header, for prefetching.
# zipfile raises RuntimeError for an encrypted member. bz2 and gzip raise OSError for corrupt data.
DECOMPRESSION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    OSError,
)


def prefetch_range(descriptor: int, start: int, length: int) -> None:
    """Start an asynchronous read into the page cache, so that disk reads overlap."""
    if hasattr(os, "posix_fadvise"):  # Not available on macOS.
        os.posix_fadvise(descriptor, start, length, os.POSIX_FADV_WILLNEED)


class FileRange(NamedTuple):
    """A file on disk or, if `length` is set, a byte range such as a tar member or an LMDB value."""

    path: str
    start: int = 0
    length: int | None = None

    def get_size(self) -> int:
        # Constructing a Path for each of 200,000 files is slow.
        return os.path.getsize(self.path) if self.length is None else self.length  # noqa: PTH202

    def iter_blocks(self) -> Iterator[bytes]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            end = self.start + self.get_size()
            for offset in range(self.start, end, BLOCK_BYTES):
                yield os.pread(descriptor, min(BLOCK_BYTES, end - offset), offset)
        finally:
            os.close(descriptor)

    def prefetch(self) -> None:
        descriptor = os.open(self.path, os.O_RDONLY)
        prefetch_range(descriptor, self.start, min(self.length or BLOCK_BYTES, BLOCK_BYTES))
        os.close(descriptor)


class ZipMember(NamedTuple):
    archive: zipfile.ZipFile
    member: zipfile.ZipInfo

    @property
    def path(self) -> str:
        return f"{self.archive.filename}: {self.member.filename}"

    def get_size(self) -> int:
        return self.member.file_size  # zipfile never decompresses more than this.

    def iter_blocks(self) -> Iterator[bytes]:
        try:
            with self.archive.open(self.member) as file:
                while block := file.read(BLOCK_BYTES):
                    yield block
        except DECOMPRESSION_ERRORS as error:
            raise UserError(f"{self.path} cannot be extracted: {error}") from None

    def prefetch(self) -> None:
        assert self.archive.fp
        length = min(self.member.compress_size + ZIP_HEADER_BYTES, BLOCK_BYTES)
        prefetch_range(self.archive.fp.fileno(), self.member.header_offset, length)


FileEntry = FileRange | ZipMember


def read_first_block(entry: FileEntry) -> bytes:
    return next(entry.iter_blocks(), b"")


def read_entry(entry: FileEntry) -> bytes:
    if entry.get_size() > MAX_FILE_BYTES:
        raise UserError(f"{entry.path} exceeds the maximum file size of 1 GiB.")
    return b"".join(entry.iter_blocks())


def read_entries(entries: Iterable[FileEntry]) -> Iterator[bytes]:
    """Yield the content of each entry, prefetching the following ones."""
    for batch in batched(entries, PREFETCH_FILE_COUNT):  # noqa: B911 (`strict` needs Python 3.13)
        for entry in batch:
            entry.prefetch()
        yield from map(read_entry, batch)


def make_invalid_file_error(
    entry: FileEntry, display_name: str | Path, file_type: str, cause: Exception
) -> UserError:
    """Return the error for a file that is not a valid `file_type`, with the likely reason."""
    first_block = read_first_block(entry).lstrip()
    if not entry.get_size():
        return UserError(f"{display_name} is empty.")
    if first_block.startswith(b"<"):
        return UserError(
            f"{display_name} is a web page, not a valid {file_type}: the download was rejected or "
            "throttled. Delete the file and download it again."
        )
    if first_block.startswith(b"version https://git-lfs"):
        return UserError(
            f"{display_name} is a Git LFS pointer, not a valid {file_type}. Run `git lfs pull`."
        )
    reason = str(cause).splitlines()[0].rstrip(".:")
    return UserError(
        f"{display_name} is not a valid {file_type} ({reason}). The download may be truncated."
    )
