"""The paths of a run's artifacts under work/, which depend on the digests of the local subsets."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pconv.config import paths, stage_versions
from pconv.config.parents import find_parent_directory
from pconv.config.run_spec import RunSpec
from pconv.config.schema import SubsetConfig
from pconv.data.subset import Subset
from pconv.data.subset_lookup import SubsetNotFoundError, require_subset
from pconv.errors import CorruptFileError, UserError
from pconv.records import audits
from pconv.records.run_info import RunInfo


def _require_multiple_images(subset_config: SubsetConfig) -> Subset:
    subset = require_subset(subset_config)
    if subset.count < 2:
        raise UserError(f"{subset.directory} contains one image, but a run needs at least 2.")
    return subset


@dataclass
class RunArtifacts:
    spec: RunSpec
    run_directory_override: Path | None = None  # for a standalone run outside work/runs/

    @cached_property
    def subset(self) -> Subset:
        return _require_multiple_images(self.spec.run.data)

    @cached_property
    def reference_subset(self) -> Subset:
        return _require_multiple_images(self.spec.reference)

    @cached_property
    def heldout_subset(self) -> Subset:
        assert self.spec.heldout
        return require_subset(self.spec.heldout)

    @cached_property
    def ancestor_digests(self) -> tuple[str, ...]:
        return tuple(require_subset(run.data).digest for run in self.spec.run.ancestors)

    @property
    def parent_directory(self) -> Path | None:
        """The run directory that `train.init_from` names."""
        if parent_spec := self.spec.parent:
            return RunArtifacts(parent_spec).run_directory
        reference = self.spec.run.train.init_from
        return find_parent_directory(reference) if isinstance(reference, str) else None

    @property
    def run_directory(self) -> Path:
        if self.run_directory_override:
            return self.run_directory_override
        directory = paths.get_run_directory(
            self.spec.run.id, self.subset.digest, self.ancestor_digests, stage_versions.TRAIN
        )
        return audits.resolve_run_directory(self.spec.run, directory)

    @property
    def reference_path(self) -> Path:
        return paths.get_reference_path(self.spec, self.reference_subset.digest)

    @property
    def score_path(self) -> Path:
        return paths.get_score_path(self.run_directory, self.spec, self.reference_subset.digest)

    @property
    def features_path(self) -> Path:
        return self.score_path.with_name("features.npy")

    @property
    def grid_path(self) -> Path:
        return self.score_path.with_name("grid.png")

    @property
    def curve_path(self) -> Path:
        return self.score_path.with_name("curve.json")

    @property
    def memorization_path(self) -> Path:
        return paths.get_memorization_path(self.run_directory, self.heldout_subset.digest)

    def load_info(self) -> RunInfo | None:
        """Return the content of run.json, or None if training has not started."""
        try:
            return RunInfo.load_if_exists(self.run_directory)
        except SubsetNotFoundError:
            return None
        except CorruptFileError as error:
            raise CorruptFileError(
                f"{error}. Restore it, or delete {self.run_directory} to retrain the run."
            ) from None

    @property
    def has_diverged(self) -> bool:
        run_info = self.load_info()
        return run_info is not None and run_info.status == "diverged"

    @property
    def has_weights(self) -> bool:
        """Whether G's final weights exist. Missing weights of D never cause a retraining, which
        would replace G's; a job that needs them fails instead."""
        run_info = self.load_info()
        is_saved = run_info is not None and bool(run_info.weights_sha256)
        return is_saved and (self.run_directory / "generator.safetensors").exists()

    def read_log_rows(self) -> list[dict[str, str]]:
        """Return the rows of log.csv, excluding an incomplete last row."""
        path = self.run_directory / "log.csv"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        return list(csv.DictReader(line for line in lines if line.endswith("\n")))

    def list_snapshots(self) -> list[Path]:
        snapshot_directory = paths.get_snapshot_path(self.run_directory, 0).parent
        return sorted(snapshot_directory.glob("[!.]*.safetensors"))
