"""Fitting a table to the page width.

Long cells are wrapped. If the table is still too wide, its columns are split into groups. Widths
are estimates, in units of one digit of LaTeX's default font.
"""

import math
import textwrap
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from pconv.report.tables.model import FormattedTable, Row, Score, TableCell

# By font size, the width of a one-column article of 10, 11 or 12 pt.
PAGE_WIDTHS = {"footnotesize": 77, "scriptsize": 84}
COLUMN_GAP = 1.5
BOLD_WIDTH_FACTOR = 1.15
INDENT_WIDTH = 2
# Maximum line lengths, in characters.
LABEL_LINE_LENGTHS = (60, 48, 40, 32, 26, 22, 18, 14, 10)  # in the order in which they are tried
VALUE_LINE_LENGTH = 20
WORD_LENGTH = 23  # a word is broken only if it exceeds both this and the line length
HEADER_LINE_LENGTH = 14
SPANNING_LINE_LENGTH = 62  # of a row that spans all columns


class Line(NamedTuple):
    text: str
    std: str = ""  # if `text` is a mean, its standard deviation, which is never bold


class WrappedCell(NamedTuple):
    lines: list[Line]
    bold: bool = False
    is_indented: bool = False


WrappedRow = list[WrappedCell]


@dataclass(frozen=True)
class ColumnGroup:
    """One `tabular`: all label columns, and as many value columns as fit the page."""

    spanner: str  # a heading over all value columns, such as "λ_R" above 0.1 and 0.2
    header: WrappedRow
    blocks: list[list[WrappedRow]]
    label_column_count: int

    def estimate_width(self) -> float:
        rows = [row for block in self.blocks for row in block if len(row) == len(self.header)]
        columns = zip(self.header, *rows, strict=True)
        widths = [max(map(_estimate_cell_width, column)) for column in columns]
        label_width = sum(widths[: self.label_column_count])
        value_width = sum(widths[self.label_column_count :])
        value_width = max(value_width, _estimate_text_width(self.spanner))
        return label_width + value_width + COLUMN_GAP * (len(widths) - 1)


def _estimate_character_width(character: str) -> float:
    if ord(character) > 0x2BFF:  # it is printed as its code point, such as <U+732B>
        return 9
    if character in " .,:;'!()[]fijlrt":
        return 0.65
    if character.isupper() or character in "mw%&@#+−±×=<>":
        return 1.6
    return 1


def _estimate_text_width(text: str) -> float:
    return sum(map(_estimate_character_width, text))


def _estimate_cell_width(cell: WrappedCell) -> float:
    widths = []
    for index, line in enumerate(cell.lines):
        width = _estimate_text_width(line.text)
        if cell.bold:
            width *= BOLD_WIDTH_FACTOR
        if line.std:
            width += _estimate_text_width(f"±{line.std}")
        if index > 0:  # continuation lines may be indented
            width += 1
        widths.append(width)
    return max(widths) + (INDENT_WIDTH if cell.is_indented else 0)


def _wrap_text(text: str, line_length: int, *, break_on_hyphens: bool = False) -> list[Line]:
    """Wrap `text` between words. A word that is too long continues on the next line."""
    lines = textwrap.wrap(
        " ".join(text.split()),
        line_length,
        break_long_words=False,
        break_on_hyphens=break_on_hyphens,
    )
    max_length = max(line_length, WORD_LENGTH)
    pieces = [piece for line in lines for piece in textwrap.wrap(line, max_length)]
    return [Line(piece) for piece in pieces or [""]]


def _wrap_label_cell(cell: TableCell, line_length: int) -> WrappedCell:
    return WrappedCell(_wrap_text(cell.text, line_length), cell.bold, cell.is_indented)


def _wrap_value_cell(cell: TableCell) -> WrappedCell:
    """Wrap the value. Annotations, such as "(2 of 3 seeds)", start on a new line."""
    lines = _wrap_text(cell.format_value(), VALUE_LINE_LENGTH)
    if isinstance(cell.value, Score) and len(lines) == 1 and cell.footnote_number is None:
        lines = [Line(cell.value.format_mean(), cell.value.format_std())]
    if cell.annotations:
        lines += _wrap_text(cell.format_annotations(), VALUE_LINE_LENGTH)
    return WrappedCell(lines, cell.bold)


def _blank_repeated_labels(block: list[Row], label_column_count: int) -> list[Row]:
    """Keep the outer labels, such as GAN before Conv and PConv, only in a block's first row."""
    outer_count = max(label_column_count - 1, 0)
    if any(row[:outer_count] != block[0][:outer_count] for row in block):
        return block
    blank_cells = [TableCell("")] * outer_count
    return block[:1] + [blank_cells + row[outer_count:] for row in block[1:]]


def _build_column_group(
    table: FormattedTable, value_columns: range, label_line_length: int
) -> ColumnGroup:
    label_count = table.label_column_count
    blocks = []
    for block in table.blocks:
        rows = []
        for row in _blank_repeated_labels(block, label_count):
            if len(row) < len(table.header):
                rows.append([_wrap_label_cell(row[0], SPANNING_LINE_LENGTH)])
            elif any(row[index].text for index in value_columns):  # a published row may be empty
                labels = [_wrap_label_cell(cell, label_line_length) for cell in row[:label_count]]
                rows.append(labels + [_wrap_value_cell(row[index]) for index in value_columns])
        blocks.append(rows)

    value_headings = [table.header[index] for index in value_columns]
    variables = {heading.variable for heading in value_headings}
    spanner = variables.pop() if len(variables) == 1 else ""
    texts = [heading.text for heading in table.header[:label_count]]
    texts += [heading.value if spanner else heading.text for heading in value_headings]
    line_length = min(label_line_length, HEADER_LINE_LENGTH)
    header = [WrappedCell(_wrap_text(text, line_length, break_on_hyphens=True)) for text in texts]
    return ColumnGroup(spanner, header, blocks, label_count)


def select_font_size(groups: list[ColumnGroup]) -> str | None:
    """Return the largest font size at which all `groups` fit the page, or None."""
    width = max(group.estimate_width() for group in groups)
    return next((size for size, page_width in PAGE_WIDTHS.items() if width <= page_width), None)


def split_to_page_width(table: FormattedTable) -> list[ColumnGroup]:
    """Return the fewest column groups that fit the page, with the longest possible lines.

    If no layout fits, return the narrowest one.
    """
    columns = range(table.label_column_count, len(table.header))
    group_sizes = {math.ceil(len(columns) / count) for count in range(1, len(columns) + 1)}
    for group_size, line_length in product(sorted(group_sizes, reverse=True), LABEL_LINE_LENGTHS):
        groups = [
            _build_column_group(table, columns[start : start + group_size], line_length)
            for start in range(0, len(columns), group_size)
        ]
        if select_font_size(groups):
            break
    return groups
