"""`pconv doctor`: the preflight checks of a build, formatted for a bug report."""

import platform
import shutil
from contextlib import suppress
from importlib import metadata
from pathlib import Path

lazy import torch

import pconv
from pconv.config.claims import load_claims
from pconv.config.run_spec import RunSpec
from pconv.config.study import Study
from pconv.config.tables import ResolvedTable
from pconv.data.subset_status import get_class_count
from pconv.errors import UserError
from pconv.pipeline.job_plan import JobPlan
from pconv.pipeline.plan_messages import list_plan_messages
from pconv.pipeline.planner import plan_table_jobs
from pconv.pipeline.preflight import Preflight
from pconv.pipeline.study_state import StudyState
from pconv.utils.formatting import format_bytes, format_duration
from pconv.utils.gpus import list_visible_gpus
from pconv.utils.provenance import get_commit
from pconv.utils.system import count_usable_cores
lazy from pconv.torch_utils.devices import find_device, get_device_name
lazy from pconv.training import execution, validation

LIBRARIES = ("torch", "torchvision", "timm", "clean-fid", "numpy", "pillow", "snakemake", "dvc")


def _print_line(topic: str, text: str) -> None:
    """Abbreviate the user's home directory, because the report may be posted publicly."""
    home_prefix = f"{Path.home()}/"
    if home_prefix != "//":
        text = text.replace(home_prefix, "~/")
    print(f"{topic + ':':11}{text}", flush=True)


def _get_library_version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "not installed"


def report_system() -> None:
    versions = (f"{library} {_get_library_version(library)}" for library in LIBRARIES)
    _print_line("pconv", f"{pconv.__version__}, commit {get_commit() or 'unknown'}")
    _print_line("System", f"{platform.platform()}, Python {platform.python_version()}")
    _print_line("Libraries", ", ".join(versions))
    _print_line("CPU", f"{count_usable_cores()} cores, {torch.backends.cpu.get_cpu_capability()}")
    _print_line("CUDA", f"torch is built for {torch.version.cuda or 'none'}")
    gpus = list_visible_gpus()
    for gpu in gpus:
        if gpu.capability:
            driver = f"driver for CUDA {gpu.driver_cuda_version:.1f}"
            _print_line("GPU", f"{gpu.name}, compute capability {gpu.capability:.1f}, {driver}")
        else:
            _print_line("GPU", f"{gpu.selector}, no driver")
    if not gpus:
        _print_line("GPU", "none is visible")


def report_validation(spec: RunSpec) -> None:
    """Validate the execution modes again, and print the selected mode and all timings. On a CPU,
    the batch size is reduced to save time."""
    run_config, requested_mode = spec.run, spec.machine.execution
    image_size = run_config.data.size
    device = find_device(spec.machine.device, spec.needs_bf16)
    if device.type == "cpu":
        run_config = run_config.with_max_batch(2 + 2048 // image_size**2)
    modes = execution.list_modes_to_validate(requested_mode, device)
    class_count = get_class_count(run_config) or 0
    result = validation.get_cached_validation(run_config, class_count, device, modes, refresh=True)
    selection = execution.rank_modes(requested_mode, result)
    selected_mode = selection.modes[0]
    settings = f"{image_size} px, batch {run_config.train.batch}, {run_config.train.precision}"
    outcome = execution.format_selection(selected_mode, selection.rejections)
    _print_line("Proof", f"{settings}, on {get_device_name(device)}: {outcome}")
    if not result.peak_bytes:
        return
    timings = (f"{seconds * 1e3:.1f} ms {mode}" for mode, seconds in result.step_seconds.items())
    speed = f"a step takes {', '.join(timings)}"
    if run_config == spec.run:
        run_seconds = result.step_seconds[selected_mode] * run_config.train.iterations
        speed += f"; {format_duration(run_seconds)} per run"
    _print_line("Speed", speed)
    _print_line("Memory", f"{format_bytes(result.peak_bytes)} at the peak of validation")


def _collect_preflight_errors(tables: list[ResolvedTable]) -> list[str]:
    state, plan = StudyState(), JobPlan()
    for table in tables:
        plan = plan.merge(plan_table_jobs(table, state))
    for message in list_plan_messages(plan.runs, state):
        _print_line("Plan", message)
    return Preflight(is_local=True).collect_errors(plan.job_specs, fetch_sources=False)


def _check_scale(scale: str) -> list[str]:
    """Return the scale's preflight errors, and validate one run, preferably one with PConv."""
    study = Study()
    load_claims(study, scale)
    tables = study.resolve_tables(scale)
    errors = _collect_preflight_errors(tables)
    specs = [spec for table in tables for spec in table.specs]
    candidates = [spec for spec in specs if spec.run.layer.kind == "pconv"] or specs
    if candidates:
        with suppress(UserError):  # an unavailable device is already among the errors
            report_validation(candidates[0])
    return errors


def run_diagnostics(scale: str) -> bool:
    """Print the report, and return whether a build of the whole scale can start."""
    report_system()
    try:
        errors = _check_scale(scale)
    except UserError as error:
        errors = [str(error)]
    _print_line("Disk", f"{format_bytes(shutil.disk_usage('.').free)} free")
    for message in errors:
        _print_line("Problem", message)
    outcome = "cannot start" if errors else "can start"
    _print_line("Result", f"a full build of the scale {scale!r} {outcome}")
    return not errors
