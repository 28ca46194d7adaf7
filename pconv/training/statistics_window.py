"""Averaging the training step's metrics between two log entries."""

import torch
from torch import Tensor

from pconv.training.optimizer import get_learning_rate
from pconv.training.trainer import GanTrainer


class StatisticsWindow:
    """Collects metrics on their device, because reading a value from a GPU blocks the host."""

    def __init__(self, trainer: GanTrainer, start_seconds: float) -> None:
        self._metric_names, self._config = trainer.metric_names, trainer.train_config
        self._start_seconds = start_seconds
        self._metrics: list[Tensor] = []

    def append(self, metrics: Tensor) -> None:
        self._metrics.append(metrics)

    def pop_statistics(self, iteration: int, seconds: float) -> dict[str, float]:
        """Return the metrics' means and the throughput since the previous call, and the learning
        rates of `iteration`."""
        config, means = self._config, torch.stack(self._metrics).mean(0).tolist()
        statistics = dict(zip(self._metric_names, means, strict=True))
        statistics["learning_rate"] = get_learning_rate(config, iteration - 1)
        if config.d_learning_rate:
            decay_factor = statistics["learning_rate"] / config.learning_rate
            statistics["d_learning_rate"] = decay_factor * config.d_learning_rate
        if iteration > 1:  # the first iteration includes one-time costs
            image_count = len(self._metrics) * config.d_steps * config.batch
            statistics["images_per_second"] = image_count / (seconds - self._start_seconds)
        self._metrics.clear()
        self._start_seconds = seconds
        return statistics
