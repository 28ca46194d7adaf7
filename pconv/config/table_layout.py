"""Completing and checking the layout of a table for its cells."""

from pconv.config.tables import (
    DEFAULT_COMPARISON_AXIS,
    Cell,
    TableConfig,
    TableLayout,
    can_rank_cells,
)
from pconv.config.validation import make_unknown_name_error
from pconv.errors import UserError


def resolve_layout(config: TableConfig, cells: list[Cell], location: str) -> TableLayout:
    """Return the layout of `config`, with defaults for `rows`, `columns` and `compare`."""
    cell_axes = list(dict.fromkeys(axis for cell in cells for axis in cell.labels))
    rows, columns = _arrange_axes(config, cell_axes)
    if not cells or sorted(axis for axis in rows + columns if axis != "metric") != sorted(
        cell_axes
    ):
        raise UserError(
            f"{location}rows: `rows` and `columns` together must name each axis of the cells "
            f"once: {', '.join(sorted(cell_axes)) or 'there are no cells'}"
        )
    if config.compare and config.compare not in (*cell_axes, DEFAULT_COMPARISON_AXIS):
        raise make_unknown_name_error(f"{location}compare", "axis", config.compare, cell_axes)
    if config.memorization and not all(cell.specs[0].heldout for cell in cells):
        raise UserError(
            f"{location}memorization: needs held-out images; add `set: {{part: train}}`, or give "
            "the dataset a `reserve`"
        )
    if "iteration" in cell_axes and any(cell.specs[0].evaluate.every for cell in cells):
        raise UserError(
            f"{location}cells: the name `iteration` is reserved for a column of curve CSV files"
        )
    compare = config.compare
    if "compare" not in config.model_fields_set and _is_sweep(config, cells):
        compare = None
    entries = config.model_dump(include=set(TableLayout.model_fields))
    return TableLayout(**entries | {"rows": rows, "columns": columns, "compare": compare})


def _arrange_axes(
    config: TableConfig, cell_axes: list[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the rows and columns. If one is not set, it gets the axes that the other lacks."""
    remaining = tuple(axis for axis in cell_axes if axis not in config.rows + config.columns)
    if "rows" in config.model_fields_set:
        return config.rows, config.columns if "columns" in config.model_fields_set else remaining
    if "columns" in config.model_fields_set or len(remaining) < 2:
        return remaining, config.columns
    return remaining[:-1], remaining[-1:]


def _is_sweep(config: TableConfig, cells: list[Cell]) -> bool:
    """Return whether the cells have a single layer, and can be ranked."""
    layers = {cell.values.get(DEFAULT_COMPARISON_AXIS) for cell in cells}
    return not config.network and len(layers) == 1 and can_rank_cells(cells)
