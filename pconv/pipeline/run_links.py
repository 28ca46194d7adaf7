"""work/tensorboard/: symbolic links that name the runs' event directories for TensorBoard.

A run has one link per table that uses it, SCALE/TABLE/CELL, seed SEED (RUN_ID). An open
TensorBoard merges all events that it has seen under a name, so the name contains the run ID.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pconv.config import paths
from pconv.config.run_spec import RunSpec
from pconv.config.tables import Cell, ResolvedTable
from pconv.errors import UserError
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.event_files import convert_log, get_events_directory
from pconv.pipeline.job_specs import RunJobSpec
from pconv.utils.hashing import hash_json
from pconv.utils.locks import is_locked

LINKS = paths.WORK / "tensorboard"
WATCH_HINT = f"To watch the training: tensorboard --logdir {LINKS}"
MAX_TEXT_BYTES = 200  # a file name has at most 255


def _escape_file_name(text: str) -> str:
    """Return `text` as one path component, with a division slash in place of each slash."""
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    content = printable_text.replace("/", "\N{DIVISION SLASH}").encode()
    return content[:MAX_TEXT_BYTES].decode(errors="ignore")


def get_cell_link(table: ResolvedTable, cell: Cell, spec: RunSpec) -> Path:
    cell_name = _escape_file_name(table.format_cell_name(cell))
    return LINKS / table.scale / table.name / f"{cell_name}, seed {spec.run.seed} ({spec.run.id})"


def get_parent_link(job_spec: RunJobSpec) -> Path:
    """Name a run that a build trains only for the `train.init_from` of another one."""
    name = f"{_escape_file_name(job_spec.description)} ({job_spec.spec.run.id})"
    return LINKS / job_spec.scale / "parent runs" / name


def get_standalone_link(run_directory: Path) -> Path:
    """Name a run of `pconv train` after its directory. The hash distinguishes equal names."""
    directory = run_directory.resolve()
    path_hash = hash_json(ascii(os.path.relpath(directory)))[:6]
    return LINKS / "pconv train" / f"{_escape_file_name(directory.name)} ({path_hash})"


@contextmanager
def _warn_on_os_error() -> Iterator[None]:
    """Training needs no link, so it proceeds on a file system without symbolic links."""
    try:
        yield
    except OSError as error:
        print(f"{LINKS} is not up to date: {error}", file=sys.stderr)


def _remove_entry(path: Path) -> None:
    """An entry is a directory if version 0.5 exported it, or if a copy followed the link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def link_run(run_directory: Path, links: Iterable[Path]) -> None:
    """The links are relative, so they remain valid if the study is moved."""
    with _warn_on_os_error():
        events_directory = get_events_directory(run_directory).resolve()
        events_directory.mkdir(parents=True, exist_ok=True)
        for link in links:
            link.parent.mkdir(parents=True, exist_ok=True)
            if link.resolve() != events_directory:
                _remove_entry(link)
                with suppress(FileExistsError):  # the job and the build both create the link
                    link.symlink_to(os.path.relpath(events_directory, link.parent.resolve()))


def _find_started_run(spec: RunSpec) -> RunArtifacts | None:
    artifacts = RunArtifacts(spec)
    with suppress(UserError):  # raised if its subset is not built
        if (paths.RUNS / spec.run.id).is_dir() and artifacts.run_directory.is_dir():
            return artifacts
    return None


def update_table_links(table: ResolvedTable) -> int:
    """Link the started runs of `table`, and remove its other links. Return the link count."""
    # Listed first, so that a link which a `train` job creates meanwhile is not removed.
    stale_entries = set((LINKS / table.scale / table.name).glob("*"))
    links = set()
    with _warn_on_os_error():
        for cell in [] if table.network else table.cells:
            for spec in cell.specs:
                if artifacts := _find_started_run(spec):
                    links.add(link := get_cell_link(table, cell, spec))
                    link_run(artifacts.run_directory, [link])
                    if not is_locked(artifacts.run_directory):
                        convert_log(artifacts)
        for path in stale_entries - links:
            _remove_entry(path)
    return len(links)


def remove_dangling_links() -> None:
    for path in list(LINKS.rglob("*")):
        if path.is_symlink() and not path.exists():
            path.unlink()
