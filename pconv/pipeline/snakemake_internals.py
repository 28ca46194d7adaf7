"""Every use of Snakemake's private API or undocumented behavior, each with its reason."""

import inspect
import logging
import pkgutil
from collections.abc import Callable, Container, Iterable
from operator import attrgetter
from pathlib import Path
from threading import Timer
from typing import Any

lazy import snakemake

from pconv.errors import UserError

PERSISTENCE_CLASS = "snakemake.persistence:PersistenceBase"
PROVENANCE_METHODS = ("params_changed", "input_changed", "code_changed", "software_stack_changed")

# Checked when the Snakefile is parsed. Instance attributes are checked by `_require_attribute`,
# as soon as their objects exist.
REQUIRED_CLASS_ATTRIBUTES = (
    "snakemake.workflow:Workflow.is_main_process",
    "snakemake.workflow:Workflow.local_exec",
    "snakemake.workflow:Workflow.register_resource",
    "snakemake.workflow:Workflow.dag",
    "snakemake.workflow:Workflow.scheduler",
    "snakemake.scheduling.job_scheduler:JobScheduler._handle_error",
    "snakemake.scheduling.job_scheduler:JobScheduler.exit_gracefully",
    *(f"{PERSISTENCE_CLASS}.{name}" for name in PROVENANCE_METHODS),
    "snakemake.jobs:Job.attempt",
    "snakemake.jobs:Job.restart_times",
    "snakemake.jobs:Job.is_group",
    "snakemake.rules:Rule.apply_input_function",
)


def _make_version_error(missing_name: str) -> UserError:
    return UserError(
        f"Snakemake {snakemake.__version__} has no {missing_name}, which pconv requires. Install "
        "the Snakemake version that pconv's constraints.txt lists, or upgrade pconv."
    )


def _require_attribute(owner: Any, dotted_name: str) -> Any:
    try:
        return attrgetter(dotted_name)(owner)
    except AttributeError:
        raise _make_version_error(f"{type(owner).__name__}.{dotted_name}") from None


def check_snakemake_internals() -> None:
    """Raise `UserError` if the installed Snakemake is missing something that this module uses."""
    for name in REQUIRED_CLASS_ATTRIBUTES:
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            raise _make_version_error(name) from None
    apply_input_function = pkgutil.resolve_name("snakemake.rules:Rule.apply_input_function")
    if "groupid" not in inspect.signature(apply_input_function).parameters:
        raise _make_version_error("`groupid` parameter for input functions")


def defer_until_dag_is_built[Owner, Result](
    method: Callable[[Owner, Any], Result],
) -> Callable[[Owner, Any, str], Result]:
    """Make Snakemake call an input function after those of all other jobs.

    It does so for a function with a `groupid` parameter, provided that this is the rule's last
    input function. `functools.wraps` would hide that parameter.
    """

    def deferred_method(self: Owner, wildcards: Any, groupid: str) -> Result:
        return method(self, wildcards)

    return deferred_method


def list_trigger_inputs(stale_markdown_files: Iterable[Path]) -> list[Path]:
    """Return a second output of each job that rewrites one of these `ancient` inputs.

    Snakemake skips a job, even a forced one, if all its inputs that will be rewritten are
    `ancient`. One file cannot be both an `ancient` and an ordinary input.
    """
    return [
        path.with_name("claims.csv") if path.stem == "answer" else path.with_suffix(".csv")
        for path in stale_markdown_files
    ]


def list_finished_checkpoints(sentinel_paths: Iterable[Path]) -> list[Path]:
    """Return the sentinel files of the checkpoint jobs that have finished.

    When a checkpoint job finishes, Snakemake calls the input functions of the jobs that depend on
    it again, although none of them calls `checkpoints.data.get()`. It does not pass the reason for
    the call. `get()` is unsuitable, because it would hide all later jobs from a dry run.
    """
    return [path for path in sentinel_paths if path.exists()]


class WorkflowInternals:
    def __init__(self, workflow: Any) -> None:
        check_snakemake_internals()
        self._workflow = workflow

    @property
    def is_main_process(self) -> bool:
        """False in a cluster job, which parses the Snakefile again. There is no public flag."""
        return self._workflow.is_main_process

    @property
    def is_local(self) -> bool:
        """Whether jobs run on this machine. The executor is not exposed to a Snakefile."""
        return self.is_main_process and self._workflow.local_exec

    @property
    def command_line_config(self) -> dict[str, Any]:
        """The values of `--config` and `--configfile`. `config` mixes in those of `configfile:`."""
        return dict(_require_attribute(self._workflow, "config_settings.overwrite_config"))

    def stop_scheduling(self) -> None:
        """Start no further jobs, and exit after the running ones, as Snakemake does on SIGTERM.

        A signal handler must not call this directly: it acquires a lock that the interrupted thread
        may hold.
        """
        self._workflow.scheduler.exit_gracefully()

    def limit_resource(self, name: str, total: int) -> None:
        """Equivalent to `--resources`. A profile cannot count the machine's cores and GPUs."""
        self._workflow.register_resource(name, total)

    def force_outputs(self, outputs: Iterable[Path]) -> None:
        """Equivalent to `--force`. Otherwise a job whose outputs exist runs only if an input is
        newer or `.snakemake/` has recorded a change; a missing input is not sufficient."""
        _require_attribute(self._workflow, "dag.forcefiles").update(map(str, outputs))

    def patch_retry_policy(
        self, rules: Container[str], should_retry: Callable[[Path], bool]
    ) -> None:
        """Retry a failed job of one of `rules` only if `should_retry(first_output)` is true.
        Snakemake's `retries` only counts attempts, regardless of why they ended."""
        scheduler = self._workflow.scheduler
        original_handler = scheduler._handle_error

        def handle_error(job: Any, *args: Any, **kwargs: Any) -> None:
            is_pconv_job = not job.is_group() and job.rule.name in rules
            if is_pconv_job and not should_retry(Path(job.output[0])):
                job.attempt = job.restart_times + 1
            original_handler(job, *args, **kwargs)

        scheduler._handle_error = handle_error

    def patch_scheduler_timer(self) -> None:
        """Limit the scheduler to one pending timer.

        Snakemake 9 starts a timer whenever the scheduler wakes, including after each job, and each
        timer wakes it again, so a long build would spend a whole core on scheduling. The rate limit
        that these timers implement cannot be disabled. Snakemake 10 fixes this (pull request 4372)
        and changes the method's parameters, so any other signature is not patched.
        """
        scheduler = self._workflow.scheduler
        original_method = getattr(scheduler, "_schedule_reevalutation", None)
        if not original_method or list(inspect.signature(original_method).parameters) != ["delay"]:
            return
        wake_scheduler = _require_attribute(scheduler, "_open_jobs.release")
        timer = Timer(0, wake_scheduler)  # never started

        def restart_timer(delay: float) -> None:
            nonlocal timer
            timer.cancel()
            timer = Timer(delay, wake_scheduler)
            timer.daemon = True  # otherwise the process waits for it before exiting
            timer.start()

        scheduler._schedule_reevalutation = restart_timer


def disable_provenance_triggers(rules: Container[str]) -> None:
    """Equivalent to `--rerun-triggers mtime`, but only for `rules`. Their inputs are sentinel files
    that differ in each build, which Snakemake would report as a change."""
    persistence_class = pkgutil.resolve_name(PERSISTENCE_CLASS)

    def make_method(original_method: Callable[..., Any]) -> Callable[..., Any]:
        def list_changes(self: Any, job: Any, *args: Any, **kwargs: Any) -> Any:
            return () if job.rule.name in rules else original_method(self, job, *args, **kwargs)

        return list_changes

    for name in PROVENANCE_METHODS:
        setattr(persistence_class, name, make_method(getattr(persistence_class, name)))


def suppress_job_reports() -> None:
    """Discard Snakemake's further log records. It reports each interrupted job as an error."""
    logging.getLogger("snakemake.logging").disabled = True
