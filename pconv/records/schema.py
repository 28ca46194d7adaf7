"""The stored formats of the two record types, `RunRecord` and `DatasetVersion`.

Field names and settings keys are stored in JSON files, so they must never be renamed.
"""

from typing import Any

from pydantic import BaseModel

from pconv.config import stage_versions
from pconv.config.run_spec import RunSpec
from pconv.config.schema import SplitName, SubsetConfig
from pconv.data.subset_view import get_selection_digest
from pconv.records.run_info import RunInfo

FORMAT = 1
Columns = dict[str, list[int | float | None]]  # values by column name; None means non-finite


class Measurement(BaseModel):
    """Metric values computed from a run's final weights. A diverged run has no `values`."""

    settings: dict[str, Any]  # everything that determines the values, except the weights
    values: dict[str, float] = {}
    warning: str | None = None
    histogram: dict[str, list[float]] | None = None  # of the discriminator's outputs
    curve: Columns = {}  # the same metrics during training, by `iteration`


def get_score_settings(spec: RunSpec, reference_digest: str) -> dict[str, Any]:
    """Return the `Measurement.settings` of the scores of `spec`."""
    evaluation = spec.evaluate
    return {
        "measures": "scores",
        "extractor": evaluation.extractor,
        "resize": evaluation.resize,
        **evaluation.get_feature_fields(),
        "samples": evaluation.samples,
        "against": reference_digest,
        "versions": [stage_versions.SAMPLE, stage_versions.FEATURES, stage_versions.SCORE],
    }


def get_memorization_settings(heldout_digest: str) -> dict[str, Any]:
    """Return the `Measurement.settings` of the memorization metrics."""
    versions = [stage_versions.MEMORIZATION]
    return {"measures": "memorization", "against": heldout_digest, "versions": versions}


class RunRecord(BaseModel):
    """A finished or diverged run, with all measurements that existed when this was written."""

    format: int = FORMAT
    run: RunInfo  # its run.json
    measurements: list[Measurement]
    log: Columns  # log.csv, downsampled

    def find_measurement(self, settings: dict[str, Any]) -> Measurement | None:
        for measurement in self.measurements:
            if measurement.settings == settings:
                return measurement
        return None

    @property
    def training_key(self) -> tuple[str, str]:
        """The start time and the generator's hash, which distinguish two trainings of one run."""
        start_time = self.run.starts[0].time if self.run.starts else ""
        return start_time, self.run.weights_sha256.get("generator", "")


class SubsetMetadata(BaseModel):
    digest: str
    count: int
    unordered_digest: str | None = None  # independent of the image order; see `Subset`
    keys_sha256: str  # of the image names, which determine what `training_images` selects


class DatasetVersion(BaseModel):
    """The subsets built from one state of a dataset's source. When the data is missing, this
    determines which run records belong to the dataset's entry in params/datasets.yaml."""

    format: int = FORMAT
    recipe: SubsetConfig
    source: str  # the dataset's `path`, as written in params/datasets.yaml
    subsets: dict[SplitName, SubsetMetadata]

    def get_metadata(self, subset_config: SubsetConfig) -> SubsetMetadata | None:
        metadata = self.subsets.get(subset_config.part)
        if not metadata or subset_config.training_images is None:
            return metadata
        image_count = subset_config.get_training_image_count(metadata.count)
        digest = get_selection_digest(metadata.digest, metadata.keys_sha256, image_count)
        return metadata.model_copy(update={"digest": digest, "count": image_count})
