"""Training a run from its latest checkpoint to its last iteration."""

import math
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import torch

from pconv.config.run_spec import RunConfig
from pconv.config.schema import Execution
from pconv.data.subset import Subset
from pconv.errors import UserError
from pconv.models.network_audit import audit_networks
from pconv.models.weights import list_checkpoints
from pconv.records.audits import needs_audit
from pconv.records.run_info import RunInfo, TrainingAttempt
from pconv.torch_utils.devices import get_device_name, prepare_device
from pconv.training import checkpoints
from pconv.training.csv_logger import CsvLogger
from pconv.training.data_loader import BatchLoader
from pconv.training.execution import build_preferred_step, select_modes
from pconv.training.fine_tuning import Parent, load_parent_weights
from pconv.training.statistics_window import StatisticsWindow
from pconv.training.step_inputs import InputSampler
from pconv.training.stop_signals import StopSignals
from pconv.training.trainer import GanTrainer, Step
from pconv.utils.locks import lock_directory
from pconv.utils.progress import show_progress


class Monitor:
    """The loop's hooks, which do nothing in this class. None may modify the trainer."""

    has_unscored_snapshots = False

    def start(self, trainer: GanTrainer, completed_iterations: int) -> None:
        """Called once, after the checkpoint is restored."""

    def log_statistics(self, iteration: int, statistics: Mapping[str, float]) -> None:
        """Called at the first and the last iteration, and every `train.log_every` iterations."""

    def save_outputs(self, iteration: int) -> None:
        """Called after every iteration, before its checkpoint."""

    def score_snapshots(self) -> None:
        """Called if `has_unscored_snapshots`. A stop signal aborts it."""


def train_run(
    run_config: RunConfig,
    subset: Subset,
    run_directory: Path,
    device: torch.device,
    monitor: Monitor | None = None,
    execution: Execution = "auto",
    parent: Parent | None = None,
) -> RunInfo:
    """Start or resume the run in `run_directory`. If it has ended, return immediately."""
    monitor = monitor or Monitor()
    class_names = subset.get_conditioning_classes(run_config.network.conditional)
    class_count = len(class_names)
    run_info = RunInfo.create(run_config, subset.digest, class_names)
    run_info.ancestor_digests = parent.data_digests if parent else ()
    with lock_directory(run_directory):
        if existing_info := RunInfo.load_if_exists(run_directory):
            existing_info.check_same_run(run_info, run_directory)
            _check_not_outdated(existing_info, run_config, run_directory)
            if existing_info.status != "running":
                return existing_info
            run_info.starts = existing_info.starts
        elif not list_checkpoints(run_directory):
            _check_no_overwrite(run_directory)

        subset.verify_digest()
        selection = select_modes(execution, run_config, class_count, device)
        trainer = GanTrainer(run_config, class_count, prepare_device(device.type))
        run_info.perturbed_layers = trainer.discriminator.perturbed_layers
        has_diverged = False
        if saved_info := checkpoints.restore_checkpoint(run_directory, trainer, run_info):
            run_info.iteration, run_info.seconds = saved_info.iteration, saved_info.seconds
            print(f"Resuming after iteration {run_info.iteration:,}.", file=sys.stderr)
        elif parent:
            has_diverged = not load_parent_weights(trainer, parent)
        monitor.start(trainer, run_info.iteration)
        loader = BatchLoader(
            subset.load_images(), subset.load_labels(), run_config.input_seed, device
        )
        sampler = InputSampler(run_config, class_count, loader, trainer.discriminator.sample_masks)
        mode, step = build_preferred_step(selection, trainer, sampler.sample(run_info.iteration))
        attempt = TrainingAttempt.create(
            run_info.iteration, get_device_name(device), torch.get_num_threads(), mode
        )
        run_info.starts.append(attempt)
        run_info.save(run_directory)

        if not has_diverged and _run_iterations(
            trainer, step, sampler, run_info, run_directory, monitor
        ):
            run_info.status = "finished"
            run_info.weights_sha256 = checkpoints.save_weights(run_directory, trainer)
        else:
            run_info.status = "diverged"
        run_info.save(run_directory)
        for path in list_checkpoints(run_directory):
            path.unlink()
        return run_info


def _check_not_outdated(run_info: RunInfo, run_config: RunConfig, run_directory: Path) -> None:
    """Raise if the stored run is outdated. A build audits it earlier, and does not resume it."""
    if needs_audit(run_info) and (reason := audit_networks(run_config, len(run_info.classes))):
        raise UserError(
            f"The run in {run_directory} is outdated: {reason}. Choose another directory."
        )


def _check_no_overwrite(directory: Path) -> None:
    """Raise if a new run would overwrite a file in `directory`."""
    for name in ("log.csv", "generator.safetensors", "discriminator.safetensors"):
        if (directory / name).exists():
            raise UserError(f"{directory} contains a {name} but no run. Choose another directory.")


def _run_iterations(
    trainer: GanTrainer,
    step: Step,
    sampler: InputSampler,
    run_info: RunInfo,
    run_directory: Path,
    monitor: Monitor,
) -> bool:
    """Run the remaining iterations. Return False as soon as a loss or the state is not finite."""
    config = trainer.run_config.train
    first_iteration = run_info.iteration + 1
    logger = CsvLogger(run_directory, run_info.iteration)
    # log.csv also has a row at each checkpoint and resume, which would be a spike in a chart.
    log_window, monitor_window = (StatisticsWindow(trainer, run_info.seconds) for _ in range(2))
    checkpoint_time = time.monotonic()
    start_time = checkpoint_time - run_info.seconds
    with (
        StopSignals() as signals,
        show_progress("Training", config.iterations, run_info.iteration) as advance_progress,
    ):
        for iteration in range(first_iteration, config.iterations + 1):
            if monitor.has_unscored_snapshots:
                scoring_start_time = time.monotonic()
                signals.call_until_signal(monitor.score_snapshots)
                start_time += time.monotonic() - scoring_start_time  # not training time
            metrics = step(sampler.sample(iteration - 1))
            log_window.append(metrics)
            monitor_window.append(metrics)
            monitor.save_outputs(iteration)
            advance_progress(1)

            is_last = iteration == config.iterations
            should_stop = bool(signals.pending) and not is_last
            should_save = not is_last and (
                should_stop
                or iteration % config.checkpoint_every == 0
                or time.monotonic() - checkpoint_time > config.checkpoint_minutes * 60
            )
            # Reading a loss from a GPU blocks the host, so there it is read only for the log.
            has_diverged = metrics.is_cpu and not math.isfinite(sum(metrics.tolist()[:2]))
            is_log_iteration = is_last or iteration == 1 or iteration % config.log_every == 0
            is_first = iteration == first_iteration
            if not (is_log_iteration or is_first or should_save or has_diverged):
                continue

            metrics.cpu()  # waits for a GPU's queued steps, which count as elapsed time
            run_info.iteration, run_info.seconds = iteration, time.monotonic() - start_time
            statistics = log_window.pop_statistics(iteration, run_info.seconds)
            logger.write_row(iteration, run_info.seconds, statistics)
            if is_log_iteration:
                means = monitor_window.pop_statistics(iteration, run_info.seconds)
                monitor.log_statistics(iteration, means)
            if not math.isfinite(statistics["d_loss"] + statistics["g_loss"]):
                return False
            if (should_save or is_last) and not _is_state_finite(trainer):
                return False
            if should_save:
                checkpoints.save_checkpoint(run_directory, trainer, run_info)
                run_info.save(run_directory)
                checkpoint_time = time.monotonic()
            if should_stop:
                message = f"Saved iteration {iteration:,}. Run the same command to resume."
                print(message, file=sys.stderr)
                raise SystemExit(128 + signals.pending[0])
    return True


def _is_state_finite(trainer: GanTrainer) -> bool:
    flags = [tensor.isfinite().all() for tensor in trainer.state_dict().values()]
    return bool(torch.stack(flags).all())
