"""The LaTeX renderer: floats with a caption and a note, or a bare `tabular`.

Both require booktabs and no other package.
"""

import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from string import Template
from typing import NamedTuple

from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from pconv.report.tables.latex_layout import (
    ColumnGroup,
    Line,
    WrappedCell,
    WrappedRow,
    select_font_size,
    split_to_page_width,
)
from pconv.report.tables.model import SUBSCRIPT_PATTERN, FormattedTable, TableCell
from pconv.report.text.formatting import join_nonempty

# Heights are in table lines.
PAGE_HEIGHT = 37  # of a float without its caption; a longer table continues in another float
RULE_HEIGHT = 0.5
NOTE_LINE_LENGTH = 105  # characters of a note that are about as high as one table line

_ESCAPES = {
    SUBSCRIPT_PATTERN: r"$_{\1}$",
    r"\|": r"\\textbar{}",
    r'"': r"\\texttt{\\char34}",
    r"([\[\]*`])": r"{\1}",  # after \\ or in \caption they would be parsed as options
    r"-(?=-)": r"-{}",
    r"−": r"$-$",
}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[
        UnicodeToLatexConversionRule(
            RULE_REGEX, [(re.compile(pattern), text) for pattern, text in _ESCAPES.items()]
        ),
        "defaults",
    ],
    replacement_latex_protection="braces-all",
    unknown_char_policy="unihex",
    unknown_char_warning=False,
)

_PACKAGE_COMMENT = "% Needs \\usepackage{booktabs}.\n"
_PREAMBLE = r"""% LaTeX measures the table, and sets it as a table* if it is wider than a column.
\ifdefined\pconvbox\else\newsavebox{\pconvbox}\fi
"""
_FLOAT_TEMPLATE = Template(r"""\begingroup
\sbox{\pconvbox}{$size\setlength{\tabcolsep}{3pt}%
$tabular}%
\def\pconvfloat{\centering
  $caption
  \smallskip\usebox{\pconvbox}\par\smallskip
  \parbox{\linewidth}{\scriptsize\raggedright $note}}%
\ifdim$width>\columnwidth
  \begin{table*}[tp]\pconvfloat\end{table*}%
\else
  \begin{table}[htbp]\pconvfloat\end{table}%
\fi
\endgroup
""")


def _escape_latex(text: str) -> str:
    return _ENCODER.unicode_to_latex(" ".join(text.split()))


def _render_line(line: Line, *, bold: bool) -> str:
    """Render one line of a cell. A standard deviation uses a smaller font, to save width."""
    latex = _escape_latex(line.text)
    if bold:
        latex = rf"\textbf{{{latex}}}"
    if line.std:
        latex += rf"{{\scriptsize$\pm${_escape_latex(line.std)}}}"
    return latex


def _render_cell(cell: WrappedCell, alignment: str, *, is_header: bool) -> str:
    """A multiline cell is aligned with its row at its last line in the header, else its first."""
    lines = [_render_line(line, bold=cell.bold) for line in cell.lines]
    if cell.is_indented:
        lines = [rf"\quad {line}" for line in lines]
    if len(lines) == 1:
        return lines[0]
    separator = r"\\"
    if alignment == "l" and not is_header:  # indent the continuation lines of a row label
        separator += r"\enspace "
    anchor = "b" if is_header else "t"
    body = separator.join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{body}\end{{tabular}}"


def _render_row(row: WrappedRow, alignments: str, *, is_header: bool = False) -> str:
    cells = [
        _render_cell(cell, alignment, is_header=is_header)
        for cell, alignment in zip(row, alignments, strict=False)
    ]
    if len(row) < len(alignments):
        cells = [rf"\multicolumn{{{len(alignments)}}}{{@{{}}l@{{}}}}{{{cells[0]}}}"]
    return " & ".join(cells) + r" \\"


def _render_column_group(group: ColumnGroup) -> str:
    label_count = group.label_column_count
    value_count = len(group.header) - label_count
    alignments = "l" * label_count + "r" * value_count
    lines = [r"\toprule"]
    if group.spanner:
        spanner = rf"\multicolumn{{{value_count}}}{{c@{{}}}}{{{_escape_latex(group.spanner)}}}"
        lines.append("& " * label_count + spanner + r" \\")
        lines.append(rf"\cmidrule(l){{{label_count + 1}-{len(group.header)}}}")
    lines.append(_render_row(group.header, alignments, is_header=True))
    for block in group.blocks:
        lines.append(r"\midrule")
        lines += [_render_row(row, alignments) for row in block]
    lines.append(r"\bottomrule")
    body = "".join(f"  {line}\n" for line in lines)
    return f"\\begin{{tabular}}{{@{{}}{alignments}@{{}}}}\n{body}\\end{{tabular}}"


def _stack_tabulars(tabulars: list[str]) -> str:
    """Stack `tabulars` vertically in one box."""
    if len(tabulars) < 2:
        return "".join(tabulars)
    body = "\\\\\\addlinespace\n".join(tabulars)
    return "\\begin{tabular}{@{}l@{}}\n" + body + "\n\\end{tabular}"


def render_tabular(table: FormattedTable) -> str:
    """Render `table` for a user-defined float. The first row is a warning's first sentence."""
    if table.warning_sentences:
        warning_block = [[TableCell(table.warning_sentences[0], bold=True)]]
        table = replace(table, blocks=[warning_block, *table.blocks])
    tabulars = [_render_column_group(group) for group in split_to_page_width(table)]
    return f"{_PACKAGE_COMMENT}{_stack_tabulars(tabulars)}%\n"


def _get_row_height(row: WrappedRow) -> float:
    return max(len(cell.lines) for cell in row)


def _get_block_height(rows: list[WrappedRow]) -> float:
    return sum(map(_get_row_height, rows)) + RULE_HEIGHT


def _split_by_height[Item](
    items: list[Item], get_height: Callable[[Item], float], max_height: float
) -> list[list[Item]]:
    """Split `items` greedily into consecutive chunks of at most `max_height`."""
    chunks: list[list[Item]] = [[]]
    for item in items:
        if chunks[-1] and sum(map(get_height, [*chunks[-1], item])) > max_height:
            chunks.append([])
        chunks[-1].append(item)
    return chunks


class _PageElement(NamedTuple):
    """A `tabular` or a note. It is never split across pages."""

    height: float
    tabular: str = ""
    note: str = ""


def _split_to_page_height(group: ColumnGroup) -> list[_PageElement]:
    """Return tabulars that each fit a page. A block is split only if it exceeds a page."""
    header_height = _get_block_height([group.header]) + 1
    if group.spanner:
        header_height += 1
    body_height = PAGE_HEIGHT - header_height
    blocks = []
    for block in group.blocks:
        blocks += _split_by_height(block, _get_row_height, body_height - 1)
    return [
        _PageElement(
            height=header_height + sum(map(_get_block_height, page_blocks)),
            tabular=_render_column_group(replace(group, blocks=page_blocks)),
        )
        for page_blocks in _split_by_height(blocks, _get_block_height, body_height)
    ]


def _paginate(groups: list[ColumnGroup], notes: list[str]) -> list[list[_PageElement]]:
    elements = [element for group in groups for element in _split_to_page_height(group)]
    for note in notes:
        for text in textwrap.wrap(note, PAGE_HEIGHT * NOTE_LINE_LENGTH, break_on_hyphens=False):
            elements.append(_PageElement(len(text) / NOTE_LINE_LENGTH, note=_escape_latex(text)))
    return _split_by_height(elements, lambda element: element.height, PAGE_HEIGHT)


def render_latex(table: FormattedTable) -> str:
    """Render one float per page. The caption has a warning's first sentence, the note all of it."""
    caption = _escape_latex(table.caption)
    if table.warning_sentences:
        caption = rf"\textbf{{{_escape_latex(table.warning_sentences[0])}}} {caption}"
    note = join_nonempty([table.warning, table.note, table.deviations])
    notes = [f"Note. {note}"] if note else []
    notes += [f"({number}) {footnote}" for number, footnote in enumerate(table.footnotes, 1)]
    groups = split_to_page_width(table)
    pages = _paginate(groups, notes)

    label = "tab:" + re.sub(r"[^A-Za-z0-9-]", "-", table.name)
    first_caption = f"\\caption{{{caption}}}\n  \\label{{{label}}}"
    continued_caption = rf"Table~\ref{{{label}}}, continued.\par"
    font_size = select_font_size(groups) or "tiny"
    # All floats of a multipage table span the page, so that they match and stay in order.
    width = r"\wd\pconvbox" if len(pages) == 1 else r"\textwidth"
    floats = (
        _FLOAT_TEMPLATE.substitute(
            size="\\" + font_size,
            tabular=_stack_tabulars([element.tabular for element in page if element.tabular]),
            caption=first_caption if index == 0 else continued_caption,
            note="\n    ".join(element.note for element in page if element.note),
            width=width,
        )
        for index, page in enumerate(pages)
    )
    return _PACKAGE_COMMENT + _PREAMBLE + "".join(floats)
