"""What a plan means for stored results. The build and all previews print these messages."""

from collections import defaultdict
from collections.abc import Iterable

from pconv.config import paths
from pconv.config.datasets import DatasetConfig
from pconv.data.source_state import get_source_state, load_source_state
from pconv.pipeline.job_plan import RunPlan
from pconv.pipeline.plan_checks import find_replaced_digest, get_training_digest
from pconv.pipeline.retraining import find_retraining_reason, list_trainings
from pconv.pipeline.study_state import StudyState
from pconv.records import audits


def _format_run_count(runs: list[RunPlan]) -> str:
    run_count = len({run.run_id for run in runs})
    return "1 run" if run_count == 1 else f"{run_count:,} runs"


def _describe_source_change(dataset: DatasetConfig) -> str:
    saved_state, current_state = load_source_state(dataset), get_source_state(dataset) or {}
    if not saved_state:
        return "has not been read yet"
    if saved_state.get("files") != current_state.get("files"):
        return "has changed"
    return "has not been read with the current settings and version of pconv"


def _format_data_message(dataset_name: str, runs: list[RunPlan], state: StudyState) -> str:
    """Return why the stored results of `runs` depend on the `data` job of a dataset."""
    table = runs[0].table
    dataset = table.datasets[dataset_name]
    record_index = state.get_record_index(table.scale)
    if state.is_dataset_outdated(dataset):
        cause = f"The source of the dataset {dataset.name!r} {_describe_source_change(dataset)}"
    elif record_index.get_dataset_version(table, dataset.name):
        cause = f"The subsets of the dataset {dataset.name!r} are missing"
    else:
        cause = (
            f"{record_index.store.scale_directory / 'subsets'} has no version of the dataset "
            f"{dataset.name!r} with its current path and settings, and its subsets are missing"
        )
    return (
        f"{cause}. The build reads the source first, and retrains {_format_run_count(runs)} if "
        "the images or labels differ."
    )


def _list_waiting_messages(runs: list[RunPlan], state: StudyState) -> list[str]:
    runs_by_dataset = defaultdict(list)
    audited_runs = []
    for run in runs:
        if not run.awaited_job:
            continue
        if run.has_job("data"):
            runs_by_dataset[run.awaited_job.key.name].append(run)
        # The `audit` job is planned only after the `data` job, but is announced before it.
        trainings = list_trainings(run.run_id, state.get_record_index(run.table.scale).store)
        if any(map(audits.is_audit_pending, trainings)):
            audited_runs.append(run)
    messages = [_format_data_message(name, group, state) for name, group in runs_by_dataset.items()]
    if audited_runs:
        messages.append(
            f"An earlier version of pconv trained {_format_run_count(audited_runs)} with custom "
            "networks. The build checks those networks first, and retrains the affected runs."
        )
    return messages


def _format_version_message(run: RunPlan, state: StudyState) -> str | None:
    """Return a message if the run's record is not from both the built table's and local images."""
    if not run.match:
        return None
    table, dataset_name = run.table, run.spec.run.data.dataset
    digest = run.match.record.run.data_digest[:12]
    if table_digest := find_replaced_digest(run, digest, state):
        return (
            f"{table.name} was built from version {table_digest} of the dataset {dataset_name!r}. "
            f"Its source now contains version {digest}, so the build uses that version's records."
        )
    local_version = state.get_record_index(table.scale).get_local_version(table, dataset_name)
    local_digest = get_training_digest(run, local_version)
    if local_digest and local_digest != digest:
        return (
            f"{table.name} uses version {digest} of the dataset {dataset_name!r}, from which the "
            f"tables were built, and not version {local_digest} in {paths.SUBSETS}."
        )
    return None


def list_plan_messages(
    run_plans: Iterable[RunPlan], state: StudyState, *, single_table: bool = False
) -> list[str]:
    """Return what the build may retrain or replace, and why.

    With `single_table`, as in a build, name the table of the waiting runs, and each retrained run.
    Otherwise, only count the runs for each reason.
    """
    runs = list(run_plans)
    messages = _list_waiting_messages(runs, state)
    if single_table:
        messages = [f"{runs[0].table.name}: {message}" for message in messages]
    messages += filter(None, (_format_version_message(run, state) for run in runs))
    runs_by_reason = defaultdict(list)
    for run in runs:
        if reason := find_retraining_reason(run, state):
            runs_by_reason[reason].append(run)
    for reason, group in runs_by_reason.items():
        subjects = [run.label for run in group] if single_table else [_format_run_count(group)]
        messages += [f"{subject} will be trained again: {reason}." for subject in subjects]
    return list(dict.fromkeys(messages))
