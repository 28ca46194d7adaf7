"""Finding the version of a dataset: that of its local subsets, or else a recorded one."""

from collections.abc import Iterable, Set

from pconv.config.datasets import DatasetConfig
from pconv.config.schema import SubsetConfig
from pconv.config.tables import ResolvedTable
from pconv.data.source_state import matches_source_path
from pconv.data.subset_lookup import find_built_subsets
from pconv.data.subset_view import hash_keys
from pconv.errors import UserError
from pconv.records.schema import DatasetVersion, SubsetMetadata
from pconv.records.store import RecordStore


def get_local_version(dataset: DatasetConfig) -> DatasetVersion | None:
    subsets = {
        split: SubsetMetadata.model_validate(vars(subset) | {"keys_sha256": hash_keys(subset)})
        for split, subset in find_built_subsets(dataset).items()
    }
    if not subsets:
        return None
    return DatasetVersion(
        recipe=dataset.get_subset_config(), source=str(dataset.path), subsets=subsets
    )


def _list_compatible_versions(dataset: DatasetConfig, store: RecordStore) -> list[DatasetVersion]:
    """Return the recorded versions with the dataset's subset config and `path`. Those of other
    scales are used only if the current scale has none."""
    versions = {
        path: version
        for path, version in store.find_records(DatasetVersion, dataset.name).items()
        if version.recipe == dataset.get_subset_config()
        and matches_source_path(dataset, version.source)
    }
    scale_versions = [versions[path] for path in filter(store.is_in_current_scale, versions)]
    return scale_versions or list(versions.values())


def _get_short_digests(
    version: DatasetVersion, subset_configs: list[SubsetConfig]
) -> tuple[str, ...] | None:
    """Return the digest of each subset, or None if `version` is missing one of them."""
    digests = []
    for subset_config in subset_configs:
        metadata = version.get_metadata(subset_config)
        if not metadata:
            return None
        digests.append(metadata.digest[:12])
    return tuple(digests)


def select_version(
    dataset: DatasetConfig,
    table: ResolvedTable,
    store: RecordStore,
    local_version: DatasetVersion | None,
    preferred_digests: Iterable[Set[str]],
) -> DatasetVersion | None:
    """Return the version of `dataset` that `table` uses while the source is missing.

    There are several candidates if the images have changed over time. Each set of 12-character
    digests in `preferred_digests` narrows them in turn, and `local_version` breaks a tie.
    """
    training_subsets = dict.fromkeys(
        run.data for spec in table.specs for run in (spec.run, *spec.run.ancestors)
    )
    subset_configs = [config for config in training_subsets if config.dataset == dataset.name]
    candidates: dict[tuple[str, ...], DatasetVersion] = {}
    for version in filter(None, [*_list_compatible_versions(dataset, store), local_version]):
        digests = _get_short_digests(version, subset_configs)
        if digests is not None:
            candidates[digests] = version

    for preferred in preferred_digests:
        matches = {key: candidates[key] for key in candidates if not preferred.isdisjoint(key)}
        candidates = matches or candidates
    if not candidates or local_version in candidates.values():
        return local_version
    if len(candidates) > 1:
        digest_list = " and ".join(key[0] for key in candidates)
        raise UserError(
            f"{store.scale_directory} contains runs on different versions of the dataset "
            f"{dataset.name!r} (digests {digest_list}). Put the intended images in {dataset.path} "
            "to select their runs."
        )
    return next(iter(candidates.values()))
