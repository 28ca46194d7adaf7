"""The outputs of a scale with its own title, and of sweeps, from synthetic scores."""

import re
from pathlib import Path

import pytest

from pconv.report import result_files
from pconv.report.html_report import render_html_report
from pconv.report.plots.scores import plot_scores
from pconv.report.tables.markdown import render_answer
from pconv.report.text.answer import build_answer
from pconv.report.text.captions import describe_best_cell
from tests.support.factories import slow_case
from tests.support.fake_results import evaluate_results, format_results, make_results

pytestmark = pytest.mark.usefixtures("study")
SWEEP = "{train.r1: [0.1, 1], train.learning_rate: [1e-3, 3e-3]}"
SWEEP_SCORES = {("0.1", "0.001"): 9, ("0.1", "0.003"): 8, ("1.0", "0.001"): 5, ("1.0", "0.003"): 7}
CLAIM = "{claim: More R1 helps, table: sweep, cells: {train.r1: 1}, against: {train.r1: 0.1}}"


def make_sweep_results(scores=SWEEP_SCORES, cells=SWEEP, claims="", layout=""):
    Path("params/scales/mine.yaml").write_text(
        "extends: demo\ntitle: Which <R1> is *best*?\nlayer.kind: none\ntrain.ema: 0.99\n"
        f"tables: {{sweep: {{title: Strengths, cells: [{cells}], {layout}}}}}\n{claims}"
    )
    return make_results("sweep", lambda *cell: scores.get(cell, 1), "mine")


def list_bold_means(table):
    cells = (cell for block in table.blocks for row in block for cell in row)
    return [cell.value.format_mean() for cell in cells if cell.bold]


@pytest.mark.parametrize("claims", [slow_case(""), f"claims: [{CLAIM}]"], ids=["sweep", "claim"])
def test_outputs_omit_the_papers_framing(claims):
    results = make_sweep_results(claims=claims)
    evaluation = evaluate_results(results)
    files = result_files.render_score_text(results, [])
    files |= result_files.render_verdict_text(evaluation)
    files["report.html"] = re.sub(r'base64,[^"]*', "", render_html_report(evaluation, []))
    framing = "PConv|paper|rotocol|ontrols|ssumption|standing in|stand-in|arXiv|nterim:"
    assert {name: re.findall(framing, text) for name, text in files.items()} == {
        name: [] for name in files
    }
    assert "<h1>Which &lt;R1&gt; is *best*?</h1>" in files["report.html"]
    assert files["answer.md"].startswith(r"# Which \<R1\> is \*best\*?")


def test_answer_gives_verdict_on_own_claim():
    evaluation = evaluate_results(make_sweep_results(claims=f"claims: [{CLAIM}]"))
    answer = render_answer(build_answer(evaluation))
    assert "**The claim, “More R1 helps”, is supported.** The effect is 30.3% better (" in answer
    assert "best cell" not in answer


def test_note_lists_settings_that_headings_do_not_show():
    note = format_results(make_sweep_results()).note
    for expected in (
        "layer.kind = none;",
        "train.ema = 0.99;",
        "train.loss = hinge",
        "FD-resnet18",
    ):
        assert expected in note
    assert "train.r1" not in note.partition("Settings:")[2]


def test_note_lists_settings_of_named_values():
    note = format_results(make_sweep_results(cells="{rival: [No rival, R1]}")).note
    assert "train.r1 = 0.01 (for R1)" in note


def test_sweep_marks_and_names_one_best_cell():
    results = make_sweep_results()
    table = format_results(results)
    assert list_bold_means(table) == ["5.00"]
    for text in (table.note, render_answer(build_answer(evaluate_results(results)))):
        assert "The best cell is train.r1 = 1.0, train.learning_rate = 0.001, with" in text
        assert "optimistic: unless a claim predicted it, confirm it on fresh seeds" in text


def test_two_cells_are_reported_with_both_means():
    results = make_sweep_results({("0.1",): 9, ("1.0",): 5}, cells="{train.r1: [0.1, 1]}")
    answer = render_answer(build_answer(evaluate_results(results)))
    assert "is 9.00 (train.r1 = 0.1) against 5.00 (train.r1 = 1.0)." in answer
    assert "optimistic" not in answer


def test_note_lists_effective_values():
    note = format_results(make_sweep_results(cells="{layer: [Conv, Conv + DA]}")).note
    assert "train.decay_iterations = 600;" in note
    assert re.search("train.augment = .*translation.*cutout", note)


def test_note_describes_the_parent():
    cells = "{train.init_from: {scale: quick, table: table3, layer: Conv}}"
    note = format_results(make_sweep_results(cells=cells)).note.partition("Settings:")[2]
    assert "which trained on Fashion-MNIST for 600 iterations" in note


def test_cell_with_diverged_run_is_not_the_best():
    results = make_sweep_results(SWEEP_SCORES | {("1.0", "0.001"): [1, None, 1]})
    assert list_bold_means(format_results(results)) == ["7.00"]


def test_best_cell_of_unfinished_sweep_is_provisional():
    results = make_sweep_results(SWEEP_SCORES | {("0.1", "0.001"): []})
    assert "The best cell so far" in render_answer(build_answer(evaluate_results(results)))


def test_scores_on_different_datasets_have_no_best_cell():
    table = format_results(make_sweep_results(cells="{dataset: [CIFAR-10, CelebA]}"))
    assert list_bold_means(table) == []
    assert "best" not in table.caption + table.note


def test_plot_of_two_settings_has_a_line_per_value_of_the_first():
    (panel,) = plot_scores(make_sweep_results()).axes
    lines = {bar.get_label(): bar[0] for bar in panel.containers}
    assert {label: list(line.get_ydata()) for label, line in lines.items()} == {
        "train.r1 = 0.1": [9, 8],
        "train.r1 = 1.0": [5, 7],
    }
    assert len({line.get_color() for line in lines.values()}) == 2
    assert panel.get_xlabel() == "train.learning_rate"


@pytest.mark.parametrize(("reference", "best_count"), [("all", 1), ("part", 0)])
def test_best_cell_needs_the_same_real_images(reference, best_count):
    cells = f"{{training_images: [100, 200], evaluate.reference: {reference}}}"
    scores = {("100", reference): 9, ("200", reference): 5}
    results = make_sweep_results(scores, cells=cells, layout="compare: null")
    assert len(list_bold_means(format_results(results))) == best_count
    assert bool(describe_best_cell(results)) == bool(best_count)
