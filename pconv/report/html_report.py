"""report.html: all finished results of a scale, in one self-contained file."""

import base64
from collections import Counter
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

import pconv
from pconv.analysis.results import RunResult, TableResults
from pconv.analysis.verdicts import ClaimEvaluation
from pconv.config.claims import Published
from pconv.config.paper_protocol import ASSUMPTIONS
from pconv.report.plots import training_curves
from pconv.report.plots.dataset_size import plot_effect_by_dataset_size
from pconv.report.plots.forest import plot_forest
from pconv.report.plots.sample_grids import plot_sample_grids
from pconv.report.plots.scores import plot_scores
from pconv.report.plots.style import render_png
from pconv.report.tables.score_table import build_score_table
from pconv.report.tables.verdict_tables import build_comparison_table, build_verdict_table
from pconv.report.text.answer import build_answer
from pconv.report.text.formatting import format_setting
from pconv.utils.formatting import format_duration


class _EmbeddedFigure(NamedTuple):
    title: str
    png_base64: str
    is_expanded: bool


def _encode_figure(figure: Figure) -> str:
    return base64.b64encode(render_png(figure)).decode()


def _build_figures(results: TableResults) -> list[_EmbeddedFigure]:
    figures = []

    def add_figure(title: str, figure: Figure, *, is_expanded: bool = True) -> None:
        figures.append(_EmbeddedFigure(title, _encode_figure(figure), is_expanded))

    effect_figure = plot_effect_by_dataset_size(results)
    if effect_figure is not None:
        title = (
            "Score, effect and memorization by training set size, with uncorrected 95% intervals"
        )
        add_figure(title, effect_figure)
    add_figure("Each seed's score, and the mean ± standard deviation", plot_scores(results))
    if results.table.memorization:
        title = "The discriminator on training and held-out images"
        add_figure(title, training_curves.plot_discriminator_outputs(results))
    if results.table.has_curves:
        title = "Scores during training: each seed, and their mean"
        add_figure(title, training_curves.plot_score_curves(results))
    add_figure("Losses", training_curves.plot_losses(results), is_expanded=False)
    add_figure("Samples", plot_sample_grids(results), is_expanded=False)
    return figures


def _format_training_time(runs: list[RunResult]) -> str:
    return format_duration(sum(run.run_info.seconds for run in runs))


def _build_section(results: TableResults, published_values: list[Published]) -> dict[str, Any]:
    """Return the template variables of one table."""
    section: dict[str, Any] = {
        "table": results.table,
        "finished_cell_count": sum(not result.pending_run_ids for result in results.cell_results),
        "run_count": len(results.runs),
    }
    if results.runs:
        available_results = results.drop_empty_cells()
        section["formatted_table"] = build_score_table(available_results, published_values)
        section["figures"] = _build_figures(available_results)
        section["training_time"] = _format_training_time(results.runs)
    return section


def _list_setting_values(runs: list[RunResult], key: str) -> list[str]:
    """Return the distinct values of the setting `key`, with the most common first."""
    counts = Counter(format_setting(run.spec.get_setting(key)) for run in runs)
    return [value for value, _ in counts.most_common()]


def _list_assumptions(
    evaluation: ClaimEvaluation, runs: list[RunResult]
) -> list[tuple[str, str, str, str]]:
    """Return each question and its setting key, with the values that the verdicts used, and those
    that only other runs used."""
    verdict_runs = [run for verdict in evaluation.verdicts for run in verdict.runs]
    rows = []
    for key, question in ASSUMPTIONS.items():
        used_values = _list_setting_values(verdict_runs, key)
        others = [value for value in _list_setting_values(runs, key) if value not in used_values]
        rows.append((question, key, " or ".join(used_values), " or ".join(others)))
    return rows


def _collect_provenance(runs: list[RunResult]) -> dict[str, list[str]]:
    """Return the distinct values of each provenance field, by its heading."""
    attempts = [attempt for run in runs for attempt in run.run_info.starts]
    values_by_heading: dict[str, list[str]] = {
        "Code": [
            f"pconv {attempt.version}, commit {attempt.commit or 'unknown'}" for attempt in attempts
        ],
        "Libraries": [
            ", ".join(f"{name} {version}" for name, version in attempt.libraries.items())
            for attempt in attempts
        ],
        "Devices": [f"{attempt.device}, threads: {attempt.threads}" for attempt in attempts],
        "Iterations": [attempt.execution for attempt in attempts],
        "Precision": [run.spec.run.train.precision for run in runs],
        "Dates": [attempt.time[:10] for attempt in attempts],
        "Restarts": [str(len(attempts) - len(runs))],
        "Subset digests": [
            f"{run.spec.run.data.dataset}/{run.spec.run.data.part}: {run.run_info.data_digest}"
            for run in runs
        ],
    }
    return {heading: sorted(set(values)) for heading, values in values_by_heading.items()}


def render_html_report(evaluation: ClaimEvaluation, published_values: list[Published]) -> str:
    table_results = evaluation.table_results
    runs_by_id = {run.run_info.id: run for results in table_results for run in results.runs}
    runs = list(runs_by_id.values())  # a run that several tables share counts once
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pconv.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        version=pconv.__version__,
        answer=build_answer(evaluation),
        verdict_table=build_verdict_table(evaluation),
        comparison_table=build_comparison_table(evaluation),
        forest_png_base64=_encode_figure(plot_forest(evaluation)),
        sections=[_build_section(results, published_values) for results in table_results],
        run_count=len(runs),
        training_time=_format_training_time(runs),
        assumptions=_list_assumptions(evaluation, runs),
        provenance=_collect_provenance(runs),
    )
