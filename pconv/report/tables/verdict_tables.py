"""Building verdicts.*, with effects in percent, and claims.*, with a test per comparison."""

from collections.abc import Sequence
from dataclasses import fields, replace

import pandas as pd

from pconv.analysis.comparisons import Comparison
from pconv.analysis.verdicts import CONCLUSIVE_VERDICTS, ClaimEvaluation, Verdict
from pconv.report.tables.model import ColumnHeading, FormattedTable, Row, TableCell
from pconv.report.text import verdict_details, verdict_summary
from pconv.report.text.formatting import format_image_counts, join_nonempty
from pconv.report.text.protocol import format_scale_deviations

VERDICT_HEADINGS = ("Claim", "Verdict", "Effect", "95% interval", "Seeds")
COMPARISON_HEADINGS = ("Comparison", "First − second", "95% interval", "Verdict")


def _add_footnote(footnotes: list[str], text: str) -> int | None:
    """Append `text` to `footnotes` if it is new, and return its number, or None if it is empty."""
    if not text:
        return None
    if text not in footnotes:
        footnotes.append(text)
    return footnotes.index(text) + 1


def _build_effect_cells(verdict: Verdict) -> Row:
    effect = verdict_details.format_effect_value(verdict, verdict.effect)
    annotations = (
        verdict_details.get_effect_title(verdict),
        verdict_details.describe_direction(verdict),
    )
    return [
        TableCell(effect, annotations=tuple(filter(None, annotations))),
        TableCell(verdict_details.format_effect_interval(verdict)),
        TableCell(verdict_details.format_seed_counts(verdict)),
    ]


def _build_verdict_rows(verdict: Verdict, footnotes: list[str]) -> list[Row]:
    """Return the row of a claim and, if it has several comparisons, a row for each."""
    status = TableCell(
        f"{verdict.verdict}, interim" if verdict.interim else verdict.verdict,
        bold=verdict.verdict in CONCLUSIVE_VERDICTS,
        footnote_number=_add_footnote(footnotes, verdict_details.format_verdict_footnote(verdict)),
    )
    rows = [
        [TableCell(verdict_details.format_title(verdict)), status, *_build_effect_cells(verdict)]
    ]
    has_several_sizes = len({run.training_image_count for run in verdict.runs}) > 1
    for part in verdict.split_by_comparison() if verdict.runs else []:
        (comparison,) = part.comparisons
        title = comparison.title or comparison.label
        if has_several_sizes and part.runs:
            title += f" ({format_image_counts(part.runs)})"
        status = TableCell("" if part.pooled else part.verdict)
        rows.append([TableCell(title, is_indented=True), status, *_build_effect_cells(part)])
    return rows


def build_verdict_table(evaluation: ClaimEvaluation) -> FormattedTable:
    blocks = []
    footnotes: list[str] = []
    for heading, verdicts in verdict_summary.group_verdicts(evaluation).items():
        block = [[TableCell(heading, bold=True)]] if heading else []
        for verdict in verdicts:
            block += _build_verdict_rows(verdict, footnotes)
        blocks.append(block)
    return FormattedTable(
        name=f"{evaluation.scale}-verdicts",
        caption=verdict_summary.format_verdicts_caption(evaluation),
        header=[ColumnHeading(heading) for heading in VERDICT_HEADINGS],
        blocks=blocks,
        label_column_count=2,
        warning_sentences=verdict_summary.list_warning_sentences(evaluation),
        note=verdict_summary.format_verdicts_note(evaluation),
        footnotes=footnotes,
        deviations=format_scale_deviations(evaluation.table_results),
    )


def remove_comparison_rows(verdict_table: FormattedTable) -> FormattedTable:
    blocks = [[row for row in block if not row[0].is_indented] for block in verdict_table.blocks]
    return replace(verdict_table, blocks=blocks)


def _build_comparison_row(comparison: Comparison, footnotes: list[str]) -> Row:
    footnote = verdict_details.format_comparison_footnote(comparison)
    return [
        TableCell(comparison.title or comparison.label),
        TableCell(verdict_details.format_difference(comparison)),
        TableCell(verdict_details.format_difference_interval(comparison)),
        TableCell(
            comparison.verdict,
            bold=comparison.verdict in CONCLUSIVE_VERDICTS,
            footnote_number=_add_footnote(footnotes, footnote),
        ),
    ]


def build_comparison_table(evaluation: ClaimEvaluation) -> FormattedTable:
    """Build one block per claim: a heading, followed by its comparisons."""
    blocks = []
    footnotes: list[str] = []
    for verdict in evaluation.verdicts:
        block = [
            [TableCell(f"{verdict.table}: {verdict_details.format_title(verdict)}", bold=True)]
        ]
        for comparison in verdict.comparisons:
            block.append(_build_comparison_row(comparison, footnotes))
        blocks.append(block)
    return FormattedTable(
        name=f"{evaluation.scale}-claims",
        caption=verdict_summary.format_comparisons_caption(evaluation),
        header=[ColumnHeading(heading) for heading in COMPARISON_HEADINGS],
        blocks=blocks,
        label_column_count=1,
        warning_sentences=verdict_summary.list_warning_sentences(evaluation),
        note=verdict_summary.format_comparisons_note(evaluation),
        footnotes=footnotes,
    )


def _build_frame(row_type: type[Comparison | Verdict], rows: Sequence[object]) -> pd.DataFrame:
    columns = [field.name for field in fields(row_type) if field.repr]
    return pd.DataFrame([[getattr(row, name) for name in columns] for row in rows], columns=columns)


def build_verdict_frame(evaluation: ClaimEvaluation) -> pd.DataFrame:
    verdicts = [
        replace(verdict, reason=verdict_details.format_verdict_footnote(verdict))
        for verdict in evaluation.verdicts
    ]
    frame = _build_frame(Verdict, verdicts).astype({"seeds_needed": "Int64"})
    frame.insert(0, "warning", " ".join(verdict_summary.list_warning_sentences(evaluation)))
    return frame.assign(scale=evaluation.scale)


def build_comparison_frame(evaluation: ClaimEvaluation) -> pd.DataFrame:
    warning = "" if evaluation.can_test_paper else "this scale cannot test the paper"
    comparisons = []
    for comparison in evaluation.comparisons:
        reason = verdict_details.format_comparison_reason(comparison)
        comparisons.append(replace(comparison, reason=join_nonempty([warning, reason], "; ")))
    return _build_frame(Comparison, comparisons).assign(scale=evaluation.scale)
