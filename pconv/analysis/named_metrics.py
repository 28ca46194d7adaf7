"""Registry metrics combined with a cell's feature extractor, which determines a score's name."""

from dataclasses import dataclass

from pconv.config.metrics import MEMORIZATION_KEYS, METRICS, SCORE_KEYS
from pconv.config.schema import EvaluationConfig
from pconv.config.tables import Cell, ResolvedTable


@dataclass(frozen=True)
class NamedMetric:
    """A metric as one cell measures it. FID and FD-resnet18 have the same key, but differ."""

    key: str  # in `METRICS`
    name: str  # in CSV files
    title: str  # in tables and figures
    digits: int


def get_named_metric(cell: Cell, key: str) -> NamedMetric:
    return build_named_metric(cell.specs[0].evaluate, key)


def build_named_metric(evaluation_config: EvaluationConfig, key: str) -> NamedMetric:
    metric = METRICS[key]
    if key not in SCORE_KEYS:
        return NamedMetric(key, name=key, title=metric.title, digits=metric.digits)
    digits = metric.digits
    if evaluation_config.extractor == "random" and metric.random_extractor_digits is not None:
        digits = metric.random_extractor_digits
    name = evaluation_config.get_metric_name(key)
    return NamedMetric(key, name=name, title=name, digits=digits)


def list_metric_keys(table: ResolvedTable) -> list[str]:
    """Return the keys of the metrics that `table` shows."""
    if table.memorization:
        return [*table.metrics, *MEMORIZATION_KEYS]
    return list(table.metrics)


def get_published_name(key: str) -> str:
    """Return the name of a published value's metric. Its source determines the extractor."""
    return METRICS[key].title if key in SCORE_KEYS else key
