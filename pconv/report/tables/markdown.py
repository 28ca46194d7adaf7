"""The Markdown renderer. User-defined text is escaped, so it renders literally."""

from pconv.report.combined_markdown import escape_markdown
from pconv.report.tables.model import FormattedTable, TableCell
from pconv.report.text.answer import Answer

MIN_COLUMN_WIDTH = 3


def _render_cell(cell: TableCell) -> str:
    text = escape_markdown(cell.text)
    if cell.is_indented:
        text = f"&emsp;{text}"
    return f"**{text}**" if cell.bold else text


def _render_grid(table: FormattedTable) -> str:
    """Render the header and the rows. Label columns are left-aligned, the others right-aligned."""
    rows = [[escape_markdown(heading.text) for heading in table.header]]
    for block in table.blocks:
        for row in block:
            padding = [""] * (len(table.header) - len(row))
            rows.append([_render_cell(cell) for cell in row] + padding)

    columns = []
    for index, texts in enumerate(zip(*rows, strict=True)):
        width = max(MIN_COLUMN_WIDTH, *map(len, texts))
        if index < table.label_column_count:
            column = [text.ljust(width) for text in texts]
            column.insert(1, "-" * width)
        else:
            column = [text.rjust(width) for text in texts]
            column.insert(1, ":".rjust(width, "-"))
        columns.append(column)
    return "\n".join(f"| {' | '.join(texts)} |" for texts in zip(*columns, strict=True))


def render_markdown(table: FormattedTable) -> str:
    paragraphs = []
    if table.warning:
        paragraphs.append(f"**{escape_markdown(table.warning)}**")
    paragraphs += [_render_grid(table), escape_markdown(table.caption)]
    if table.note:
        paragraphs.append(f"Note. {escape_markdown(table.note)}")
    if table.footnotes:
        items = (
            f"{number}. {escape_markdown(footnote)}"
            for number, footnote in enumerate(table.footnotes, 1)
        )
        paragraphs.append("\n".join(items))
    if table.deviations:
        paragraphs.append(escape_markdown(table.deviations))
    return "\n\n".join(paragraphs) + "\n"


def render_answer(answer: Answer) -> str:
    blocks = [f"# {escape_markdown(answer.title)}"]
    if answer.warning:
        blocks.append(f"**{escape_markdown(answer.warning)}**")
    for paragraph in answer.paragraphs:
        summary, text = escape_markdown(paragraph.summary), escape_markdown(paragraph.text)
        blocks.append(f"**{summary}** {text}".rstrip())
        if paragraph.items:
            blocks.append("\n".join(f"- {escape_markdown(item)}" for item in paragraph.items))
    return "\n\n".join(blocks) + "\n"
