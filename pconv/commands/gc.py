"""`pconv gc`: list the runs under work/, and delete those that are recorded and unused.

It deletes only under work/, and never records, subsets or sources.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pconv.config import paths
from pconv.config.run_spec import RunConfig
from pconv.config.schema import CODE_HASH_KEYS
from pconv.config.study import Study
from pconv.errors import UserError
from pconv.pipeline.run_links import remove_dangling_links
from pconv.pipeline.run_usage import RunUsage
from pconv.records.run_info import RunInfo
from pconv.utils.formatting import format_bytes
from pconv.utils.locks import acquire_lock, is_locked


@dataclass(frozen=True)
class Entry:
    directory: Path
    description: str
    is_selected: bool  # for deletion
    reason: str


def _list_run_directories() -> list[Path]:
    """Builds write to work/runs/ID/DIGEST-vN, but `pconv train --out` can also use work/runs/X."""
    directories = []
    for path in sorted(filter(Path.is_dir, paths.RUNS.glob("*"))):
        is_run = (path / "run.json").exists()
        directories += [path] if is_run else sorted(filter(Path.is_dir, path.iterdir()))
    return directories


def _describe_settings(run_config: RunConfig) -> str:
    """Describe a run that is in no table's cell by its non-default layer and training settings."""
    identity = run_config.get_identity()
    settings = {"layer.kind": run_config.layer.kind} | {
        f"{section}.{name}": value
        for section in ("layer", "train")
        for name, value in identity[section].items()
        if f"{section}.{name}" not in CODE_HASH_KEYS.values()
    }
    assignments = (f"{key}={value}" for key, value in settings.items())
    return ", ".join([run_config.data.dataset, *assignments, f"seed {run_config.seed}"])


def _make_run_entry(directory: Path, usage: RunUsage) -> Entry:
    run_info, description = None, "unknown settings"
    with suppress(UserError):
        run_info = RunInfo.load(directory)
        description = _describe_settings(run_info.settings)
    reason = usage.find_retention_reason(directory, run_info)
    return Entry(
        directory,
        description=usage.labels.get(directory, description),
        is_selected=reason is None,
        reason=reason or "it is recorded, and no table or .runs.csv file names it",
    )


def _select_entry(name: str, entries: list[Entry]) -> Entry:
    """Return the entry for `name`: a run ID, ID/DIGEST-vN, or either with the prefix work/runs/."""
    candidates = {Path(name), paths.RUNS / name} - {paths.RUNS}
    matches = [entry for entry in entries if candidates & {entry.directory, entry.directory.parent}]
    if not matches:
        raise UserError(f"{name} is not a run under {paths.RUNS}. `pconv gc` lists the runs.")
    if len(matches) > 1:
        choices = " or ".join(str(entry.directory) for entry in matches)
        raise UserError(f"{name} has {len(matches)} run directories. Specify {choices}")
    return replace(matches[0], is_selected=True, reason="it is named on the command line")


def _protect_if_in_use(entry: Entry, study: Study) -> Entry:
    """Deselect an entry that must never be deleted, even by name."""
    directory = entry.directory
    if is_locked(directory) or any(map(is_locked, directory.glob("*/*/"))):
        return replace(entry, is_selected=False, reason="a process is writing to it")
    for dataset in study.datasets.values():
        if dataset.path.expanduser().resolve().is_relative_to(directory.resolve()):
            reason = f"it contains the source of the dataset {dataset.name!r}"
            return replace(entry, is_selected=False, reason=reason)
    return entry


def _list_entries(run_names: list[str]) -> list[Entry]:
    """Return the named runs or, without names, all runs and the unused references."""
    study = Study()
    usage = RunUsage(study)
    entries = [_make_run_entry(directory, usage) for directory in _list_run_directories()]
    if run_names:
        entries = list(dict.fromkeys(_select_entry(name, entries) for name in run_names))
    else:
        entries += [
            Entry(directory, "reference statistics", True, "no table uses this cache")
            for directory in usage.list_unused_references()
        ]
    return [_protect_if_in_use(entry, study) for entry in entries]


def _delete_directory(directory: Path) -> None:
    if directory.is_symlink():
        directory.unlink()
    else:
        with acquire_lock(directory / ".lock", str(directory), wait=False):
            shutil.rmtree(directory)
    with suppress(OSError):  # not empty if the run was also trained on other images
        directory.parent.rmdir()


def collect_garbage(run_names: list[str], *, delete: bool) -> None:
    entries = sorted(_list_entries(run_names), key=lambda entry: entry.is_selected)
    build_directories = sorted(paths.BUILDS.glob("*"))
    if delete and any(map(is_locked, build_directories)):
        raise UserError("A build is in progress, and may use runs that the params no longer name.")
    total_bytes = 0
    for entry in entries:
        byte_count = sum(path.lstat().st_size for path in entry.directory.rglob("*"))
        action = "delete" if entry.is_selected else "keep"
        print(
            f"{action:6} {format_bytes(byte_count):>8}  {entry.directory}  "
            f"[{entry.description}]  {entry.reason}"
        )
        if entry.is_selected:
            total_bytes += byte_count
            if delete:
                _delete_directory(entry.directory)
    if delete:
        remove_dangling_links()
        for directory in build_directories:  # left by killed builds
            shutil.rmtree(directory, ignore_errors=True)
    if not any(entry.is_selected for entry in entries):
        print("There is nothing to delete.")
    elif delete:
        print(f"Freed {format_bytes(total_bytes)}.")
    else:
        print(f"--delete frees {format_bytes(total_bytes)}.")
    if entries and not run_names:
        print("`pconv gc --delete ID...` deletes runs that are listed as `keep`.")
