"""Resolving the selectors of claims and published values to the cells of a table."""

from collections.abc import Iterator

from pconv.config.claims import AxisValues, Claim, Published, Selector, expand_selector
from pconv.config.tables import Cell, ResolvedTable

# One operand of a comparison: the axis values of one cell or, with `change_from`, of the end and
# the start of the change. A fixed number is an empty operand.
Operand = list[AxisValues]


def select_axis_values(table: ResolvedTable, selector: Selector) -> list[AxisValues]:
    """Return the axis values of each cell that `selector` matches.

    A combination without a cell at this scale is returned unchanged, to be reported as not run.
    """
    selected: list[AxisValues] = []
    for requested in expand_selector(table, selector):
        matches = [cell.values for cell in table.cells if requested.items() <= cell.values.items()]
        selected += matches or [requested]
    return selected


def find_cell(table: ResolvedTable, axis_values: AxisValues) -> Cell | None:
    """Return the most specific matching cell. Conv has no ratio, so it matches any ratio."""
    matches = (cell for cell in table.cells if cell.values.items() <= axis_values.items())
    return max(matches, key=lambda cell: len(cell.values), default=None)


def find_published_value(
    published_values: list[Published], table: ResolvedTable, cell: Cell, metric_key: str
) -> Published | None:
    """Return the first of `published_values` that matches `cell` and `metric_key`."""
    for published in published_values:
        is_candidate = published.table == table.name and published.metric == metric_key
        if is_candidate and cell.values in select_axis_values(table, published.cells):
            return published
    return None


def iter_comparison_operands(
    table: ResolvedTable, claim: Claim
) -> Iterator[tuple[Operand, Operand]]:
    """Yield the first and the second operand of each comparison of `claim`."""
    start_selector = {axis: [value] for axis, value in claim.change_from.items()}
    (start_values,) = expand_selector(table, start_selector)

    def build_operand(axis_values: AxisValues) -> Operand:
        if claim.change_from:
            return [axis_values, axis_values | start_values]
        return [axis_values]

    for axis_values in select_axis_values(table, claim.cells):
        if isinstance(claim.against, dict):
            for overrides in expand_selector(table, claim.against):
                yield build_operand(axis_values), build_operand(axis_values | overrides)
        else:
            yield [axis_values], []
