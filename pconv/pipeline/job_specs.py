"""Job specs: everything that a job needs from the params.

The build session writes each spec to a file, and the job reads that file. Editing the params
therefore does not affect a running build.
"""

from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from pconv.config import paths
from pconv.config.claims import Claims
from pconv.config.datasets import DatasetConfig
from pconv.config.run_spec import RunConfig, RunSpec
from pconv.config.tables import ResolvedTable
from pconv.errors import UserError
from pconv.records.schema import DatasetVersion
from pconv.utils.files import read_json, write_file


class JobKey(NamedTuple):
    """Identifies a job within a build."""

    rule: str
    name: str

    def get_sentinel_path(self, build_directory: Path) -> Path:
        """Return the path of the empty file that the job creates when it succeeds."""
        return build_directory / self.rule / self.name


def get_report_job_key(rule: str, outputs: list[Path]) -> JobKey:
    """A job that writes results is named after its first output."""
    return JobKey(rule, str(outputs[0].relative_to(paths.RESULTS)))


def get_sidecar_path(sentinel: Path, extension: str) -> Path:
    """Return the path of a job's spec (`json`) or of its SIGTERM flag (`stopped`)."""
    return sentinel.with_name(f"{sentinel.name}.{extension}")


class JobSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    description: str  # the prefix of the job's messages

    def save(self, sentinel: Path) -> None:
        write_file(get_sidecar_path(sentinel, "json"), self.model_dump_json())

    @classmethod
    def load(cls, sentinel: Path) -> Self:
        path = get_sidecar_path(sentinel, "json")
        if not path.exists():
            raise UserError(
                f"{path} is missing. The workflow's `onstart` handler writes it: do not pass "
                "--no-hooks, and call `build.start()` in a custom `onstart` handler."
            )
        return cls.model_validate(read_json(path))


class DataJobSpec(JobSpec):
    dataset: DatasetConfig


class AuditJobSpec(JobSpec):
    """The spec of the job that checks whether the stored runs of custom networks are outdated."""

    scale: str
    run_config: RunConfig
    class_count: int


class RunJobSpec(JobSpec):
    """The spec of a stage job or `record` job for one seed of one cell."""

    spec: RunSpec
    scale: str
    datasets: tuple[DatasetConfig, ...]  # one for each of `spec.run.dataset_names`
    memorization: bool
    cell_seeds: tuple[int, ...]  # the cell's sample grid is from the first of these that has one
    dataset_versions: tuple[DatasetVersion, ...] = ()  # theirs, if a matching record exists
    curve_specs: tuple[RunSpec, ...] = ()  # the build's specs of this run with `evaluate.every`
    links: tuple[Path, ...] = ()  # the run's names in work/tensorboard/, for a `train` job

    @property
    def parent(self) -> Self | None:
        """The spec of the job that trains the run of the parent cell."""
        if not self.spec.parent:
            return None
        description = f"The parent of {self.description}"
        return self.model_copy(
            update={
                "description": description,
                "spec": self.spec.parent,
                "datasets": self.datasets[1:],
            }
        )

    @property
    def measurement_stages(self) -> tuple[str, ...]:
        """The stages whose artifacts the `record` job reads."""
        if self.dataset_versions:
            return ()
        stages = ["evaluate"]
        if self.memorization:
            stages.append("memorization")
        if self.spec.evaluate.every:
            stages.append("curve")
        return tuple(stages)


class ReportJobSpec(JobSpec):
    """The spec of a job that writes files under results/ from the records of `tables`."""

    scale: str
    tables: list[ResolvedTable]
    claims: Claims = Claims()
    followup: "ReportJobSpec | None" = None  # the study whose verdicts the answer includes

    def get_output_paths(self, rule: str) -> list[Path]:
        table_name = "" if rule == "claims" else self.tables[0].name
        return paths.get_output_paths(rule, self.scale, table_name)
