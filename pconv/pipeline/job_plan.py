"""The planner's result: an immutable graph of jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Self

from pconv.config.run_spec import RunSpec
from pconv.config.tables import Cell, ResolvedTable
from pconv.pipeline.job_specs import JobKey, JobSpec, RunJobSpec
from pconv.pipeline.run_links import get_cell_link, get_parent_link
from pconv.records.index import RecordMatch

TableKey = tuple[str, str]  # the names of the scale and of the table
# The tables are planned again after each job of these rules.
CHECKPOINT_RULES = ("data", "audit")


@dataclass(frozen=True)
class Job:
    key: JobKey
    spec: JobSpec
    dependencies: tuple["Job", ...] = ()


def _iter_transitive_jobs(jobs: Iterable[Job]) -> Iterator[Job]:
    for job in jobs:
        yield job
        yield from _iter_transitive_jobs(job.dependencies)


@dataclass(frozen=True)
class RunPlan:
    """The planner's decision for one seed of one cell. Builds and previews both follow it."""

    table: ResolvedTable
    cell: Cell
    spec: RunSpec
    run_id: str  # `spec.run.id`, which is hashed on each access
    jobs: tuple[Job, ...] = ()  # those on which the table depends directly
    match: RecordMatch | None = None  # the record that the table uses, if it is known

    @property
    def label(self) -> str:
        return self.table.format_run_label(self.cell, self.spec)

    @property
    def awaited_job(self) -> Job | None:
        """The checkpoint job that determines whether the run's stored results are valid."""
        return self.jobs[0] if self.jobs and self.jobs[0].key.rule in CHECKPOINT_RULES else None

    def list_all_jobs(self) -> list[Job]:
        return list(_iter_transitive_jobs(self.jobs))

    def has_job(self, rule: str) -> bool:
        return any(job.key.rule == rule for job in self.list_all_jobs())


@dataclass(frozen=True)
class JobPlan:
    jobs: Mapping[JobKey, Job] = field(default_factory=dict)
    # The `record` and checkpoint jobs on which each table depends directly.
    table_dependencies: Mapping[TableKey, tuple[JobKey, ...]] = field(default_factory=dict)
    runs: tuple[RunPlan, ...] = ()

    @classmethod
    def from_table_jobs(
        cls, table: ResolvedTable, table_jobs: list[Job], runs: list[RunPlan]
    ) -> Self:
        """Return the plan of `table_jobs` and of their transitive dependencies."""
        jobs: dict[JobKey, Job] = {}
        for job in _iter_transitive_jobs(table_jobs):
            jobs.setdefault(job.key, job)
        keys = tuple(dict.fromkeys(job.key for job in table_jobs))
        dependencies = {(table.scale, table.name): keys}
        return cls(MappingProxyType(jobs), MappingProxyType(dependencies), tuple(runs))

    def merge(self, other: Self) -> Self:
        """Return the union of two plans. A job in both retains this plan's spec and dependencies,
        because it may already be running."""
        jobs = dict(self.jobs)
        for key, job in other.jobs.items():
            jobs.setdefault(key, job)
        dependencies = dict(self.table_dependencies)
        for table_key, keys in other.table_dependencies.items():
            dependencies[table_key] = tuple(dict.fromkeys(dependencies.get(table_key, ()) + keys))
        runs = self.runs + other.runs
        return type(self)(MappingProxyType(jobs), MappingProxyType(dependencies), runs)

    def get_table_dependencies(self, tables: Iterable[ResolvedTable]) -> list[JobKey]:
        keys = (key for table in tables for key in self.table_dependencies[table.scale, table.name])
        return list(dict.fromkeys(keys))

    @cached_property
    def run_specs_by_job_name(self) -> Mapping[str, RunJobSpec]:
        """Jobs with the same name differ only in their stage, so any of their specs applies."""
        specs: dict[str, RunJobSpec] = {}
        for key, job in self.jobs.items():
            if isinstance(job.spec, RunJobSpec):
                specs.setdefault(key.name, job.spec)
        return MappingProxyType(specs)

    @cached_property
    def job_specs(self) -> Mapping[JobKey, JobSpec]:
        """The specs to submit. `train` and `curve` jobs get `curve_specs` and `links` from the
        whole plan, because several tables can share a run, each with its own interval and name."""
        curve_specs = self._collect_curve_specs()
        links: dict[str, set[Path]] = defaultdict(set)
        for run in self.runs:
            links[run.run_id].add(get_cell_link(run.table, run.cell, run.spec))
        specs = {key: job.spec for key, job in self.jobs.items()}
        for key, job in self.jobs.items():
            if key.rule in ("train", "curve") and isinstance(job.spec, RunJobSpec):
                run_id = job.spec.spec.run.id
                update = {
                    "curve_specs": tuple(curve_specs[run_id]),
                    "links": tuple(sorted(links[run_id] or [get_parent_link(job.spec)])),
                }
                specs[key] = job.spec.model_copy(update=update)
        return MappingProxyType(specs)

    def _collect_curve_specs(self) -> dict[str, list[RunSpec]]:
        """Return the specs whose records need a curve, by run ID."""
        curve_specs: dict[str, list[RunSpec]] = defaultdict(list)
        for job in self.jobs.values():
            if isinstance(job.spec, RunJobSpec) and "curve" in job.spec.measurement_stages:
                run_specs = curve_specs[job.spec.spec.run.id]
                if job.spec.spec not in run_specs:
                    run_specs.append(job.spec.spec)
        return curve_specs
