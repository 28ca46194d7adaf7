"""A uniform file listing for a directory, an archive or a single file."""

import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pconv.data import archives
from pconv.data.file_entries import FileEntry, FileRange
from pconv.data.import_report import ImportReport
from pconv.errors import UserError

# Categories of skipped files. Their text is stored in manifests.
HIDDEN_FILES = "hidden and system files or folders"
BROKEN_LINKS = "links that lead to no file"
SPECIAL_FILES = "pipes, sockets and devices"


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "lock.mdb")


def _walk_subdirectory(
    directory: str, prefix: str, ancestors: tuple[str, ...], report: ImportReport
) -> Iterator[tuple[str, str]]:
    real_path = os.path.realpath(directory)
    if real_path in ancestors:
        return
    with os.scandir(directory) as entries:
        for entry in entries:
            name = prefix + entry.name
            if _is_hidden(entry.name):
                report.add_skipped(HIDDEN_FILES, [name])
            elif entry.is_symlink() and not Path(entry.path).exists():
                report.add_skipped(BROKEN_LINKS, [name])
            elif entry.is_dir():
                yield from _walk_subdirectory(
                    entry.path, f"{name}/", (*ancestors, real_path), report
                )
            elif entry.is_file():
                yield name, entry.path
            else:
                report.add_skipped(SPECIAL_FILES, [name])


def walk_files(directory: Path, report: ImportReport | None = None) -> Iterator[tuple[str, str]]:
    """Yield the relative name and path of each file. Follows symlinks, except for cycles."""
    return _walk_subdirectory(str(directory), "", (), report or ImportReport())


def contains_files(path: Path) -> bool:
    return path.is_file() or (path.is_dir() and any(walk_files(path)))


class FileTree:
    """The files of a source by relative name. A reader removes the files that it consumes."""

    def __init__(
        self, path: Path, temporary_directory: Path, stack: ExitStack, report: ImportReport
    ) -> None:
        self.path = path
        self.report = report
        self.files: dict[str, FileEntry] = {}
        self.has_tar_members = False
        # The archive and the original name of each member that was renamed to be unique.
        self.renamed_members: dict[str, tuple[str, str]] = {}
        self._temporary_directory = temporary_directory
        self._stack = stack

    def find_by_suffix(self, *suffixes: str) -> list[str]:
        return sorted(name for name in self.files if name.lower().endswith(suffixes))

    def get_display_name(self, name: str) -> str:
        """Return the path by which messages refer to a file."""
        return str(self.path if name == self.path.name else self.path / name)

    def get_local_path(self, name: str) -> Path:
        """Return a file's path on disk. An archive member is copied to a temporary file."""
        entry = self.files[name]
        if isinstance(entry, FileRange) and entry.length is None:
            return Path(entry.path)
        path = archives.write_temporary_file(entry.iter_blocks(), self._temporary_directory)
        self.files[name] = FileRange(str(path))
        return path

    def expand_archive(self, archive_name: str) -> None:
        """Replace an archive with its members in the listing."""
        members = archives.iter_members(
            self.get_local_path(archive_name),
            self.get_display_name(archive_name),
            self._temporary_directory,
            self._stack,
        )
        del self.files[archive_name]
        self.has_tar_members |= not archive_name.lower().endswith(".zip")
        directory, shard_name = posixpath.split(archive_name)
        new_files = {}
        for member_name, entry in members:
            name = posixpath.join(directory, member_name)
            if any(map(_is_hidden, member_name.split("/"))):
                self.report.add_skipped(HIDDEN_FILES, [name])
            elif entry is None:
                self.report.add_skipped(BROKEN_LINKS, [name])
            elif name in self.files:  # Each shard may number its images from 0.
                stem, suffix = posixpath.splitext(name)
                unique_name = f"{stem} in {directory.replace('/', '-')}{shard_name}{suffix}"
                new_files[unique_name] = entry
                self.renamed_members[unique_name] = archive_name, name
            else:
                new_files[name] = entry
        self.files |= new_files

    def skip_files(self, category: str, names: Iterable[str]) -> None:
        """Remove files from the listing, and report them as skipped."""
        names = sorted(names)
        self.report.add_skipped(category, names)
        for name in names:
            del self.files[name]


@contextmanager
def open_tree(
    paths: list[Path],
    temporary_directory: Path | None,
    report: ImportReport,
    container_suffixes: tuple[str, ...] = (),
) -> Iterator[FileTree]:
    """Open `paths`: one directory, one archive, or a file with one of `container_suffixes` and its
    related files."""
    path = paths[0]
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    with ExitStack() as stack:
        tree_directory = stack.enter_context(tempfile.TemporaryDirectory(dir=temporary_directory))
        tree = FileTree(path, Path(tree_directory), stack, report)
        if path.is_dir():
            tree.files = {name: FileRange(file) for name, file in walk_files(path, report)}
        else:
            tree.files = {file.name: FileRange(str(file)) for file in paths}
            if path.suffix.lower() not in container_suffixes:
                tree.expand_archive(path.name)
        yield tree
