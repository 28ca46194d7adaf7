"""The assignment of cells to rows and columns, shared by score tables and sample figures."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from pconv.config.tables import ResolvedTable
from pconv.report.tables.model import ColumnHeading

METRIC_AXIS = "metric"  # the pseudo-axis whose labels are the titles of metrics

Labels = dict[str, str]  # by axis; "" if a cell has no value on the axis


class Pivot(NamedTuple):
    rows: list[Labels]
    columns: list[Labels]
    cell_indices: list[list[int | None]]  # by row and column; None if no cell matches


def _select_labels(cell: Mapping[str, str], axes: Sequence[str]) -> Labels:
    return {axis: cell.get(axis, "") for axis in axes}


def _list_distinct_labels(cells: Sequence[Mapping[str, str]], axes: Sequence[str]) -> list[Labels]:
    selections = (_select_labels(cell, axes) for cell in cells)
    return list({tuple(labels.values()): labels for labels in selections}.values())


def pivot_cells(
    cells: Sequence[Mapping[str, str]], row_axes: Sequence[str], column_axes: Sequence[str]
) -> Pivot:
    """Assign `cells`, which are given by their labels, to rows and columns.

    A cell without a value on a column axis, such as Conv without a ratio, is repeated in every
    column that it matches. It gets a separate column only if it would otherwise not appear.
    """
    label_counts = [sum(bool(cell.get(axis)) for axis in column_axes) for cell in cells]

    def find_cell_index(row: Labels, column: Labels) -> int | None:
        matches = (
            index
            for index, cell in enumerate(cells)
            if all(cell.get(axis, "") == label for axis, label in row.items())
            if all(cell.get(axis, "") in (label, "") for axis, label in column.items())
        )
        return max(matches, key=lambda index: label_counts[index], default=None)

    rows = _list_distinct_labels(cells, row_axes)
    required_columns = []
    assigned_indices: set[int | None] = set()
    for index in sorted(range(len(cells)), key=lambda index: -label_counts[index]):
        if index not in assigned_indices:
            column = _select_labels(cells[index], column_axes)
            required_columns.append(column)
            assigned_indices |= {find_cell_index(row, column) for row in rows}
    columns = [
        column for column in _list_distinct_labels(cells, column_axes) if column in required_columns
    ]
    cell_indices = [[find_cell_index(row, column) for column in columns] for row in rows]
    return Pivot(rows, columns, cell_indices)


def _build_axis_heading(table: ResolvedTable, axis: str, label: str) -> ColumnHeading:
    if axis == METRIC_AXIS:
        return ColumnHeading(label)
    if table.axes[axis].values:
        return ColumnHeading.from_user_label(label)
    return ColumnHeading(label, variable=table.axes[axis].title)


def build_column_heading(table: ResolvedTable, column: Labels) -> ColumnHeading:
    """Return a heading such as "Hinge, λ_R = 0.1"."""
    headings = [_build_axis_heading(table, axis, label) for axis, label in column.items() if label]
    if not headings:
        return ColumnHeading(", ".join(f"No {table.axes[axis].title}" for axis in column))
    return reduce(ColumnHeading.concatenate, headings)
