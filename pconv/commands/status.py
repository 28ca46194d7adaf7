"""`pconv status`: the state of each run of each cell, from the planner, locks and logs."""

import json
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

lazy from rich.console import Console

from pconv.commands.options import resolve_scale_tables
from pconv.config import paths
from pconv.config.tables import ResolvedTable
from pconv.errors import UserError
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.curve_points import read_latest_point
from pconv.pipeline.job_plan import RunPlan
from pconv.pipeline.plan_messages import list_plan_messages
from pconv.pipeline.planner import plan_runs
from pconv.pipeline.study_state import StudyState
from pconv.records.run_info import RunInfo
from pconv.utils.formatting import format_duration
from pconv.utils.locks import is_locked

# A `trained` run is not yet scored. A `stopped` run was interrupted, and resumes in the next build.
# A `waiting` run has stored results, which a checkpoint job must check.
STATES = (
    *("done", "diverged", "running", "scoring", "trained"),
    *("stopped", "failed", "waiting", "to do"),
)
WATCH_INTERVAL_SECONDS = 3


@dataclass(frozen=True)
class RunStatus:
    """The field names are the public keys of `pconv status --json`."""

    table: str
    cell: str
    seed: int
    run: str  # the run ID
    iterations: int
    state: str = "to do"
    iteration: int = 0
    seconds_left: float | None = None  # of training
    device: str | None = None
    cause: str | None = None  # of a failure
    log: str | None = None  # the log file of a failed job
    metric: str | None = None  # the name of `score`, such as FID
    score: float | None = None  # the latest Fréchet distance
    score_iteration: int | None = None

    def format_details(self) -> str:
        """Return the progress or the cause of failure, and the score of a run that is not done."""
        details = [self._format_state_details()]
        if self.score is not None and self.state != "done":
            details.append(f"{self.metric} {self.score:.4g} at iteration {self.score_iteration:,}")
        return "; ".join(filter(None, details))

    def _format_state_details(self) -> str:
        progress = f"iteration {self.iteration:,} of {self.iterations:,}"
        if self.state == "running":
            if not self.device:
                return "starting"
            if self.seconds_left is not None:
                progress += f", {format_duration(self.seconds_left)} left"
            return f"{progress}, on {self.device}"
        if self.state == "failed":
            return f"{self.cause} (log: {self.log})"
        return f"at {progress}" if self.state in ("stopped", "diverged") else ""


def _add_failure(status: RunStatus, run: RunPlan) -> RunStatus:
    """Return `status` as failed if one of the run's planned jobs has a failure file."""
    for job in run.list_all_jobs():
        path = paths.get_failure_path(*job.key)
        if path.exists():
            cause = path.read_text().partition("\n")[2].partition("\n")[0]
            return replace(status, state="failed", cause=cause, log=str(path.with_suffix(".log")))
    return status


def _add_progress(status: RunStatus, run_info: RunInfo, rows: list[dict[str, str]]) -> RunStatus:
    """Take the iteration and the remaining time from log.csv, which is newer than run.json."""
    status = replace(status, device=run_info.starts[-1].device if run_info.starts else None)
    if not rows:
        return status
    iteration, elapsed_seconds = int(rows[-1]["iteration"]), float(rows[-1]["seconds"])
    seconds_left = None
    if iteration > 1:
        seconds_left = elapsed_seconds / iteration * (status.iterations - iteration)
    return replace(status, iteration=iteration, seconds_left=seconds_left)


def _add_score(status: RunStatus, run: RunPlan, score: float, iteration: int) -> RunStatus:
    metric_name = run.spec.evaluate.get_metric_name()
    return replace(status, metric=metric_name, score=score, score_iteration=iteration)


def _inspect_run_directory(status: RunStatus, run: RunPlan) -> RunStatus:
    """Return the status of a run that has no matching record."""
    artifacts = RunArtifacts(run.spec)
    try:
        run_directory, run_info = artifacts.run_directory, artifacts.load_info()
        point = read_latest_point(artifacts) if run_info and not run.awaited_job else None
    except UserError:  # its subset is not built
        return _add_failure(status, run)
    if point:
        status = _add_score(status, run, point["fd"], int(point["iteration"]))
    if is_locked(run_directory):
        status = replace(status, state="running", iteration=run_info.iteration if run_info else 0)
        return _add_progress(status, run_info, artifacts.read_log_rows()) if run_info else status
    if run.awaited_job or not run_info:
        return _add_failure(status, run)
    if run.has_job("train"):
        if run_info.status == "running":
            status = replace(status, state="stopped", iteration=run_info.iteration)
        return _add_failure(status, run)
    status = replace(status, iteration=run_info.iteration)
    if run_info.status == "diverged":
        return replace(status, state="diverged")
    if any(map(is_locked, run_directory.glob("*/*/"))):
        return replace(status, state="scoring")
    return _add_failure(replace(status, state="trained"), run)


def get_run_status(run: RunPlan) -> RunStatus:
    status = RunStatus(
        table=run.table.name,
        cell=run.table.format_cell_name(run.cell),
        seed=run.spec.run.seed,
        run=run.run_id,
        iterations=run.spec.run.train.iterations,
        state="waiting" if run.awaited_job else "to do",
    )
    if not run.match:
        return _inspect_run_directory(status, run)
    status = replace(status, iteration=run.match.record.run.iteration)
    if not run.match.score.values:
        return replace(status, state="diverged")
    status = replace(status, state="done")
    return _add_score(status, run, run.match.score.values["fd"], status.iteration)


def collect_statuses(tables: list[ResolvedTable]) -> tuple[list[RunStatus], list[str]]:
    """Return the status of each run, and the planner's messages."""
    state = StudyState()
    runs = [run for table in tables for run in plan_runs(table, state)]
    return list(map(get_run_status, runs)), list_plan_messages(runs, state)


def format_state_counts(statuses: list[RunStatus]) -> str:
    """Return text such as "4 done, 2 running". A run that several tables share counts once."""
    counts = Counter({status.run: status.state for status in statuses}.values())
    return ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])


def _group_by_field(statuses: list[RunStatus], field_name: str) -> dict[str, list[RunStatus]]:
    groups = defaultdict(list)
    for status in statuses:
        groups[getattr(status, field_name)].append(status)
    return groups


def _format_seeds_by_state(statuses: list[RunStatus]) -> str:
    return "; ".join(
        f"{state}: {' '.join(str(status.seed) for status in group)}"
        for state, group in _group_by_field(statuses, "state").items()
    )


def format_statuses(statuses: list[RunStatus]) -> str:
    """Return one line per cell, followed by one line per run that has details."""
    lines = []
    name_width = max((len(status.cell) for status in statuses), default=0)
    for table_name, table_statuses in _group_by_field(statuses, "table").items():
        lines.append(f"{table_name}: {format_state_counts(table_statuses)}")
        for cell_name, cell_statuses in _group_by_field(table_statuses, "cell").items():
            lines.append(f"  {cell_name:{name_width}}  {_format_seeds_by_state(cell_statuses)}")
            for status in cell_statuses:
                if details := status.format_details():
                    lines.append(f"      seed {status.seed} {status.state}: {details}")
    lines.append(f"Runs: {format_state_counts(statuses) or 'none'}")
    return "\n".join(lines)


def run_status(scale: str, table_name: str | None, *, watch: bool, as_json: bool) -> None:
    tables = resolve_scale_tables(scale, table_name)
    while True:
        statuses, messages = collect_statuses(tables)
        if as_json:
            print(json.dumps([vars(status) for status in statuses]), flush=True)
        else:
            if watch:
                Console().clear()
            print(format_statuses(statuses), flush=True)
        for message in messages:
            print(message, file=sys.stderr if as_json else sys.stdout, flush=True)
        if not watch:
            return
        time.sleep(WATCH_INTERVAL_SECONDS)
