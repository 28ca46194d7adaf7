"""What a run reports while it trains: statistics, sample grids and, with `evaluate.every`, scores.

Sampling and scoring use copies of the networks, so they cannot change the training.
"""

import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import torch

from pconv.config.run_spec import RunSpec
from pconv.evaluation.sampling import NonFiniteSamplesError, render_sample_grid
from pconv.models.factory import build_generator
from pconv.models.singular_vectors import estimate_singular_vectors
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.curve_points import CurveBuilder, discard_later_outputs
from pconv.pipeline.event_files import EventWriter, convert_log
from pconv.training.checkpoints import save_snapshot
from pconv.training.trainer import GanTrainer
from pconv.training.training_loop import Monitor

GRIDS_PER_RUN = 10  # as many as TensorBoard shows by default
MIN_GRID_INTERVAL, MAX_GRID_INTERVAL = 200, 2_000  # the minimum bounds the cost in a short run


@contextmanager
def _preserve_host_rng() -> Iterator[None]:
    """Restore the global generators of Python and NumPy, which user code may sample from. Those of
    torch are seeded in every iteration."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _isolate_from_training(failure_message: str) -> Iterator[None]:
    """Log an error in the block instead of raising it, and release the block's GPU memory."""
    try:
        with _preserve_host_rng():
            yield
    except Exception as error:
        print(f"{failure_message}: {type(error).__name__}: {error}", file=sys.stderr)
    torch.cuda.empty_cache()


class RunMonitor(Monitor):
    """`compute_reference` ensures that the reference statistics of its argument exist."""

    def __init__(
        self,
        artifacts: RunArtifacts,
        curve_specs: Sequence[RunSpec],
        compute_reference: Callable[[RunArtifacts], None],
    ) -> None:
        self._artifacts, self._compute_reference = artifacts, compute_reference
        self._run_directory = artifacts.run_directory
        self._curve_specs = [
            spec.model_copy(update={"machine": artifacts.spec.machine})
            for spec in curve_specs
            if spec.evaluate.every
        ]
        self._snapshot_intervals = [spec.evaluate.every or 0 for spec in self._curve_specs]
        self._last_iteration = artifacts.spec.run.train.iterations
        grid_interval = self._last_iteration // GRIDS_PER_RUN
        self._grid_interval = min(max(grid_interval, MIN_GRID_INTERVAL), MAX_GRID_INTERVAL)

    def start(self, trainer: GanTrainer, completed_iterations: int) -> None:
        self._trainer = trainer
        device, dtype = next(trainer.generator.parameters()).device, trainer.generator.dtype
        with _preserve_host_rng():
            generator = build_generator(trainer.run_config, trainer.class_count, device, dtype)
        self._generator = generator

        discard_later_outputs(self._artifacts, completed_iterations)
        convert_log(self._artifacts)
        self._event_writer = EventWriter(self._run_directory)
        self._event_writer.write_restart(completed_iterations + 1)
        self._curve_builders = [
            CurveBuilder(RunArtifacts(spec, self._run_directory), self._event_writer)
            for spec in self._curve_specs
        ]
        self.has_unscored_snapshots = bool(self._curve_specs and self._artifacts.list_snapshots())

    def log_statistics(self, iteration: int, statistics: Mapping[str, float]) -> None:
        self._event_writer.write_statistics(iteration, statistics)

    def _update_generator(self) -> None:
        """Load the weights that would be scored. Those of `g_average.get_weights` are equal, but it
        runs forward passes of the generator that is being trained."""
        weights = self._trainer.generator.state_dict()
        self._generator.load_state_dict(weights)
        if averages := self._trainer.g_average.state_dict():
            with _preserve_host_rng():
                weights = estimate_singular_vectors(self._generator, weights | averages)
            self._generator.load_state_dict(weights)
        self._generator.eval()

    def save_outputs(self, iteration: int) -> None:
        is_last = iteration == self._last_iteration
        is_curve_iteration = any(iteration % interval == 0 for interval in self._snapshot_intervals)
        if is_curve_iteration and not is_last:
            self._update_generator()
            discriminator = self._trainer.discriminator
            save_snapshot(self._run_directory, iteration, self._generator, discriminator)
            self.has_unscored_snapshots = True
        if is_last or iteration % self._grid_interval == 0:
            message = f"There is no sample grid for iteration {iteration:,}"
            with _isolate_from_training(message), suppress(NonFiniteSamplesError):
                self._update_generator()
                png = render_sample_grid(self._generator, self._artifacts.spec.run.seed)
                self._event_writer.write_grid(iteration, png)

    def score_snapshots(self) -> None:
        """After an error the snapshots remain, for the next call or for the `curve` stage."""
        self.has_unscored_snapshots = False
        with _isolate_from_training("Training continues, although scoring a snapshot failed"):
            for snapshot_path in self._artifacts.list_snapshots():
                for builder in self._curve_builders:
                    self._compute_reference(builder.artifacts)
                    builder.add_point(snapshot_path)
                snapshot_path.unlink()
