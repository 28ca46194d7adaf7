"""Expanding a table's `cells` into the settings of each cell."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from pconv.config.axes import AxisCatalog
from pconv.config.overrides import Overrides, merge_overrides
from pconv.config.scales import Seeds
from pconv.config.tables import MAX_RUNS_PER_TABLE, TableConfig
from pconv.errors import UserError


@dataclass(frozen=True)
class CellDefinition:
    values: dict[str, str]  # the label on each axis
    axis_overrides: dict[str, Overrides]  # by axis
    table_overrides: Overrides
    seeds: Seeds

    @property
    def run_overrides(self) -> list[Overrides]:
        return [self.table_overrides, *self.axis_overrides.values()]


def expand_cells(
    config: TableConfig, axes: AxisCatalog, scale_seeds: Seeds, location: str
) -> list[CellDefinition]:
    table_overrides = Overrides.parse(config.set, f"{location}set.")
    groups = [(group.axes, group.seeds or config.seeds or scale_seeds) for group in config.cells]
    run_count = sum(len(seeds) * math.prod(map(len, group.values())) for group, seeds in groups)
    if run_count > MAX_RUNS_PER_TABLE:
        raise UserError(
            f"{location}cells: {run_count:,} runs exceed the maximum of {MAX_RUNS_PER_TABLE:,}"
        )
    cells = []
    for group, seeds in groups:
        for combination in product(*group.values()):
            axis_values = dict(zip(group, combination, strict=True))
            values, axis_overrides = _resolve_values(axis_values, axes, f"{location}cells")
            cells.append(CellDefinition(values, axis_overrides, table_overrides, seeds))
    return cells


def _resolve_values(
    axis_values: dict[str, Any], axes: AxisCatalog, location: str
) -> tuple[dict[str, str], dict[str, Overrides]]:
    """Return a cell's labels and settings, by axis. Raise if a label is a setting's value, and a
    later axis replaces that value."""
    labels, axis_overrides = {}, {}
    for axis, value in axis_values.items():
        labels[axis], axis_overrides[axis] = axes.resolve_value(axis, value, location)
    settings = merge_overrides(list(axis_overrides.values()))
    for axis, overrides in axis_overrides.items():
        is_named = (axis, labels[axis]) in axes.value_overrides
        for key, value in overrides.values.items():
            if not is_named and settings[key] != value:
                raise UserError(
                    f"{location}: in ({', '.join(labels.values())}), another axis replaces the "
                    f"value that {axis!r} gives `{key}`"
                )
    return labels, axis_overrides
