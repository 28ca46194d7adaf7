"""Rendering the CSV, Markdown, LaTeX and image files of each kind of result, in memory."""

from collections.abc import Mapping

import pandas as pd

from pconv.analysis.frames import build_cell_frame, build_curve_frame, build_run_frame
from pconv.analysis.results import TableResults
from pconv.analysis.verdicts import ClaimEvaluation
from pconv.config.claims import Published
from pconv.config.tables import ResolvedTable
from pconv.report.plots.dataset_size import plot_effect_by_dataset_size
from pconv.report.plots.forest import plot_forest
from pconv.report.plots.sample_grids import plot_sample_grids
from pconv.report.plots.scores import plot_scores
from pconv.report.plots.style import render_image_files
from pconv.report.plots.training_curves import plot_score_curves
from pconv.report.tables import verdict_tables
from pconv.report.tables.csv_export import render_csv
from pconv.report.tables.latex import render_latex, render_tabular
from pconv.report.tables.markdown import render_answer, render_markdown
from pconv.report.tables.model import FormattedTable
from pconv.report.tables.network_table import (
    NetworkSummary,
    build_network_frame,
    build_network_table,
)
from pconv.report.tables.score_table import build_score_table
from pconv.report.text.answer import build_answer

Files = dict[str, str | bytes]  # contents, by file name


def _name_files(stem: str, contents_by_suffix: Mapping[str, str | bytes]) -> Files:
    return {f"{stem}{suffix}": content for suffix, content in contents_by_suffix.items()}


def _render_text_files(stem: str, table: FormattedTable, frame: pd.DataFrame) -> Files:
    return _name_files(
        stem,
        {".csv": render_csv(frame), ".md": render_markdown(table), ".tex": render_latex(table)},
    )


def render_score_text(results: TableResults, published_values: list[Published]) -> Files:
    name = results.table.name
    formatted_table = build_score_table(results, published_values)
    files = _render_text_files(name, formatted_table, build_cell_frame(results))
    files[f"{name}.runs.csv"] = render_csv(build_run_frame(results))
    files[f"{name}.tabular.tex"] = render_tabular(formatted_table)
    return files


def render_sample_figure(results: TableResults) -> Files:
    figure = plot_sample_grids(results)
    return _name_files(f"{results.table.name}.samples", render_image_files(figure))


def render_score_figures(results: TableResults) -> Files:
    figure = plot_effect_by_dataset_size(results) or plot_scores(results)
    plot_files = _name_files(results.table.name, render_image_files(figure))
    return plot_files | render_sample_figure(results)


def render_curve_text(results: TableResults) -> Files:
    return {f"{results.table.name}.curve.csv": render_csv(build_curve_frame(results))}


def render_curve_figure(results: TableResults) -> Files:
    figure = plot_score_curves(results)
    return _name_files(f"{results.table.name}.curve", render_image_files(figure))


def render_network_text(table: ResolvedTable, summaries: list[NetworkSummary]) -> Files:
    """`summaries` has one entry per cell of `table`."""
    formatted_table = build_network_table(table, summaries)
    files = _render_text_files(table.name, formatted_table, build_network_frame(table, summaries))
    files[f"{table.name}.tabular.tex"] = render_tabular(formatted_table)
    return files


def render_verdict_text(evaluation: ClaimEvaluation) -> Files:
    """Render answer.md, verdicts.* and claims.*."""
    verdicts = verdict_tables.build_verdict_table(evaluation)
    files = _render_text_files("verdicts", verdicts, verdict_tables.build_verdict_frame(evaluation))
    # A bare tabular is never split, and would exceed a page with the comparisons.
    files["verdicts.tabular.tex"] = render_tabular(verdict_tables.remove_comparison_rows(verdicts))
    files["answer.md"] = render_answer(build_answer(evaluation))
    comparisons = verdict_tables.build_comparison_table(evaluation)
    comparison_frame = verdict_tables.build_comparison_frame(evaluation)
    return files | _render_text_files("claims", comparisons, comparison_frame)


def render_verdict_figure(evaluation: ClaimEvaluation) -> Files:
    return _name_files("verdicts", render_image_files(plot_forest(evaluation)))
