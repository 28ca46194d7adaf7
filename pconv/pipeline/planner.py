"""Deciding which jobs a result needs. These functions read the study and have no side effects."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pconv.config import paths
from pconv.config.claims import load_claims, load_published
from pconv.config.datasets import DatasetConfig
from pconv.config.run_spec import RunSpec
from pconv.config.schema import SubsetConfig
from pconv.config.study import Study
from pconv.config.tables import Cell, ResolvedTable
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.curve_points import has_curve_data
from pconv.pipeline.job_plan import Job, JobPlan, RunPlan
from pconv.pipeline.job_specs import AuditJobSpec, DataJobSpec, JobKey, ReportJobSpec, RunJobSpec
from pconv.pipeline.plan_checks import check_run_plan
from pconv.pipeline.stages import STAGES
from pconv.pipeline.study_state import StudyState
from pconv.records import audits
from pconv.records.index import RecordMatch
from pconv.records.schema import RunRecord
from pconv.utils.hashing import hash_json
lazy from pconv.pipeline import record_job


def make_table_job_spec(study: Study, table: ResolvedTable) -> ReportJobSpec:
    """Return the spec of the job that writes a table's files."""
    return ReportJobSpec(
        description=f"{table.name} of the scale {table.scale}",
        scale=table.scale,
        tables=[table],
        claims=load_published(study, table),
    )


def list_built_tables(study: Study, scale: str) -> list[str]:
    """Return the names of the tables whose Markdown file exists in the scale's results."""
    results_directory = paths.get_results_directory(scale)
    names = study.load_catalog(scale).tables
    return [name for name in names if (results_directory / f"{name}.md").exists()]


def make_claims_job_spec(study: Study, scale: str, requested_tables: list[str]) -> ReportJobSpec:
    """Return the spec of the job that writes the verdicts and the report.

    It covers the scale's tables. If the scale uses claims.yaml, it also covers the tables under
    `skip` that have been built or are in `requested_tables`.
    """
    job_spec = _make_verdicts_spec(study, scale, requested_tables)
    if followup := study.find_followup(scale):
        return job_spec.model_copy(update={"followup": _make_verdicts_spec(study, followup, [])})
    return job_spec


def _make_verdicts_spec(study: Study, scale: str, requested_tables: list[str]) -> ReportJobSpec:
    names = set(study.list_table_names(scale))
    if study.load_scale(scale).uses_shared_claims:
        names.update(requested_tables, list_built_tables(study, scale))
    tables = [
        study.resolve_table(scale, name)
        for name in study.load_catalog(scale).tables
        if name in names
    ]
    return ReportJobSpec(
        description=f"The verdicts of the scale {scale}",
        scale=scale,
        tables=[table for table in tables if not table.network],
        claims=load_claims(study, scale),
    )


def list_markdown_sources(study: Study, scale: str) -> list[Path]:
    """Return the Markdown files that a scale's all.md combines."""
    scale_config = study.load_scale(scale)
    has_verdicts = scale_config.uses_shared_claims or scale_config.claims
    verdict_names = ["verdicts", "claims"] if has_verdicts else []
    names = ["answer", *verdict_names, *study.list_table_names(scale)]
    return [paths.get_results_directory(scale) / f"{name}.md" for name in names]


def plan_table_jobs(
    table: ResolvedTable, state: StudyState, *, allow_compute: bool = True
) -> JobPlan:
    """Return the jobs that give `table` its missing records.

    If the plan contains a checkpoint job, plan the table again after that job, since its result
    determines which records match. With `allow_compute=False`, as for the verdicts, only runs whose
    artifacts are complete are recorded.
    """
    runs = plan_runs(table, state, allow_compute=allow_compute)
    jobs = [job for run in runs for job in run.jobs]
    if allow_compute and runs:
        pending_cells = {id(run.cell) for run in runs if run.jobs}
        recorded_cells = [cell for cell in table.cells if id(cell) not in pending_cells]
        jobs += _plan_restore_jobs(table, recorded_cells, state, jobs)
    return JobPlan.from_table_jobs(table, jobs, runs)


def plan_runs(
    table: ResolvedTable, state: StudyState, *, allow_compute: bool = True
) -> list[RunPlan]:
    """Return the decision for each run of `table`. Raise if a build must not follow one."""
    cells = [] if table.network else table.cells
    runs = [
        _plan_run(table, cell, spec, state, allow_compute) for cell in cells for spec in cell.specs
    ]
    if allow_compute:
        for run in runs:
            check_run_plan(run, state)
    return runs


def _plan_run(
    table: ResolvedTable, cell: Cell, spec: RunSpec, state: StudyState, allow_compute: bool
) -> RunPlan:
    run_id = spec.run.id
    make_plan = partial(RunPlan, table, cell, spec, run_id)
    datasets = [table.datasets[name] for name in dict.fromkeys(spec.run.dataset_names)]
    record_index = state.get_record_index(table.scale)
    has_records = bool(record_index.store.find_records(RunRecord, run_id))
    specs_by_id = {run_id: spec} | {ancestor.run.id: ancestor for ancestor in spec.ancestors}
    started_specs = [other for name, other in specs_by_id.items() if (paths.RUNS / name).exists()]
    data_jobs = _plan_data_jobs(datasets, state)
    is_outdated = any(map(state.is_dataset_outdated, datasets))
    if is_outdated and (has_records or started_specs):
        # Whether the existing run is valid depends on the source's current images.
        return make_plan(data_jobs)

    match = None if is_outdated else record_index.find_match(table, spec)
    for stored_spec in [spec] if match else started_specs:
        run_info = match.record.run if match else RunArtifacts(stored_spec).load_info()
        if run_info and audits.is_audit_pending(run_info):
            return make_plan((_plan_audit_job(table, cell, stored_spec, len(run_info.classes)),))
    if match and not _has_unrecorded_curve(match, spec):
        if record_index.store.is_in_current_scale(match.path):
            return make_plan(match=match)
        copy_job = _plan_record_job(_make_run_job_spec(table, cell, spec, match), state)
        return make_plan((copy_job,), match)

    job_spec = _make_run_job_spec(table, cell, spec, None)
    stage_names = job_spec.measurement_stages
    if not allow_compute and not all(state.is_stage_done(name, job_spec) for name in stage_names):
        return make_plan()
    versions = (record_index.get_dataset_version(table, dataset.name) for dataset in datasets)
    if data_jobs and (started_specs or (has_records and not all(versions))):
        return make_plan(data_jobs)  # without the subset digests, stored results cannot be matched
    return make_plan((_plan_record_job(job_spec, state), *data_jobs))


def _has_unrecorded_curve(match: RecordMatch, spec: RunSpec) -> bool:
    """Return whether the record has no curve although the same training produced one."""
    if not spec.evaluate.every or match.score.curve:
        return False
    artifacts = RunArtifacts(spec)
    if artifacts.load_info() != match.record.run:
        return False
    return has_curve_data(artifacts) and STAGES["train"].is_done(artifacts)


def _plan_restore_jobs(
    table: ResolvedTable, recorded_cells: list[Cell], state: StudyState, planned_jobs: list[Job]
) -> list[Job]:
    """Return `record` jobs for the missing grids and dataset versions of fully recorded cells.

    A file that cannot be restored gets no job, so a clone without weights or data is up to date.
    """
    record_index = state.get_record_index(table.scale)
    store = record_index.store
    # Every `record` job saves the dataset version and the real grid of its training subset.
    covered_subsets: set[SubsetConfig] = {
        job.spec.spec.run.data for job in planned_jobs if isinstance(job.spec, RunJobSpec)
    }
    jobs = []
    for cell in recorded_cells:
        spec = cell.specs[0]
        match = record_index.find_match(table, spec)
        assert match
        seed_matches = ((other, record_index.find_match(table, other)) for other in cell.specs)
        needs_job = record_job.can_restore_sample_grid(store, seed_matches)
        if not needs_job and spec.run.data not in covered_subsets:
            version, dataset = match.dataset_version, table.datasets[spec.run.data.dataset]
            needs_job = record_job.can_restore_dataset_files(store, version, spec, dataset)
        covered_subsets.add(spec.run.data)
        if needs_job:
            jobs.append(_plan_record_job(_make_run_job_spec(table, cell, spec, match), state))
    return jobs


def _make_run_job_spec(
    table: ResolvedTable, cell: Cell, spec: RunSpec, match: RecordMatch | None
) -> RunJobSpec:
    return RunJobSpec(
        description=table.format_run_label(cell, spec),
        spec=spec,
        scale=table.scale,
        datasets=tuple(table.datasets[name] for name in spec.run.dataset_names),
        memorization=table.memorization,
        cell_seeds=tuple(other.run.seed for other in cell.specs),
        dataset_versions=match.dataset_versions if match else (),
    )


def _plan_record_job(job_spec: RunJobSpec, state: StudyState) -> Job:
    spec, stage_names = job_spec.spec, job_spec.measurement_stages
    request_hash = hash_json(
        [spec.score_id, spec.evaluate.every, stage_names, job_spec.scale, job_spec.cell_seeds]
    )
    key = JobKey("record", f"{spec.run.id}-{request_hash}")
    return Job(key, job_spec, _plan_dependencies(stage_names, job_spec, state))


def _plan_dependencies(
    rules: tuple[str, ...], job_spec: RunJobSpec, state: StudyState
) -> tuple[Job, ...]:
    """Return the run's job for each of `rules` whose artifact is missing."""
    jobs: list[Job] = []
    for rule in rules:
        if rule == "data":
            jobs += _plan_data_jobs(job_spec.datasets, state)
        elif not state.is_stage_done(rule, job_spec):
            stage = STAGES[rule]
            dependencies = _plan_dependencies(stage.dependencies, job_spec, state)
            if rule == "train" and job_spec.parent:
                dependencies += _plan_dependencies(("train",), job_spec.parent, state)
            jobs.append(
                Job(JobKey(rule, stage.get_job_name(job_spec.spec)), job_spec, dependencies)
            )
    return tuple(jobs)


def _plan_data_jobs(datasets: Iterable[DatasetConfig], state: StudyState) -> tuple[Job, ...]:
    return tuple(
        Job(
            JobKey("data", dataset.name),
            DataJobSpec(description=f"The dataset {dataset.name}", dataset=dataset),
        )
        for dataset in datasets
        if not state.is_dataset_ready(dataset)
    )


def _plan_audit_job(table: ResolvedTable, cell: Cell, spec: RunSpec, class_count: int) -> Job:
    job_spec = AuditJobSpec(
        description=f"The networks of {table.format_cell_name(cell)} ({table.name})",
        scale=table.scale,
        run_config=spec.run,
        class_count=class_count,
    )
    return Job(JobKey("audit", audits.get_audit_key(spec.run, class_count)), job_spec)
