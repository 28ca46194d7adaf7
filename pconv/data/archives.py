"""Listing the members of zip and tar archives. A member's name is never used as a path on disk."""

import io
import posixpath
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pconv.data.file_entries import (
    BLOCK_BYTES,
    DECOMPRESSION_ERRORS,
    FileEntry,
    FileRange,
    ZipMember,
    make_invalid_file_error,
    read_first_block,
)
from pconv.errors import UserError

SUFFIXES = (".zip", ".npz", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_COMPRESSION_RATIO = 100
ALWAYS_ALLOWED_BYTES = 1 << 30
ZIP_MAGIC = b"PK\3\4"
ZIP_UTF8_FLAG = 0x800

Members = Iterator[tuple[str, FileEntry | None]]  # None for a broken link


def check_uncompressed_size(
    display_name: str | Path, compressed_bytes: int, uncompressed_bytes: int
) -> None:
    if uncompressed_bytes > max(MAX_COMPRESSION_RATIO * compressed_bytes, ALWAYS_ALLOWED_BYTES):
        raise UserError(
            f"{display_name} exceeds the maximum uncompressed size: {MAX_COMPRESSION_RATIO} times "
            "the file size or 1 GiB, whichever is larger. If you trust it, extract it manually."
        )


def write_temporary_file(blocks: Iterable[bytes], temporary_directory: Path) -> Path:
    with tempfile.NamedTemporaryFile(dir=temporary_directory, delete=False) as file:
        file.writelines(blocks)
    return Path(file.name)


def _decode_zip_name(member: zipfile.ZipInfo) -> str:
    name = member.filename.replace("\\", "/")
    if not member.flag_bits & ZIP_UTF8_FLAG:  # macOS writes UTF-8 without setting the flag.
        with suppress(UnicodeError):
            return name.encode("cp437").decode()
    return name


def _iter_zip_members(path: Path, display_name: str, stack: ExitStack) -> Members:
    archive = stack.enter_context(zipfile.ZipFile(path))
    uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    check_uncompressed_size(display_name, path.stat().st_size, uncompressed_bytes)
    for member in archive.infolist():
        name = _decode_zip_name(member)
        if not name.endswith("/"):
            yield name, ZipMember(archive, member)


def _decompress_tar(path: Path, display_name: str, temporary_directory: Path) -> Path:
    """Return the path of an uncompressed tar. A compressed one has no random access."""

    def iter_blocks(stream: Any) -> Iterator[bytes]:
        stream.seek(0)
        while block := stream.read(BLOCK_BYTES):
            check_uncompressed_size(display_name, path.stat().st_size, stream.tell())
            yield block

    with tarfile.open(path) as archive:
        if isinstance(archive.fileobj, io.BufferedReader):  # Already uncompressed.
            return path
        return write_temporary_file(iter_blocks(archive.fileobj), temporary_directory)


def _iter_tar_members(path: Path, display_name: str, temporary_directory: Path) -> Members:
    tar_path = str(_decompress_tar(path, display_name, temporary_directory))
    files: dict[str, FileRange] = {}
    link_targets = {}
    with tarfile.open(tar_path, "r:") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile caches 1 kB per member.
            if member.issparse():
                raise UserError(
                    f"{display_name}: {member.name} is a sparse file. Extract the tar manually."
                )
            if member.isfile():
                name = posixpath.normpath(member.name)
                files[name] = FileRange(tar_path, member.offset_data, member.size)
            elif member.islnk() or member.issym():
                base = posixpath.dirname(member.name) if member.issym() else ""
                target = posixpath.join(base, member.linkname)
                link_targets[member.name] = posixpath.normpath(target)
        # tarfile also stops at a missing or corrupt header. A valid tar ends with a zero block.
        end_marker = read_first_block(FileRange(tar_path, archive.offset, tarfile.BLOCKSIZE))
        if end_marker != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("the end-of-archive marker is missing")
    yield from files.items()
    for name, target in link_targets.items():
        yield name, files.get(target)


def iter_members(
    path: Path, display_name: str, temporary_directory: Path, stack: ExitStack
) -> Members:
    """Yield the name and entry of each member. The entries are readable until `stack` closes."""
    archive_entry = FileRange(str(path))
    has_zip_suffix = display_name.lower().endswith((".zip", ".npz"))
    if has_zip_suffix or read_first_block(archive_entry).startswith(ZIP_MAGIC):
        members = _iter_zip_members(path, display_name, stack)
    else:
        members = _iter_tar_members(path, display_name, temporary_directory)
    try:
        for name, entry in members:
            yield posixpath.normpath(name).lstrip("/"), entry
    except (tarfile.TarError, *DECOMPRESSION_ERRORS) as error:
        if isinstance(error, OSError) and error.errno:  # A system error, such as a full disk.
            raise
        if not display_name.lower().endswith(SUFFIXES):
            raise UserError(
                f"{display_name} is not a directory, zip, tar (uncompressed, gzip, bzip2 or xz), "
                ".parquet, .npy or .npz file."
            ) from None
        raise make_invalid_file_error(archive_entry, display_name, "archive", error) from None
