"""Building a table of scores: means and standard deviations, with the best in bold."""

from dataclasses import dataclass
from itertools import groupby

from pconv.analysis.effects import find_best_cell
from pconv.analysis.frames import MetricSummary, get_axis_labels, summarize_metrics
from pconv.analysis.named_metrics import get_published_name, list_metric_keys
from pconv.analysis.results import TableResults
from pconv.analysis.selectors import find_published_value
from pconv.config.claims import Published
from pconv.config.metrics import METRICS, SCORE_KEYS
from pconv.config.tables import ResolvedTable
from pconv.report.tables.model import ColumnHeading, FormattedTable, Row, Score, TableCell
from pconv.report.tables.pivot import METRIC_AXIS, Labels, Pivot, build_column_heading, pivot_cells
from pconv.report.text.captions import format_score_caption, format_score_note
from pconv.report.text.deviations import describe_deviations
from pconv.report.text.formatting import MISSING_VALUE
from pconv.report.text.protocol import format_deviations


@dataclass(frozen=True)
class _Entry:
    """One metric of one cell."""

    labels: Labels  # includes `METRIC_AXIS`
    summary: MetricSummary
    published: Published | None

    @property
    def is_rankable(self) -> bool:
        """False if a seed diverged, because the mean of the other seeds has survivorship bias."""
        return self.summary.value_count > 0 and self.summary.cell_result.diverged_count == 0


def _list_shown_keys(table: ResolvedTable, published_values: list[Published]) -> list[str]:
    """Return the keys of the metrics to print. The memorization metrics are too many to combine
    with a column axis, so only the AUC and those with a published value are printed then, unless
    the table lists `metric` as an axis."""
    keys = list_metric_keys(table)
    if not table.columns or METRIC_AXIS in table.rows + table.columns:
        return keys
    published_keys = [value.metric for value in published_values if value.table == table.name]
    return [key for key in keys if key in (*SCORE_KEYS, "auc", *published_keys)]


def _list_entries(
    results: TableResults, metric_keys: list[str], published_values: list[Published]
) -> list[_Entry]:
    table = results.table
    entries = []
    for summary in summarize_metrics(results):
        if summary.metric.key not in metric_keys:
            continue
        cell = summary.cell_result.cell
        labels = get_axis_labels(table, cell) | {METRIC_AXIS: summary.metric.title}
        published = find_published_value(published_values, table, cell, summary.metric.key)
        entries.append(_Entry(labels, summary, published))
    return entries


def _select_axes(table: ResolvedTable, metric_count: int) -> tuple[list[str], list[str]]:
    """Return the row axes and the column axes.

    Metrics become columns unless the table lists `metric` itself. With memorization metrics and
    another column axis, they become rows.
    """
    row_axes, column_axes = list(table.rows), list(table.columns)
    if METRIC_AXIS in row_axes + column_axes or (column_axes and metric_count == 1):
        return row_axes, column_axes
    if table.memorization and column_axes:
        return [METRIC_AXIS, *row_axes], column_axes
    return row_axes, [*column_axes, METRIC_AXIS]


def _is_best(entry: _Entry, candidates: list[_Entry]) -> bool:
    """Return whether no candidate is nearer to the ideal, at the printed precision."""
    ideal = METRICS[entry.summary.metric.key].ideal
    if ideal is None or not entry.is_rankable or len(candidates) < 2:
        return False
    distances = [
        round(abs(candidate.summary.mean - ideal), entry.summary.metric.digits)
        for candidate in (entry, *candidates)
        if candidate.is_rankable
    ]
    return distances[0] == min(distances)


def _build_score_cell(summary: MetricSummary, *, bold: bool) -> TableCell:
    cell_result, metric, mean, std, value_count = summary
    finished_count = value_count + cell_result.diverged_count
    if finished_count == 0:
        return TableCell(MISSING_VALUE)
    annotations = []
    value: str | Score
    if value_count == 0:
        value = "diverged"
        annotations.append(f"0 of {finished_count} seeds")
    else:
        value = Score(mean, std if value_count > 1 else None, metric.digits)
        if value_count < finished_count:
            annotations.append(f"{value_count} of {finished_count} seeds; others diverged")
    if finished_count < cell_result.seed_count:
        annotations.append(f"interim: {finished_count} of {cell_result.seed_count} seeds")
    return TableCell(value, bold, tuple(annotations))


def _build_score_cells(results: TableResults, entries: list[_Entry], pivot: Pivot) -> list[Row]:
    """Return the score columns. Entries are ranked along the axis `table.compare` or, in a sweep,
    over the whole table."""
    table = results.table
    metric_keys = {entry.summary.metric.key for entry in entries}
    best_cells = {key: find_best_cell(results, key) for key in metric_keys}

    def get_group_key(row: Labels, column: Labels) -> tuple[str, ...]:
        return tuple(label for axis, label in (row | column).items() if axis != table.compare)

    groups: dict[tuple[str, ...], list[_Entry]] = {}
    for row, indices in zip(pivot.rows, pivot.cell_indices, strict=True):
        for column, index in zip(pivot.columns, indices, strict=True):
            if index is not None:
                groups.setdefault(get_group_key(row, column), []).append(entries[index])

    def build_cell(row: Labels, column: Labels, index: int | None) -> TableCell:
        if index is None:
            return TableCell(MISSING_VALUE)
        summary = entries[index].summary
        if table.compare:
            is_best = _is_best(entries[index], groups[get_group_key(row, column)])
        else:
            is_best = summary.cell_result is best_cells[summary.metric.key]
        return _build_score_cell(summary, bold=is_best)

    return [
        [
            build_cell(row, column, index)
            for column, index in zip(pivot.columns, indices, strict=True)
        ]
        for row, indices in zip(pivot.rows, pivot.cell_indices, strict=True)
    ]


def _build_published_row(labels: list[str], values: list[Published | None]) -> Row:
    """Return a row such as "PConv, published FID". It names a score that all `values` share."""
    title = "published"
    first_key, *other_keys = {value.metric for value in values if value}
    if first_key in SCORE_KEYS and not other_keys:
        title += f" {get_published_name(first_key)}"
    row = [TableCell(label) for label in (*labels[:-1], f"{labels[-1]}, {title}")]
    return row + [TableCell(Score(value.mean, value.std) if value else "") for value in values]


def build_score_table(results: TableResults, published_values: list[Published]) -> FormattedTable:
    """Build the table, with a row of published values below each row that has any.

    Every cell of `results` must have a finished run.
    """
    table = results.table
    metric_keys = _list_shown_keys(table, published_values)
    entries = _list_entries(results, metric_keys, published_values)
    shown_published = [entry.published for entry in entries if entry.published]
    metrics = list(dict.fromkeys(entry.summary.metric for entry in entries))
    row_axes, column_axes = _select_axes(table, len(metrics))
    if row_axes[:1] == [METRIC_AXIS]:  # `entries` is ordered by cell
        entries.sort(key=lambda entry: metrics.index(entry.summary.metric))
    pivot = pivot_cells([entry.labels for entry in entries], row_axes, column_axes)

    label_titles = [
        "Metric" if axis == METRIC_AXIS else table.axes[axis].title for axis in row_axes
    ]
    row_labels = [list(row.values()) for row in pivot.rows]
    if shown_published and not row_axes:  # the row of published values needs a label column
        label_titles, row_labels = [""], [[table.title]]

    rows = []
    score_cells = _build_score_cells(results, entries, pivot)
    for labels, cells, indices in zip(row_labels, score_cells, pivot.cell_indices, strict=True):
        rows.append([TableCell(label) for label in labels] + cells)
        values = [None if index is None else entries[index].published for index in indices]
        if any(values):
            rows.append(_build_published_row(labels, values))

    outer_axis_count = len(row_axes[:-1])
    header = [ColumnHeading(title) for title in label_titles]
    header += [build_column_heading(table, column) for column in pivot.columns]
    has_bold_cells = any(cell.bold for row in rows for cell in row)
    return FormattedTable(
        name=f"{table.scale}-{table.name}",
        caption=format_score_caption(results, has_bold_cells=has_bold_cells),
        header=header,
        blocks=[list(block) for _, block in groupby(rows, lambda row: row[:outer_axis_count])],
        label_column_count=len(label_titles),
        note=format_score_note(results, metric_keys, shown_published),
        deviations=format_deviations(table, describe_deviations(results)),
    )
