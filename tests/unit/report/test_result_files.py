"""The files that are written for tables and verdicts, from synthetic scores."""

from pathlib import Path

import pandas as pd
import pytest

from pconv.analysis.curves import Curve
from pconv.config import paths
from pconv.config.claims import load_claims
from pconv.config.schema import EvaluationConfig
from pconv.config.study import Study
from pconv.report import result_files
from pconv.report.plots.scores import plot_scores
from pconv.report.plots.style import render_image_files
from pconv.report.text.answer import build_answer
from pconv.report.text.verdict_summary import list_warning_sentences
from tests.support.factories import make_study
from tests.support.fake_results import (
    evaluate_results,
    get_claimed_score,
    make_results,
    make_seed_scores,
    replace_run_fields,
    write_files,
    write_single_claim,
)
from tests.support.files import append_text


def write_evaluation(directory, evaluation):
    write_files(directory, result_files.render_verdict_text(evaluation))
    write_files(directory, result_files.render_verdict_figure(evaluation))


def write_table(directory, results):
    write_files(directory, result_files.render_score_text(results, []))
    write_files(directory, result_files.render_score_figures(results))


def evaluate_with_controls(scale, auc):
    """Evaluate the tables that have controls. Table 4 has no finished run if `auc` is None."""

    def get_table5_score(layer, split):
        score = {"All": 10, "Half": 15, "Quarter": 20}[split]
        return score if layer == "Conv" else score - 1

    auc_scores = [] if auc is None else make_seed_scores("auc", auc, 0.01)
    table4 = make_results("table4", lambda _: auc_scores, scale)
    return evaluate_results(table4, make_results("table5", get_table5_score, scale))


def read_text_files(evaluation):
    """Write the files of `evaluation`, and return the contents of its text files by name."""
    write_evaluation(Path("output"), evaluation)
    files = {path.name: path.read_text() for path in Path("output").glob("*.[cmt]*")}
    assert len(files) == 8
    return files


@pytest.fixture(scope="module")
def shared_study_directory(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("writers") / "study")


@pytest.fixture(scope="module")
def written_table(shared_study_directory):
    """The results of Table 6 with curves, and the directory that contains their files."""
    curve = {"iteration": [1, 2], "fd": [9, 8], "d_train": [1, 2], "d_heldout": [0, 1]}
    directory = shared_study_directory / "table"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shared_study_directory)
        results = replace_run_fields(make_results("table6"), curve=Curve(curve, EvaluationConfig()))
        write_table(directory, results)
        write_files(directory, result_files.render_curve_text(results))
        write_files(directory, result_files.render_curve_figure(results))
    return results, directory


@pytest.fixture(scope="module")
def verdict_directory(shared_study_directory):
    """A directory with the verdict files for scores that agree with Table 3 of the paper."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shared_study_directory)
        evaluation = evaluate_results(make_results("table3", get_claimed_score))
    write_evaluation(shared_study_directory / "verdicts", evaluation)
    return shared_study_directory / "verdicts"


def test_table_files_match_rule_outputs(written_table):
    _, directory = written_table
    expected = {
        path.name
        for rule in ("aggregate", "curves")
        for path in paths.get_output_paths(rule, "paper", "table6")
    }
    assert {path.name for path in directory.iterdir()} == expected


def test_figure_files_are_reproducible(written_table):
    results, directory = written_table
    for suffix, content in render_image_files(plot_scores(results)).items():
        assert content == (directory / f"table6{suffix}").read_bytes()


@pytest.mark.parametrize("unexpected", [b"Date", b"Type3"])
def test_pdf_omits_dates_and_type3_fonts(written_table, unexpected):
    _, directory = written_table
    assert unexpected not in (directory / "table6.pdf").read_bytes()


@pytest.mark.parametrize(
    "table",
    [
        "{rows: [], cells: [{}]}",
        "{rows: [ratio], cells: [ratio: [0.1, 0.2]]}",
        "{columns: [ratio], compare: ratio, cells: [layer: Conv, {layer: PConv, ratio: 0.2}]}",
    ],
)
def test_unusual_layout_is_written_when_all_runs_diverged(study, table):
    append_text("params/scales/tiny.yaml", f"tables: {{pair: {table}}}")
    write_table(Path(), make_results("pair", lambda *_: [None], "tiny"))
    assert "diverged (0 of 1 seeds)" in Path("pair.md").read_text()
    assert "diverged" in Path("pair.tabular.tex").read_text()
    assert Path("pair.pdf").exists()


@pytest.mark.parametrize(
    ("auc", "warning"),
    [(0.5, "This scale cannot test the paper."), (None, "This scale cannot test the paper yet.")],
)
def test_deviating_scale_with_failed_control_starts_with_warning(study, auc, warning):
    files = read_text_files(evaluate_with_controls("demo", auc))
    assert [name for name, text in files.items() if "cannot test the paper" not in text] == []
    for stem in ("verdicts", "claims"):
        assert files[f"{stem}.md"].startswith(f"**{warning} ")
        assert rf"\caption{{\textbf{{{warning}" in files[f"{stem}.tex"]
    assert files["verdicts.csv"].splitlines()[1].lstrip('"').startswith(f"{warning} ")


@pytest.mark.parametrize(("scale", "auc"), [("demo", 0.7), ("paper", 0.5)])
def test_scale_that_can_test_paper_has_no_warning(study, scale, auc):
    files = read_text_files(evaluate_with_controls(scale, auc))
    assert [name for name, text in files.items() if "cannot test the paper" in text] == []


def test_claim_without_controls_is_evaluated_with_warning(study):
    write_single_claim("table: table5, cells: {layer: PConv}, against: {layer: Conv}")
    evaluation = evaluate_with_controls("demo", 0.7)
    assert list_warning_sentences(evaluation)[-1].endswith("and has no controls.")
    assert build_answer(evaluation).paragraphs[1].summary == "The claim, “Mine”, is supported."


def test_verdict_files_are_reproducible(study, verdict_directory):
    write_evaluation(Path("output"), evaluate_results(make_results("table3", get_claimed_score)))
    for path in verdict_directory.iterdir():
        assert path.read_bytes() == Path("output", path.name).read_bytes()


def test_verdicts_csv_has_one_row_per_claim(study, verdict_directory):
    frame = pd.read_csv(verdict_directory / "verdicts.csv")
    assert list(frame["claim"]) == [claim.claim for claim in load_claims(Study()).claims]
    assert frame["control"].sum() == 3


def test_claims_csv_has_one_row_per_comparison(verdict_directory):
    frame = pd.read_csv(verdict_directory / "claims.csv")
    assert (frame["table"] == "table3").sum() == 21
    assert " ".join(frame.columns) == (
        "table claim first second metric expect difference low high verdict reason published "
        "source scale"
    )


def test_study_without_claims_writes_empty_tables(study):
    Path("params/claims.yaml").write_text("claims: []")
    write_evaluation(Path(), evaluate_results(make_results("table6")))
    assert pd.read_csv("verdicts.csv").empty
    for name in ("verdicts.md", "claims.md"):
        text = Path(name).read_text()
        assert "This scale has no claims." in text
        assert "Welch" not in text
