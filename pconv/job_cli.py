"""`pconv job …`: the commands that Snakemake's rules and DVC's stages call."""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import typer

from pconv.errors import UserError
lazy from pconv.commands.demo import run_demo
lazy from pconv.config import paths
lazy from pconv.config.datasets import DatasetConfig, load_datasets
lazy from pconv.pipeline import audit_job, dvc_stages, record_job, report_jobs, staleness
lazy from pconv.pipeline.artifacts import RunArtifacts
lazy from pconv.pipeline.job_specs import (
    AuditJobSpec,
    DataJobSpec,
    JobSpec,
    ReportJobSpec,
    RunJobSpec,
    get_report_job_key,
    get_sidecar_path,
)
lazy from pconv.pipeline.libraries import import_libraries
lazy from pconv.pipeline.run_links import link_run
lazy from pconv.pipeline.stages import STAGES
lazy from pconv.utils.files import write_file
lazy from pconv.utils.gpus import acquire_gpu

SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

app = typer.Typer()


def _load_stage_dataset() -> "DatasetConfig":
    """Read the dataset's name from DVC's environment, so that it never enters a shell command."""
    return load_datasets()[os.environ["DVC_STAGE"].partition("@")[2]]


@app.command("source")
def run_source_stage() -> None:
    dvc_stages.run_source_stage(_load_stage_dataset())


@app.command("subset")
def run_subset_stage() -> None:
    dvc_stages.run_subset_stage(_load_stage_dataset())


@app.command("summary")
def run_summary_stage() -> None:
    print(dvc_stages.run_summary_stage(list(load_datasets().values())))


def _report_failure(error: Exception, description: str, sentinel: Path) -> None:
    """Log the cause, and store it for the build's final output and for `pconv status`."""
    cause = paths.format_error(error)
    if not isinstance(error, UserError | OSError):
        traceback.print_exception(error)
        cause = f"{type(error).__name__}: {cause}"
    print(f"{description}: {cause}", file=sys.stderr, flush=True)
    _build_id, rule, *name_parts = sentinel.relative_to(paths.BUILDS).parts
    write_file(paths.get_failure_path(rule, "/".join(name_parts)), f"{description}\n{cause}")


def _exit_on_signal(signal_number: int, frame: object) -> None:
    """Ignore further signals, which would interrupt the cleanup. A job receives two if its process
    group is signaled, because the build also forwards one."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + signal_number)


@contextmanager
def _open_job[Spec: JobSpec](spec_type: type[Spec], sentinel: Path) -> Iterator[Spec]:
    """Yield the job's spec, and create `sentinel` on success. On SIGTERM, set the stop flag, so
    that the job is resubmitted."""
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _exit_on_signal)
    job_spec = spec_type.load(sentinel)
    try:
        yield job_spec
    except SystemExit as exit_request:
        if exit_request.code == SIGTERM_EXIT_STATUS:
            get_sidecar_path(sentinel, "stopped").touch()
        raise
    except Exception as error:
        _report_failure(error, job_spec.description, sentinel)
        raise SystemExit(1) from None
    write_file(sentinel, "")


@app.command("data")
def run_data_job(sentinel: Path) -> None:
    with _open_job(DataJobSpec, sentinel) as job_spec:
        dvc_stages.ensure_subsets(job_spec.dataset)


@app.command("audit")
def run_audit_job(sentinel: Path) -> None:
    with _open_job(AuditJobSpec, sentinel) as job_spec:
        audit_job.audit_runs(job_spec.scale, [(job_spec.run_config, job_spec.class_count)])


@app.command("stage")
def run_stage_job(stage_name: str, sentinel: Path, gpu_share: int = 0) -> None:
    """Run one stage of a run. With a nonzero `gpu_share`, first acquire a local GPU."""
    with _open_job(RunJobSpec, sentinel) as job_spec:
        stage, spec = STAGES[stage_name], job_spec.spec
        artifacts = RunArtifacts(spec)
        if stage.is_done(artifacts):
            return
        with acquire_gpu(paths.LOCKS, spec.machine.runs_per_gpu) if gpu_share else nullcontext():
            if stage_name == "train":
                link_run(artifacts.run_directory, job_spec.links)
            import_libraries(*stage.list_libraries(spec))
            stage.run(artifacts, job_spec.curve_specs)


@app.command("record")
def run_record_job(sentinel: Path) -> None:
    with _open_job(RunJobSpec, sentinel) as job_spec:
        record_job.run_record_job(job_spec)


@app.command("write")
def run_report_job(rule: str, outputs: list[Path]) -> None:
    """Write a rule's files under results/."""
    import_libraries("pconv.pipeline.report_jobs")
    build_directory = paths.BUILDS / os.environ["PCONV_BUILD"]
    sentinel = get_report_job_key(rule, outputs).get_sentinel_path(build_directory)
    with _open_job(ReportJobSpec, sentinel) as job_spec:
        report_jobs.write_results(rule, job_spec)


@app.command("collect")
def run_collect_job(output: Path, sources: list[Path]) -> None:
    staleness.write_combined_markdown(sources, output)


@app.command("demo")
def run_demo_job(cores: int) -> None:
    run_demo(cores)
