"""Validating and timing the execution modes on the user's own device.

This runs in a subprocess, because a compiler can crash or hang, and a failed graph capture can
corrupt the CUDA context. The result is cached for each device, environment and configuration.
"""

import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import torch
from pydantic import BaseModel, ValidationError

import pconv
from pconv.config import paths
from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.torch_utils.devices import get_device_name, prepare_device
from pconv.torch_utils.timing import measure_in_turns
from pconv.training import cuda_graph
from pconv.training.compilation import compile_networks, find_host_compilers
from pconv.training.step_comparison import (
    find_compile_mismatch,
    find_graph_mismatch,
    shorten_schedule,
)
from pconv.training.step_inputs import InputSampler, make_synthetic_sampler
from pconv.training.trainer import GanTrainer, Step
from pconv.utils.files import read_json, write_json
from pconv.utils.hashing import hash_json
from pconv.utils.locks import acquire_lock
from pconv.utils.subprocesses import SubprocessError, run_in_subprocess

TIMEOUT_SECONDS = 1200
TIMING_ROUNDS, TIMING_TURN_SECONDS = 3, 0.3
EXTERNAL_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGKILL)
RESOURCE_ERRORS = ("out of memory", "No space left on device", "Disk quota exceeded")


class ValidationResult(BaseModel):
    step_seconds: dict[str, float] = {}  # for each mode that passed
    failures: dict[str, str] = {}  # the reason, for each mode that did not
    peak_bytes: int | None = None
    is_transient: bool = False  # whether a failure may not recur, so that it must not be cached


def format_error(error: BaseException) -> str:
    """Return one line for the cause of `error`. A failed capture raises again while it ends."""
    while type(error) in (RuntimeError, torch.AcceleratorError) and error.__context__:
        error = error.__context__
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if isinstance(error, UserError):
        return lines[0]
    return ": ".join([type(error).__name__, *lines[:1]])


def build_validated_step(mode: str, trainer: GanTrainer, sampler: InputSampler) -> Step:
    """Return the step of `mode`, which is "compiled" or "graph", or raise if it is incorrect."""
    eager = trainer
    if eager.augmentation.probability is not None:
        eager.augmentation.probability.fill_(0.5)  # at 0, an incorrect augmentation has no effect
    if mode == "compiled":
        trainer = compile_networks(eager, sampler.sample(0))
    # This step exposes weights that were compiled as constants. It also takes Adam past its first
    # update, which depends on the sign of the gradient alone, and so magnifies rounding errors.
    eager.train_step(sampler.sample(0))
    if mode == "compiled":
        with torch.compiler.set_stance("fail_on_recompile"):
            mismatch = find_compile_mismatch(eager, trainer, sampler)
        if mismatch:
            raise UserError(mismatch)
    if not cuda_graph.supports_graphs(sampler.device):
        return trainer.train_step
    step = cuda_graph.GraphedStep(trainer, sampler.sample(0))
    if mismatch := find_graph_mismatch(trainer, sampler, step):
        raise UserError(mismatch)
    return step


def _get_peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved()
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def validate_modes(
    run_config: RunConfig, class_count: int, device_type: str, modes: Sequence[str]
) -> ValidationResult:
    """Validate `modes` in this process, and time them against eager mode. After a failure this
    returns at once and without timings, because the CUDA context may be corrupt."""
    try:
        device = prepare_device(device_type)
    except UserError as error:  # for example, another process has taken the GPU's memory
        failures = dict.fromkeys(modes, format_error(error))
        return ValidationResult(failures=failures, is_transient=True)
    run_config = shorten_schedule(run_config)
    trainer = GanTrainer(run_config, class_count, device)
    sampler = make_synthetic_sampler(
        run_config, class_count, device, trainer.discriminator.sample_masks
    )
    steps: dict[str, Step] = {}
    for mode in modes:
        try:
            steps[mode] = build_validated_step(mode, trainer, sampler)
        except Exception as error:
            is_transient = any(text in str(error) for text in RESOURCE_ERRORS)
            return ValidationResult(failures={mode: format_error(error)}, is_transient=is_transient)
    steps["eager"] = trainer.train_step
    calls = {
        mode: partial(lambda step: step(sampler.sample(1)), step) for mode, step in steps.items()
    }
    step_seconds = measure_in_turns(calls, TIMING_ROUNDS, TIMING_TURN_SECONDS)
    return ValidationResult(step_seconds=step_seconds, peak_bytes=_get_peak_bytes(device))


def _validate_in_subprocess(
    run_config: RunConfig, class_count: int, device: torch.device, modes: Sequence[str]
) -> ValidationResult:
    """After a failure or a crash, validate the remaining modes in a new process."""
    arguments = run_config, class_count, device.type, modes
    try:
        result = run_in_subprocess(validate_modes, *arguments, timeout=TIMEOUT_SECONDS, quiet=True)
    except SubprocessError as error:
        is_external = error.exit_status is None or -error.exit_status in EXTERNAL_SIGNALS
        result = ValidationResult(
            failures=dict.fromkeys(modes[:1] or ["eager"], f"its validation {error}"),
            is_transient=is_external or any(text in str(error) for text in RESOURCE_ERRORS),
        )
    remaining_modes = [mode for mode in modes if mode not in result.failures]
    if not result.failures or not remaining_modes:
        return result
    retry = _validate_in_subprocess(run_config, class_count, device, remaining_modes)
    retry.failures = result.failures | retry.failures
    retry.is_transient |= result.is_transient
    return retry


def get_cached_validation(
    run_config: RunConfig,
    class_count: int,
    device: torch.device,
    modes: Sequence[str],
    *,
    refresh: bool = False,
) -> ValidationResult:
    """Return the validation of `modes`. Runs that differ only in their seed, dataset or length
    share it. With `refresh`, a cached result is replaced."""
    identity = shorten_schedule(run_config).get_identity()
    key = {
        "modes": modes,
        "device": get_device_name(device),
        "versions": [pconv.__version__, torch.__version__, torch.version.cuda],
        "compilers": find_host_compilers(),
        "images": [run_config.data.size, class_count],
        **{section: identity[section] for section in ("layer", "network", "train")},
    }
    path = paths.VALIDATIONS / f"{hash_json(key)}.json"
    with acquire_lock(path.with_suffix(".lock"), "the validation of the training step"):
        if not refresh:
            # A missing or corrupt file is replaced.
            with suppress(OSError, UserError, KeyError, TypeError, ValidationError):
                return ValidationResult.model_validate(read_json(path)["result"])
        result = _validate_in_subprocess(run_config, class_count, device, modes)
        if result.is_transient:
            path.unlink(missing_ok=True)
        else:
            write_json(path, key | {"result": result.model_dump()})
        return result
