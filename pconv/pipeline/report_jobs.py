"""The jobs that write the files under results/. They read records, and never write one."""

import csv
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

lazy import torch

from pconv.analysis.results import TableResults, load_complete_results, load_table_results
from pconv.analysis.verdicts import ClaimEvaluation, evaluate_claims
from pconv.config import paths
from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.pipeline import staleness
from pconv.pipeline.job_specs import ReportJobSpec
from pconv.pipeline.record_index import load_own_records, load_record_index
from pconv.records.index import RecordIndex
from pconv.report import result_files
from pconv.report.html_report import render_html_report
from pconv.report.result_files import Files
from pconv.report.text.formatting import pluralize
from pconv.utils.files import write_file_group
lazy from pconv.models.factory import build_discriminator, build_generator
lazy from pconv.nn.summary import summarize_network

PRIVATE_SAMPLES = paths.WORK / "samples"  # sample figures that include private real images


class RenderedResult(NamedTuple):
    """The output of one rule. Creating it has no side effects, so `pconv verify` can use it."""

    text_files: Files
    render_figures: Callable[[], Files] = dict
    finish: Callable[[], None] | None = None  # called after the files are written


def _write_files(directory: Path, files: Files) -> None:
    write_file_group({directory / name: content for name, content in files.items()})


def _write_private_sample_figure(results: TableResults) -> None:
    """Write a sample figure with the real images that the one under results/ omits, if any."""
    private_grids = {run.private_real_grid for run in results.runs if run.private_real_grid}
    if not private_grids:
        return
    directory = PRIVATE_SAMPLES / results.table.scale
    files = result_files.render_sample_figure(results.include_private_images())
    _write_files(directory, files)
    print(f"The samples next to the private real images: {directory / next(iter(files))}")
    for path in sorted(private_grids):
        if path.is_relative_to(paths.RESULTS):
            print(describe_exposed_grid(path))


def describe_exposed_grid(path: Path) -> str:
    return (
        f"{path} contains real images that belong to no dataset with `public: true`. Delete the "
        "file or, if the images may be published, set that key in params/datasets.yaml."
    )


def _delete_unrequested_curves(results: TableResults) -> None:
    table = results.table
    if table.has_curves:
        return
    for path in filter(Path.exists, paths.get_output_paths("curves", table.scale, table.name)):
        path.unlink()
        print(f"Deleted {path}, because `evaluate.every` is unset. The records retain the curves.")


def render_score_table(job_spec: ReportJobSpec, record_index: RecordIndex) -> RenderedResult:
    (table,) = job_spec.tables
    results = load_complete_results(record_index, table)

    def finish() -> None:
        _delete_unrequested_curves(results)
        _write_private_sample_figure(results)

    text_files = result_files.render_score_text(results, job_spec.claims.published)
    return RenderedResult(text_files, lambda: result_files.render_score_figures(results), finish)


def _print_curve_differences(results: TableResults) -> None:
    """Print why the curves of some runs are missing, or do not have the requested settings."""
    name = results.table.name
    curves = [run.curve for run in results.runs if run.spec.evaluate.every]
    if missing_count := curves.count(None):
        print(f"{name}: no curve for {pluralize(missing_count, 'run')} trained without snapshots.")
    run_counts = Counter(curve.recorded_settings for curve in curves if curve)
    for settings, run_count in run_counts.items():
        if settings:
            print(
                f"{name}: showing the recorded curves ({settings}) of "
                f"{pluralize(run_count, 'run')}. Snapshots are deleted once they are scored, so "
                "the current `evaluate` settings apply only to runs that are trained again."
            )


def render_curves(job_spec: ReportJobSpec, record_index: RecordIndex) -> RenderedResult:
    (table,) = job_spec.tables
    results = load_complete_results(record_index, table)
    return RenderedResult(
        result_files.render_curve_text(results),
        lambda: result_files.render_curve_figure(results),
        lambda: _print_curve_differences(results),
    )


def _summarize_layers(run_config: RunConfig, network: str) -> list[dict[str, Any]]:
    """Build the unconditional "generator" or "discriminator", and return its layer summaries."""
    cpu = torch.device("cpu")
    if network == "generator":
        input_shape: tuple[int, ...] = (run_config.network.latent,)
        layers = summarize_network(build_generator(run_config, 0, cpu), input_shape)
    else:
        input_shape = (3, run_config.data.size, run_config.data.size)
        layers = summarize_network(build_discriminator(run_config, 0, cpu), input_shape)
    return [layer._asdict() for layer in layers]


def render_network_table(job_spec: ReportJobSpec, record_index: RecordIndex) -> RenderedResult:
    (table,) = job_spec.tables
    assert table.network
    summaries = [_summarize_layers(cell.specs[0].run, table.network) for cell in table.cells]
    return RenderedResult(result_files.render_network_text(table, summaries))


def _check_verdicts_have_records(scale: str, record_index: RecordIndex) -> None:
    """Raise UserError if rebuilding would overwrite verdicts whose records are missing."""
    claims_path = paths.get_results_directory(scale) / "claims.csv"
    records_directory = record_index.store.scale_directory
    if not claims_path.exists() or any(records_directory.glob("*.json")):
        return
    rows = csv.DictReader(claims_path.read_text("utf-8").splitlines())
    if any(row.get("verdict") != "not run" for row in rows):
        raise UserError(
            f"{claims_path} contains verdicts, but {records_directory} has no record of their "
            "runs, so rebuilding would discard them. Build the tables first, or delete that file."
        )


def _evaluate_records(job_spec: ReportJobSpec, record_index: RecordIndex) -> ClaimEvaluation:
    table_results = [load_table_results(record_index, table) for table in job_spec.tables]
    return evaluate_claims(job_spec.scale, job_spec.claims, table_results)


def render_claim_evaluation(job_spec: ReportJobSpec, record_index: RecordIndex) -> RenderedResult:
    """Render the answer, the verdicts and report.html from the runs that have finished."""
    _check_verdicts_have_records(job_spec.scale, record_index)
    evaluation = _evaluate_records(job_spec, record_index)
    if followup := job_spec.followup:
        followup_evaluation = _evaluate_records(followup, load_own_records(followup.scale))
        evaluation = replace(evaluation, followup=followup_evaluation)

    def render_figures() -> Files:
        files = result_files.render_verdict_figure(evaluation)
        files["report.html"] = render_html_report(evaluation, job_spec.claims.published)
        return files

    return RenderedResult(result_files.render_verdict_text(evaluation), render_figures)


# By the name of the Snakemake rule.
RENDERERS = {
    "aggregate": render_score_table,
    "curves": render_curves,
    "describe": render_network_table,
    "claims": render_claim_evaluation,
}


def write_results(rule: str, job_spec: ReportJobSpec) -> None:
    """Replace all output files of `rule` under results/ together, and then write its stamp file."""
    record_index = load_record_index(job_spec.scale)
    result = RENDERERS[rule](job_spec, record_index)
    files = result.text_files | result.render_figures()
    _write_files(paths.get_results_directory(job_spec.scale), files)
    if result.finish:
        result.finish()
    staleness.write_stamp(job_spec, record_index, job_spec.get_output_paths(rule))
