"""Finding the record that contains the scores of each run of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pconv.config import stage_versions
from pconv.config.run_spec import RunConfig, RunSpec
from pconv.config.tables import ResolvedTable
from pconv.data.readers.registry import find_source_paths
from pconv.records import audits
from pconv.records.dataset_versions import get_local_version, select_version
from pconv.records.run_info import RunInfo
from pconv.records.schema import (
    DatasetVersion,
    Measurement,
    RunRecord,
    get_memorization_settings,
    get_score_settings,
)
from pconv.records.store import RecordStore

# The 12-character digests of the training subsets that a built table lists, by run ID.
DigestsByRun = Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class RecordMatch:
    """A record, and those of its measurements that a table requests."""

    path: Path
    record: RunRecord
    dataset_versions: tuple[DatasetVersion, ...]  # in the order of `RunConfig.dataset_names`
    score: Measurement
    memorization: Measurement | None

    @property
    def dataset_version(self) -> DatasetVersion:
        """The version of the run's own dataset."""
        return self.dataset_versions[0]


def get_grid_name(run_info: RunInfo) -> str:
    return f"{run_info.id}-{run_info.weights_sha256['generator'][:12]}"


def get_real_grid_name(digest: str) -> str:
    return f"real-{digest[:12]}"


def list_training_digests(
    run_config: RunConfig, versions: Sequence[DatasetVersion | None]
) -> tuple[str | None, ...]:
    """Return the digest of the run's training subset, and then of each ancestor's, or None where
    it is unknown. `versions` are in the order of `RunConfig.dataset_names`."""
    subsets = (
        version.get_metadata(run.data) if version else None
        for version, run in zip(versions, (run_config, *run_config.ancestors), strict=True)
    )
    return tuple(subset.digest if subset else None for subset in subsets)


def _get_sort_key(store: RecordStore, match: RecordMatch) -> tuple[object, ...]:
    """Order by training start, then by completeness, with trainings that depend on an audit last.
    The scores do not affect the order."""
    return (
        audits.needs_audit(match.record.run),
        match.record.training_key,
        not match.score.curve,
        -len(match.record.measurements),
        match.path.name,
        not store.is_in_current_scale(match.path),
    )


def _list_matches(
    store: RecordStore, spec: RunSpec, memorization: bool, versions: Sequence[DatasetVersion | None]
) -> list[RecordMatch]:
    """Return the run's records that have all requested measurements, in order of preference."""
    known_versions = tuple(filter(None, versions))
    if len(known_versions) < len(versions):
        return []
    version, digests = known_versions[0], list_training_digests(spec.run, versions)
    reference_subset = version.get_metadata(spec.reference)
    if not reference_subset:
        return []
    score_settings = get_score_settings(spec, reference_subset.digest)
    memorization_settings = None
    if memorization and spec.heldout:
        heldout_subset = version.get_metadata(spec.heldout)
        if not heldout_subset:
            return []
        memorization_settings = get_memorization_settings(heldout_subset.digest)

    matches = []
    for path, record in store.find_records(RunRecord, spec.run.id).items():
        has_same_data = (record.run.data_digest, *record.run.ancestor_digests) == digests
        score = record.find_measurement(score_settings)
        if not (score and has_same_data and record.run.train_version == stage_versions.TRAIN):
            continue
        if audits.find_outdated_reason(record.run):
            continue
        if memorization_settings is None:
            matches.append(RecordMatch(path, record, known_versions, score, None))
        elif measurement := record.find_measurement(memorization_settings):
            matches.append(RecordMatch(path, record, known_versions, score, measurement))
    if len(matches) > 1:
        matches.sort(key=lambda match: _get_sort_key(store, match))
    return matches


def select_record(
    store: RecordStore, spec: RunSpec, memorization: bool, versions: Sequence[DatasetVersion | None]
) -> RecordMatch | None:
    """Return a record of the run on the dataset `versions` that has all requested measurements.

    If the run was trained more than once, this is the most complete record of the first training.
    """
    return next(iter(_list_matches(store, spec, memorization, versions)), None)


class RecordIndex:
    """Queries on a scale's records. Files that are added after construction are not seen."""

    def __init__(self, scale: str, last_used_digests: Mapping[str, DigestsByRun]) -> None:
        self.store = RecordStore(scale)
        self._last_used_digests = last_used_digests  # by table name
        self._local_versions: dict[str, DatasetVersion | None] = {}
        self._table_versions: dict[tuple[str, str], DatasetVersion | None] = {}

    def get_local_version(self, table: ResolvedTable, dataset_name: str) -> DatasetVersion | None:
        if dataset_name not in self._local_versions:
            self._local_versions[dataset_name] = get_local_version(table.datasets[dataset_name])
        return self._local_versions[dataset_name]

    def get_last_used_digests(self, table: ResolvedTable) -> DigestsByRun:
        return self._last_used_digests.get(table.name, {})

    def get_dataset_version(self, table: ResolvedTable, dataset_name: str) -> DatasetVersion | None:
        key = table.name, dataset_name
        if key not in self._table_versions:
            self._table_versions[key] = self._select_version(table, dataset_name)
        return self._table_versions[key]

    def _select_version(self, table: ResolvedTable, dataset_name: str) -> DatasetVersion | None:
        """Only a source shows that the local subsets are current. Without one, prefer the version
        from which this table was last built, and then that of the scale's other tables."""
        dataset = table.datasets[dataset_name]
        local_version = self.get_local_version(table, dataset_name)
        if local_version and find_source_paths(dataset):
            return local_version
        preferred_digests = [
            {digest for runs in tables for digests in runs.values() for digest in digests}
            for tables in ([self.get_last_used_digests(table)], self._last_used_digests.values())
        ]
        return select_version(dataset, table, self.store, local_version, preferred_digests)

    def list_dataset_versions(
        self, table: ResolvedTable, run_config: RunConfig
    ) -> list[DatasetVersion | None]:
        return [self.get_dataset_version(table, name) for name in run_config.dataset_names]

    def list_matches(self, table: ResolvedTable, spec: RunSpec) -> list[RecordMatch]:
        """Return every record that could supply the run's scores. The table uses the first."""
        versions = self.list_dataset_versions(table, spec.run)
        return _list_matches(self.store, spec, table.memorization, versions)

    def find_match(self, table: ResolvedTable, spec: RunSpec) -> RecordMatch | None:
        return next(iter(self.list_matches(table, spec)), None)

    def find_sample_grid(self, match: RecordMatch) -> Path | None:
        if not match.score.values:
            return None  # a diverged run has no samples
        return next(self.store.find_grids(get_grid_name(match.record.run)), None)

    def find_real_grid(self, match: RecordMatch) -> Path | None:
        """Return a grid of the images that the run was trained on."""
        return next(self.store.find_grids(get_real_grid_name(match.record.run.data_digest)), None)

    def list_stamp_inputs(self, table: ResolvedTable) -> list[object]:
        """Return a table's inputs, for its stamp file. The file names contain content hashes."""
        run_files = []
        for spec in table.specs:
            if matches := self.list_matches(table, spec):
                match, *other_matches = matches
                other_paths = (other.path for other in other_matches)
                grids = self.find_sample_grid(match), self.find_real_grid(match)
                files = match.path, *grids, *filter(self.store.is_in_current_scale, other_paths)
                run_files.append(list(map(str, files)))
        versions = [self.get_dataset_version(table, name) for name in table.datasets]
        version_files = [
            str(path)
            for name in table.datasets
            for path, version in self.store.find_records(DatasetVersion, name).items()
            if version in versions
        ]
        contents = [version.model_dump(mode="json") if version else None for version in versions]
        return [run_files, version_files, contents]
