"""A cached, read-only view of the records, subsets and artifacts on disk."""

import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from pconv.config import paths
from pconv.config.datasets import DatasetConfig
from pconv.data import subset_status
from pconv.data.subset_lookup import find_built_subsets
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.job_specs import RunJobSpec
from pconv.pipeline.record_index import load_record_index
from pconv.pipeline.stages import STAGES

# Also matches a name whose case was changed, or to which a copy added a suffix such as " (1)".
RECORD_NAME_PATTERN = re.compile(r"(?P<key>.+)-[0-9a-f]{12}.*\.json.*", re.IGNORECASE)


class StudyState:
    """The planner's input. Create a new instance after a checkpoint job."""

    def __init__(self) -> None:
        paths.check_study_symlinks()
        self.get_record_index = cache(load_record_index)
        self.is_dataset_outdated = cache(subset_status.is_outdated)
        self.is_dataset_ready = cache(self._is_dataset_ready)

    def _is_dataset_ready(self, dataset: DatasetConfig) -> bool:
        return not self.is_dataset_outdated(dataset) and bool(find_built_subsets(dataset))

    @cached_property
    def record_like_files(self) -> dict[str, list[Path]]:
        """The files anywhere under results/ that are named like a record, by lowercase key."""
        files = defaultdict(list)
        for directory, _, names in paths.RESULTS.walk():
            for match in filter(None, map(RECORD_NAME_PATTERN.fullmatch, names)):
                files[match["key"].lower()].append(directory / match[0])
        return dict(files)

    def is_stage_done(self, stage_name: str, job_spec: RunJobSpec) -> bool:
        if not all(map(self.is_dataset_ready, job_spec.datasets)):
            return False  # artifact paths contain the subset digests, which are not known yet
        return STAGES[stage_name].is_done(RunArtifacts(job_spec.spec))
