"""Deciding which directories under work/ are safe to delete.

A run is deletable only on positive evidence: a build made it, this study has a record of that
training, and neither a table nor a `.runs.csv` file names it. Absence from the params is not
evidence, since they differ between git branches and between studies that share work/.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pconv.config import paths
from pconv.config.parents import find_parent_directory
from pconv.config.run_spec import RunConfig
from pconv.config.scales import list_scale_names
from pconv.config.study import Study
from pconv.config.tables import ResolvedTable
from pconv.errors import UserError
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.record_index import DIGEST_PATTERN, RUNS_SUFFIX
from pconv.pipeline.study_state import StudyState
from pconv.records import audits
from pconv.records.run_info import RunInfo
from pconv.records.schema import RunRecord

RUN_DIRECTORY_ENTRIES = {
    *("run.json", "log.csv", "generator.safetensors", "discriminator.safetensors"),
    *("scores", "memorization", "snapshots", "events"),
}


def _iter_all_tables(study: Study) -> Iterator[ResolvedTable]:
    """Yield every table at every scale, including tables that `skip` or `claims` exclude, since
    those can still be built by name. A table with invalid params might use any run, so its error is
    raised, unless its scale excludes it and has never built it."""
    for scale in list_scale_names():
        for name in study.load_catalog(scale).tables:
            try:
                yield study.resolve_table(scale, name)
            except UserError:
                if _is_built(scale, name) or name in study.list_table_names(scale):
                    raise


def _is_built(scale: str, table_name: str) -> bool:
    return any(map(Path.exists, paths.get_output_paths("aggregate", scale, table_name)))


def _read_run_rows(path: Path) -> list[dict[str, str]]:
    """Read a `.runs.csv` file. Raise if it is unreadable, since it might name any run."""
    with suppress(csv.Error), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file)
        if "run" in (reader.fieldnames or ()):
            return list(reader)
    raise UserError(
        f"{path} is corrupt: it has no readable column `run`, so the runs that it names are "
        "unknown. Restore or rebuild it."
    )


def _is_build_path(directory: Path, run_info: RunInfo) -> bool:
    name = directory.name.removesuffix(paths.RETRAINED_SUFFIX)
    digests = run_info.data_digest, run_info.ancestor_digests
    expected = paths.get_run_directory(run_info.id, *digests, version=run_info.train_version)
    return directory.with_name(name) == expected


def _list_ancestor_directories(run_config: RunConfig) -> list[Path]:
    """Return the directories under work/runs/ that `train.init_from` may read."""
    directories = [path for run in run_config.ancestors for path in (paths.RUNS / run.id).glob("*")]
    reference = [run_config, *run_config.ancestors][-1].train.init_from
    if isinstance(reference, str):
        parent = find_parent_directory(reference)
        directories += filter(parent.samefile, filter(Path.exists, paths.RUNS.glob("*/*")))
    return directories


def _find_other_study() -> Path | None:
    """Return the study that contains work/, if work/ or work/runs/ is a link into another one."""
    for directory in (paths.WORK.resolve().parent, paths.RUNS.resolve().parent.parent):
        if (directory / paths.PARAMS / "scales").is_dir() and not directory.samefile("."):
            return directory
    return None


class RunUsage:
    """What the checked-out params and results state about the directories under work/."""

    def __init__(self, study: Study) -> None:
        self._state = StudyState()
        self._other_study = _find_other_study()
        self.labels: dict[Path, str] = {}  # of the run directories that a table uses
        self._reference_directories: set[Path] = set()
        self._are_references_known = True
        # Built tables come first, so that a shared run is labeled with one of them.
        tables = [table for table in _iter_all_tables(study) if table.specs]
        for table in sorted(tables, key=lambda table: not _is_built(table.scale, table.name)):
            self._add_table(table)
        # The files that name each run ID, each with the row's digest, or "" if that is unreadable.
        self._run_files: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        pattern = f"[!.]*{RUNS_SUFFIX}"  # `rglob` skips a scale directory that is a symbolic link
        for path in sorted({*paths.RESULTS.rglob(pattern), *paths.RESULTS.glob(f"*/{pattern}")}):
            for row in _read_run_rows(path):
                digest = DIGEST_PATTERN.fullmatch(row.get("digest") or "")
                self._run_files[row["run"]].append((path, digest[0] if digest else ""))

    def _add_table(self, table: ResolvedTable) -> None:
        """While a dataset's subsets are missing or stale, their digests are unknown, so all of a
        run's directories and all references count as used."""
        for cell in table.cells:
            for spec in cell.specs:
                label = f"{table.scale}: {table.format_run_label(cell, spec)}"
                artifacts, directories = RunArtifacts(spec), []
                with suppress(UserError):  # raised if `training_images` exceeds the image count
                    datasets = (table.datasets[name] for name in spec.run.dataset_names)
                    if all(map(self._state.is_dataset_ready, datasets)):
                        self._reference_directories.add(artifacts.reference_path.parent)
                        directories = [artifacts.run_directory]
                if not directories:
                    directories = list((paths.RUNS / spec.run.id).glob("*"))
                    self._are_references_known &= not directories
                for directory in directories:
                    self.labels.setdefault(directory, label)
                for directory in _list_ancestor_directories(spec.run):
                    self.labels.setdefault(directory, f"{label}, as its parent")

    def list_unused_references(self) -> list[Path]:
        """Reference statistics are a cache, so they need no record."""
        if self._other_study or not self._are_references_known:
            return []
        directories = {path.parent for path in paths.REFERENCES.glob("*/summary.npz")}
        return sorted(directories - self._reference_directories)

    def find_retention_reason(self, directory: Path, run_info: RunInfo | None) -> str | None:
        """Return why a directory under work/runs/ must be kept, or None if it is deletable."""
        if directory in self.labels:
            return "a table uses it"
        if not run_info:
            return "it has no readable run.json"
        if not _is_build_path(directory, run_info):
            return "it was not made by a build"
        if run_info.status == "running":
            return "it is unfinished"
        for path, digest in self._run_files[run_info.id]:
            if run_info.data_digest.startswith(digest):
                return f"{path} names it"
        return self._check_records(run_info) or self._check_content(directory, run_info)

    def _check_records(self, run_info: RunInfo) -> str | None:
        records = self._state.get_record_index("paper").store.find_records(RunRecord, run_info.id)
        record_paths = [path for path, record in records.items() if record.run == run_info]
        if not record_paths:
            return f"it has no record under {paths.RESULTS}"
        known_directories = set(map(paths.get_records_directory, list_scale_names()))
        for path in record_paths:
            if path.parent not in known_directories:
                return f"the params do not define the scale of its record in {path.parent}"
        return None

    def _check_content(self, directory: Path, run_info: RunInfo) -> str | None:
        if self._other_study:
            return f"it is stored in the study {self._other_study}"
        if directory.is_symlink() or directory.parent.is_symlink():
            return "it is a symbolic link"
        if audits.find_outdated_reason(run_info):
            return "it is outdated, so retraining cannot reproduce its weights"
        if names := {path.name for path in directory.glob("[!.]*")} - RUN_DIRECTORY_ENTRIES:
            return f"it contains {min(names)}, which no build wrote"
        return None
