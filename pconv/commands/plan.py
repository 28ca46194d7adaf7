"""`pconv plan`: the runs that are done and remaining, and their cost in time and disk."""

import sys
from collections import Counter
from typing import Protocol

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pconv.commands import status
from pconv.commands.costs import reference
from pconv.commands.options import resolve_scale_tables
from pconv.config.datasets import DatasetConfig
from pconv.config.run_spec import RunConfig, RunSpec
from pconv.config.schema import TrainConfig
from pconv.config.tables import ResolvedTable
from pconv.data import sources
from pconv.data.subset_lookup import find_subset
from pconv.data.subset_status import estimate_subset_bytes
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.job_plan import RunPlan
from pconv.pipeline.job_specs import DataJobSpec
from pconv.pipeline.plan_messages import list_plan_messages
from pconv.pipeline.planner import plan_runs
from pconv.pipeline.study_state import StudyState
from pconv.utils.formatting import format_bytes
from pconv.utils.gpus import list_visible_gpus
lazy from pconv.commands.costs.local import LocalEstimator  # imports torch, which takes seconds

ALL_SPLITS_SIZE_FACTOR = 2.75  # all, train and heldout, half, and quarter, relative to all
NON_TERMINAL_WIDTH = 160


class Estimator(Protocol):
    """Estimates the cost of runs on one type of device."""

    column_title: str

    def estimate_seconds(self, spec: RunSpec, step_count: int) -> float: ...
    def estimate_weight_bytes(self, run_config: RunConfig) -> int: ...
    def format_total(self, seconds: list[float]) -> str: ...
    def list_extrapolations(self, run_config: RunConfig) -> list[str]: ...
    def describe_method(self, run_configs: list[RunConfig]) -> list[str]: ...


def _has_regularizer(train: TrainConfig) -> bool:
    has_penalty = train.r1 or train.r2 or train.lecam or train.consistency or train.penalty
    return bool(has_penalty or train.augment or train.has_paired_loss)


class GpuEstimator:
    """Estimates training time on the reference GPU. It measures nothing, so it needs no GPU."""

    def __init__(self) -> None:
        self.column_title = f"GPU-hours ({reference.REFERENCE.gpu_name})"

    def estimate_seconds(self, spec: RunSpec, step_count: int) -> float:
        return step_count * reference.estimate_gpu_step_seconds(spec.run)

    def estimate_weight_bytes(self, run_config: RunConfig) -> int:
        return reference.estimate_weight_bytes(run_config)

    def format_total(self, seconds: list[float]) -> str:
        hours = sum(seconds) / 3600
        return "<0.1" if 0 < hours < 0.1 else f"{hours:,.1f}"

    def list_extrapolations(self, run_config: RunConfig) -> list[str]:
        paper_train = reference.get_paper_run(run_config).train
        pass_count, paper_pass_count = map(
            reference.count_image_passes, (run_config.train, paper_train)
        )
        conditions = {
            f"{run_config.data.size} px": not reference.is_size_measured(run_config),
            "batch or d_steps": pass_count != paper_pass_count,
            "networks": not reference.has_paper_networks(run_config),
        }
        return [label for label, applies in conditions.items() if applies]

    def describe_method(self, run_configs: list[RunConfig]) -> list[str]:
        measurements = reference.REFERENCE
        lines = [
            f"GPU-hours are for training on one {measurements.gpu_name}, from step times measured "
            f"with `execution: {measurements.execution}`. Start-up, sampling and scoring are not "
            "included. `pconv doctor` times a step on your GPU."
        ]
        if any(map(self.list_extrapolations, run_configs)):
            lines.append(
                "Extrapolated rows scale the nearest measurement: by memory traffic for an image "
                "size, and linearly in the images per step for `batch` and `d_steps`."
            )
        if not all(map(reference.has_paper_networks, run_configs)):
            lines.append(
                "Some networks are not the paper's. Their time and disk are those of the paper's "
                "networks at the nearest image size, and may differ severalfold."
            )
        if any(_has_regularizer(run_config.train) for run_config in run_configs):
            lines.append("The cost of augmentation and penalties is not included.")
        if not list_visible_gpus():
            lines.append("The scale has `device: cuda`, and no GPU is visible on this machine.")
        return lines


def _select_estimator(spec: RunSpec) -> Estimator:
    device_name = spec.machine.device
    if device_name == "cuda" or (device_name == "auto" and list_visible_gpus()):
        return GpuEstimator()
    return LocalEstimator(spec)


def _count_remaining_steps(run: RunPlan) -> int:
    if not run.has_job("train"):
        return 0
    run_info = RunArtifacts(run.spec).load_info()
    completed_iterations = run_info.iteration if run_info and run_info.status == "running" else 0
    return run.spec.run.train.iterations - completed_iterations


def _get_progress_column(run: RunPlan) -> str:
    if run.awaited_job:
        return "Waiting"
    if not run.has_job("train"):
        return "Done"
    run_info = RunArtifacts(run.spec).load_info()
    return "Partial" if run_info and run_info.status == "running" else "To do"


def _list_required_datasets(runs: list[RunPlan]) -> list[DatasetConfig]:
    """Return the datasets that have a `data` job."""
    job_specs = (job.spec for run in runs for job in run.jobs)
    datasets = {spec.dataset for spec in job_specs if isinstance(spec, DataJobSpec)}
    return sorted(datasets, key=lambda dataset: dataset.name)


def _list_distinct_runs(runs: list[RunPlan]) -> list[RunPlan]:
    """Return one plan per run ID: that with the most jobs, if tables request different scores."""
    sorted_runs = sorted(runs, key=lambda run: (run.has_job("train"), len(run.list_all_jobs())))
    return list({run.run_id: run for run in sorted_runs}.values())


def _format_costs(estimator: Estimator, runs: list[RunPlan]) -> list[str]:
    """Return the columns for time, extrapolations, disk and missing data."""
    seconds, disk_bytes, extrapolations = [], 0, []
    for run in sorted(runs, key=lambda run: run.spec.run.data.size):
        step_count = _count_remaining_steps(run)
        if step_count or run.has_job("evaluate"):
            seconds.append(estimator.estimate_seconds(run.spec, step_count))
        if step_count:
            disk_bytes += estimator.estimate_weight_bytes(run.spec.run)
            extrapolations += estimator.list_extrapolations(run.spec.run)
    datasets = _list_required_datasets(runs)
    for dataset in datasets:
        if not find_subset(dataset.get_subset_config()):
            size_factor = ALL_SPLITS_SIZE_FACTOR if dataset.parts else 1
            disk_bytes += int(estimate_subset_bytes(dataset) * size_factor)
    return [
        estimator.format_total(seconds),
        ", ".join(dict.fromkeys(extrapolations)),
        format_bytes(disk_bytes),
        ", ".join(dataset.name for dataset in datasets if sources.is_source_missing(dataset)),
    ]


def _list_footnotes(estimator: Estimator, runs: list[RunPlan], state: StudyState) -> list[str]:
    state_counts = status.format_state_counts(list(map(status.get_run_status, runs)))
    footnotes = list_plan_messages(runs, state)
    if any(run.awaited_job for run in runs):
        footnotes.append("The estimates exclude the waiting runs.")
    train_jobs = (job for run in runs for job in run.list_all_jobs() if job.key.rule == "train")
    if parent_ids := {job.key.name for job in train_jobs} - {run.run_id for run in runs}:
        footnotes.append(
            "Parent runs that are trained first, and excluded from the estimates: "
            f"{len(parent_ids)}. Plan their table to see their cost."
        )
    footnotes += [
        *estimator.describe_method([run.spec.run for run in runs if run.has_job("evaluate")]),
        "Disk is for weights and unbuilt subsets.",
        f"Runs: {state_counts}. `pconv status` lists them.",
    ]
    missing_datasets = filter(sources.is_source_missing, _list_required_datasets(runs))
    footnotes += map(sources.format_download_instructions, missing_datasets)
    return list(dict.fromkeys(footnotes))


def estimate_costs(tables: list[ResolvedTable]) -> list[Table | Text]:
    """Return the cost table and its footnotes."""
    state = StudyState()
    rows = [(table.name, plan_runs(table, state)) for table in tables if table.specs]
    runs = [run for _, table_runs in rows for run in table_runs]
    if not runs:
        return [Text("Nothing to train: these tables only describe the networks.")]
    if len(rows) > 1:
        rows.append(("all, shared runs once", runs))
    estimator = _select_estimator(runs[0].spec)

    progress_columns = ["Done", "Partial", "To do"]
    if any(run.awaited_job for run in runs):
        progress_columns.append("Waiting")
    cost_columns = estimator.column_title, "Extrapolated", "Disk", "Data missing"
    cost_table = Table("Table", *progress_columns, *cost_columns, box=None)
    for name, row_runs in rows:
        distinct_runs = _list_distinct_runs(row_runs)
        run_counts = Counter(map(_get_progress_column, distinct_runs))
        columns = [str(run_counts[column]) for column in progress_columns]
        cost_table.add_row(*map(Text, [name, *columns, *_format_costs(estimator, distinct_runs)]))
    return [cost_table, Text(""), *map(Text, _list_footnotes(estimator, runs, state))]


def run_plan(scale: str, table_name: str | None) -> None:
    console = Console(width=None if sys.stdout.isatty() else NON_TERMINAL_WIDTH)
    for renderable in estimate_costs(resolve_scale_tables(scale, table_name)):
        console.print(renderable)
