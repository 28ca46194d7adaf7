"""The input functions, output patterns and hooks through which the rules use the job plan.

The output of a stage, checkpoint or `record` job is a sentinel: an empty file in a directory that
is new for each build. It never exists in advance, so Snakemake runs exactly the jobs that the input
functions name.
"""

import os
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any
from uuid import uuid4

from pconv.config import paths
from pconv.config.overrides import SECTIONS, SETTING_KEYS
from pconv.config.scales import ScaleConfig
from pconv.config.study import Study
from pconv.config.tables import ResolvedTable
from pconv.errors import UserError
from pconv.pipeline import snakemake_internals, staleness
from pconv.pipeline.build_session import BuildSession, consume_stop_flag
from pconv.pipeline.interruption import InterruptHandler
from pconv.pipeline.job_plan import CHECKPOINT_RULES, JobPlan, TableKey
from pconv.pipeline.job_specs import (
    JobKey,
    ReportJobSpec,
    RunJobSpec,
    get_report_job_key,
    get_sidecar_path,
)
from pconv.pipeline.plan_messages import list_plan_messages
from pconv.pipeline.planner import (
    list_markdown_sources,
    make_claims_job_spec,
    make_table_job_spec,
    plan_table_jobs,
)
from pconv.pipeline.resources import JobResources
from pconv.pipeline.run_links import WATCH_HINT, update_table_links
from pconv.pipeline.snakemake_internals import WorkflowInternals, defer_until_dag_is_built
from pconv.pipeline.stages import STAGES
from pconv.pipeline.study_state import StudyState
from pconv.pipeline.table_wildcard import build_table_regex
from pconv.utils.system import prepend_scripts_to_path

InputFunction = Callable[[Any], list[Path]]
JOB_RULES = {*STAGES, *CHECKPOINT_RULES, *paths.RESULT_FILES, "record"}  # whose jobs have specs


def _exit_on_user_error[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Exit with only the error's message. Snakemake would print a traceback."""

    @wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except (UserError, OSError) as error:
            print(f"Error: {paths.format_error(error)}", file=sys.stderr, flush=True)
            raise SystemExit(1) from None

    return wrapper


def _get_scale(wildcards: Any) -> str:
    return wildcards.scale.removesuffix("/") or "paper"


def _reject_settings(config: dict[str, Any]) -> None:
    """Raise for a key that names a pconv setting. Only users' rules read Snakemake's `config`."""
    reserved_keys = {"scale", *ScaleConfig.model_fields, *SECTIONS, *SETTING_KEYS}
    if keys := [key for key in config if key in reserved_keys]:
        raise UserError(
            f"--config and --configfile cannot set pconv's settings (got {', '.join(keys)}). Put "
            "them into a scale, such as params/scales/mine.yaml with `extends: paper`. For a "
            "custom rule, choose another key."
        )


class SnakemakeAdapter:
    """The state of one Snakemake invocation. The Snakefile calls its instance `build`."""

    @_exit_on_user_error
    def __init__(self, workflow: Any) -> None:
        prepend_scripts_to_path()
        self._internals = WorkflowInternals(workflow)
        if self._internals.is_main_process:
            _reject_settings(self._internals.command_line_config)
            snakemake_internals.disable_provenance_triggers({*JOB_RULES, "collect"})
            os.environ["PCONV_BUILD"] = uuid4().hex[:8]  # passes the build directory to the jobs
            self._study = Study()
        self._build_directory = paths.BUILDS / os.environ["PCONV_BUILD"]
        self.resources = JobResources(self._internals, self._get_run_job_spec)
        self._state = StudyState()
        self._plan = JobPlan()
        self._requested_tables: dict[TableKey, ResolvedTable] = {}
        self._report_specs: dict[JobKey, ReportJobSpec] = {}
        self._stale_reports: dict[JobKey, list[Path]] = {}  # with their outputs
        self._finished_checkpoints: list[Path] = []
        self._linked_tables: set[TableKey] = set()  # since the last checkpoint job
        self._logged_messages: set[str] = set()
        self._interrupt_handler = InterruptHandler()
        self._session: BuildSession | None = None  # set by `start`

    # Patterns, params and input functions

    def get_sentinel_pattern(self, rule: str) -> str:
        return f"{self._build_directory}/{rule}/{{name}}"

    def get_table_regex(self, *, networks: bool) -> str:
        """Match the names of either the tables that describe a network, or all other tables."""
        if not self._internals.is_main_process:
            return "(?!)"
        return build_table_regex(self._study, networks=networks)

    def get_description(self, wildcards: Any) -> str:
        return self._get_run_job_spec(wildcards.name).description

    def make_job_input_function(self, rule: str) -> InputFunction:
        """For a stage or `record` rule: the inputs are the job's dependencies in the plan."""

        def list_inputs(wildcards: Any) -> list[Path]:
            if not self._internals.is_main_process:
                return []  # the main process has already waited for them
            job = self._plan.jobs[JobKey(rule, wildcards.name)]
            return self._list_sentinels(dependency.key for dependency in job.dependencies)

        return list_inputs

    def make_table_input_function(self, rule: str) -> InputFunction:
        """For a rule that writes a table's files: the inputs are the table's missing records."""

        @_exit_on_user_error
        def list_inputs(wildcards: Any) -> list[Path]:
            table = self._study.resolve_table(_get_scale(wildcards), wildcards.table)
            if rule == "curves" and not table.has_curves:
                raise UserError(f"{table.name} has no curves: set `evaluate.every` in its scale.")
            self._request_table(table)
            job_spec = make_table_job_spec(self._study, table)
            inputs = self._list_sentinels(self._plan.get_table_dependencies([table]))
            # Building a table also updates its curves.
            includes_curves = rule == "aggregate" and table.has_curves
            if includes_curves and self._add_report("curves", job_spec, inputs):
                inputs.append(job_spec.get_output_paths("curves")[0])
            self._add_report(rule, job_spec, inputs)
            return inputs

        return list_inputs

    @defer_until_dag_is_built
    @_exit_on_user_error
    def list_claims_inputs(self, wildcards: Any) -> list[Path]:
        return self._plan_claims(_get_scale(wildcards))

    @_exit_on_user_error
    def list_markdown_sources(self, wildcards: Any) -> list[Path]:
        return list_markdown_sources(self._study, _get_scale(wildcards))

    @defer_until_dag_is_built
    @_exit_on_user_error
    def list_collect_inputs(self, wildcards: Any) -> list[Path]:
        """Force all.md if it is stale, or if one of its sources is."""
        scale = _get_scale(wildcards)
        self._plan_claims(scale)  # Snakemake may call this before `list_claims_inputs`
        sources = list_markdown_sources(self._study, scale)
        output = paths.get_results_directory(scale) / "all.md"
        stale_files = {path for outputs in self._stale_reports.values() for path in outputs}
        stale_sources = [path for path in sources if path in stale_files]
        if stale_sources or not staleness.is_combined_markdown_up_to_date(sources, output):
            self._internals.force_outputs([output])
        return snakemake_internals.list_trigger_inputs(stale_sources)

    # Planning

    def _get_run_job_spec(self, job_name: str) -> RunJobSpec:
        if self._internals.is_main_process:
            return self._plan.run_specs_by_job_name[job_name]
        sentinels = self._list_sentinels(JobKey(stage_name, job_name) for stage_name in STAGES)
        sentinel = next(path for path in sentinels if get_sidecar_path(path, "json").exists())
        return RunJobSpec.load(sentinel)

    def _list_sentinels(self, keys: Iterable[JobKey]) -> list[Path]:
        return [key.get_sentinel_path(self._build_directory) for key in keys]

    def _extend_plan(self, table: ResolvedTable, *, allow_compute: bool = True) -> None:
        table_plan = plan_table_jobs(table, self._state, allow_compute=allow_compute)
        if allow_compute:
            self._log_plan(table_plan)
        self._plan = self._plan.merge(table_plan)

    def _log_plan(self, table_plan: JobPlan) -> None:
        """Log each message once, although tables are planned again after each checkpoint job."""
        for message in list_plan_messages(table_plan.runs, self._state, single_table=True):
            if message not in self._logged_messages:
                self._logged_messages.add(message)
                print(message, file=sys.stderr)

    def _request_table(self, table: ResolvedTable) -> None:
        self._replan_after_checkpoint()
        if (table.scale, table.name) not in self._requested_tables:
            if self._session:  # requested by a user-defined checkpoint, after other jobs have run
                self._state = StudyState()
            self._requested_tables[table.scale, table.name] = table
            self._extend_plan(table)

    def _replan_after_checkpoint(self) -> None:
        """Plan the requested tables again if a checkpoint job has finished since the last call."""
        if not self._session:
            return
        keys = (key for key in self._plan.jobs if key.rule in CHECKPOINT_RULES)
        sentinels = self._list_sentinels(keys)
        finished_checkpoints = snakemake_internals.list_finished_checkpoints(sentinels)
        if finished_checkpoints != self._finished_checkpoints:
            self._finished_checkpoints = finished_checkpoints
            self._linked_tables.clear()
            self._state = StudyState()
            for table in self._requested_tables.values():
                self._extend_plan(table)

    def _plan_claims(self, scale: str) -> list[Path]:
        """Return the inputs of the verdicts, which start no training but wait for the runs of the
        scale's requested tables."""
        self._replan_after_checkpoint()
        requested = [table for table in self._requested_tables.values() if table.scale == scale]
        job_spec = make_claims_job_spec(self._study, scale, [table.name for table in requested])
        for table in job_spec.tables:
            if (scale, table.name) not in self._requested_tables:
                self._extend_plan(table, allow_compute=False)
        if followup := job_spec.followup:
            tables = self._requested_tables.values()
            requested += [table for table in tables if table.scale == followup.scale]
        dependencies = self._plan.get_table_dependencies([*requested, *job_spec.tables])
        inputs = self._list_sentinels(dependencies)
        self._add_report("claims", job_spec, inputs)
        return inputs

    def _add_report(self, rule: str, job_spec: ReportJobSpec, pending_inputs: list[Path]) -> bool:
        """Register a job that writes results. If it is stale, force it and return True."""
        outputs = job_spec.get_output_paths(rule)
        key = get_report_job_key(rule, outputs)
        self._report_specs[key] = job_spec  # even if up to date, since the user may pass --force
        record_index = self._state.get_record_index(job_spec.scale)
        if pending_inputs or not staleness.is_up_to_date(job_spec, record_index, outputs):
            self._stale_reports[key] = outputs
            self._internals.force_outputs(outputs)
        if self._session:  # after a checkpoint, when `onstart` has already run
            self._submit_jobs(self._session)
        return key in self._stale_reports

    # Hooks

    def _submit_jobs(self, session: BuildSession) -> None:
        up_to_date_jobs = self._report_specs.keys() - self._stale_reports.keys()
        session.submit({**self._plan.job_specs, **self._report_specs}, up_to_date_jobs)
        for table in (run.table for run in self._plan.runs):
            if (table.scale, table.name) not in self._linked_tables:
                self._linked_tables.add((table.scale, table.name))
                update_table_links(table)

    def _should_retry(self, sentinel: Path) -> bool:
        return consume_stop_flag(sentinel) and not self._interrupt_handler.signal_number

    @_exit_on_user_error
    def start(self) -> None:
        """The `onstart` hook, which runs before the first job and never in a dry run."""
        self._interrupt_handler.install()
        self._session = BuildSession(self._build_directory, is_local=self._internals.is_local)
        try:
            self._internals.patch_retry_policy(JOB_RULES, self._should_retry)
            self._internals.patch_scheduler_timer()
            self._submit_jobs(self._session)
        except (UserError, KeyboardInterrupt):
            self.finish()
            raise
        if any(key.rule == "train" for key in self._plan.jobs):
            print(WATCH_HINT, file=sys.stderr)
        if self._internals.is_local:
            self._interrupt_handler.stop_scheduling = self._internals.stop_scheduling

    def finish(self) -> None:
        """The `onsuccess` and `onerror` hook."""
        if self._session:
            self._session.close()
        self._interrupt_handler.exit_if_interrupted()
