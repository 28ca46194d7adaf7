"""The answer, and the tables and report that follow it, from synthetic scores."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from pconv.config.study import Study
from pconv.pipeline import report_jobs, staleness
from pconv.pipeline.planner import make_claims_job_spec
from pconv.pipeline.record_index import load_record_index
from pconv.report import result_files
from pconv.report.combined_markdown import DEVIATIONS_PREFIX, join_markdown_files
from pconv.report.html_report import render_html_report
from pconv.report.tables.markdown import render_answer
from pconv.report.tables.verdict_tables import build_verdict_table
from pconv.report.text.answer import build_answer
from tests.support.fake_records import write_core_records
from tests.support.fake_results import evaluate_results, make_results, write_files
from tests.support.files import append_text

pytestmark = pytest.mark.usefixtures("study")
FOLLOWUP_SCALE = """
extends: paper
title: Again
preregistration: The seeds are new.
training_images: 250
tables:
  again: {title: Again, cells: [reading: [Conv, PConv, "SDrop, rescaled"]]}
claims:
  - {claim: First, table: again, cells: {reading: PConv}, against: {reading: Conv}}
  - {claim: Second, table: again, cells: {reading: PConv}, against: {reading: "SDrop, rescaled"}}
"""
TWO_RATIO_SCALE = """
extends: paper
title: Again
axes:
  layer: {values: {Dropout: {layer.kind: sdrop, layer.rescale: true}}}
tables:
  again: {title: Again, cells: [{layer: Conv}, {layer: [PConv, Dropout], ratio: [0.1, 0.4]}]}
claims:
  - {claim: First, table: again, cells: {layer: PConv, ratio: 0.1}, against: {layer: Conv}}
  - {claim: Low, table: again, cells: {layer: PConv, ratio: 0.1}, against: {layer: Dropout}}
  - {claim: High, table: again, cells: {layer: PConv, ratio: 0.4}, against: {layer: Dropout}}
"""
UNFINISHED = [10, 10.1]  # two of three seeds


def format_answer(main_score, followup_scores=None):
    """Return the answer if Conv scores 20, and PConv `main_score` at every ratio.

    `followup_scores` are those of the follow-up's Conv, PConv and rescaled SDrop.
    """
    results = make_results("table3", lambda layer, *_: main_score if layer == "PConv" else 20)
    evaluation = evaluate_results(results)
    if followup_scores:
        Path("params/scales/again.yaml").write_text(FOLLOWUP_SCALE)
        scores = iter(followup_scores)
        followup = evaluate_results(make_results("again", lambda _: next(scores), "again"))
        evaluation = replace(evaluation, followup=followup)
    return render_answer(build_answer(evaluation))


@pytest.mark.parametrize(
    ("score", "effect", "advice"),
    [
        (10, r"PConv is better than .* It is 50.0% better \(4", "Yes, with these settings."),
        (30, r"PConv is worse than .* It is 50.0% worse \(4", "No."),
        (20, r"no clear difference .* \(1.1% better to 1.1% worse\)", "Not by default."),
        (UNFINISHED, "Interim", "These runs cannot tell."),
    ],
)
def test_answer_follows_main_verdict(score, effect, advice):
    answer = format_answer(score)
    assert re.search(effect, answer)
    assert f"Should you use PConv? {advice}" in answer


@pytest.mark.parametrize(
    ("scores", "expected_texts"),
    [
        (
            (20, 10, 20),
            [
                "supports 2 of",
                "Only with settings like 250 images at λ_R = 0.1.**",
                "it beat Conv and beat rescaled SDrop.",
            ],
        ),
        (
            (20, 10, 10),
            [
                "supports 1 of",
                "On 250 images at λ_R = 0.1, it beat Conv, but was not shown to",
                "0.1, and try Dropout2d first.**",
            ],
        ),
        ((20, 30, 30), ["it was worse than Conv and was not shown to", "Not by default.**"]),
        (
            (20, 30, 20),
            ["supports none", "“First” is contradicted: 50.0% worse", "Not by default."],
        ),
    ],
)
def test_answer_follows_followup_verdicts(scores, expected_texts):
    answer = format_answer(20, scores)
    assert [text for text in expected_texts if text not in answer] == []


def test_win_over_dropout_at_another_ratio_keeps_advice_and_names_loss_to_conv():
    Path("params/scales/again.yaml").write_text(TWO_RATIO_SCALE)
    pconv_scores = {("PConv", "0.1"): 10, ("PConv", "0.4"): 30}
    main = make_results("table3", lambda *cell: pconv_scores.get(cell, 20))
    scores = make_results(
        "again",
        lambda layer, *ratio: (
            60 if layer == "Conv" or (layer, *ratio) == ("Dropout", "0.4") else 30
        ),
        "again",
    )
    evaluation = replace(evaluate_results(main), followup=evaluate_results(scores))
    answer = render_answer(build_answer(evaluation))
    assert "λ_R = 0.4, it was worse than Conv, but beat rescaled SDrop." in answer
    assert "λ_R = 0.1, it beat Conv, but was not shown to beat rescaled SDrop." in answer
    assert "and try Dropout2d first.**" in answer
    assert answer.count("rescaled SDrop is torch's Dropout2d") == 1


def test_followup_of_reproduction_starts_with_caveat():
    results = make_results("high_ratio", scale="followup")
    caveat = build_answer(evaluate_results(results)).paragraphs[0]
    assert caveat.summary == "The layer is our assumption, and the scale is small."
    assert "The report of the scale “small” gives advice" in caveat.text


def test_followup_of_custom_study_has_no_caveat():
    Path("params/scales/first.yaml").write_text("{extends: core, title: First, followup: again}")
    Path("params/scales/again.yaml").write_text(FOLLOWUP_SCALE.replace("paper", "first"))
    evaluation = evaluate_results(make_results("again", scale="again"))
    assert "assumption" not in render_answer(build_answer(evaluation))


def test_answer_starts_with_caveat_and_paper_ratio():
    summaries = re.findall(r"^\*\*(\w+ \w+ \S+)", format_answer(20, (20, 10, 20)), re.MULTILINE)
    expected = ["The layer is", "At the paper's", "The preregistered follow-up", "Should you use"]
    assert summaries == expected


def test_unfinished_followup_has_no_verdict_even_on_a_finished_claim():
    answer = format_answer(20, (20, 10, UNFINISHED))
    assert "follow-up has no verdict yet.** The seeds are new." in answer
    assert answer == format_answer(20, ([], [], []))


def test_exploratory_finding_does_not_change_advice():
    main = make_results("table3", lambda *_: 20)
    sizes = make_results("data_sizes", lambda *cell: 10 if cell == ("PConv", "1000") else 20)
    advice, exploratory = build_answer(evaluate_results(main, sizes)).paragraphs[-2:]
    assert advice.summary.endswith("Not by default.")
    assert exploratory.summary.startswith("Exploratory")
    assert exploratory.items[0].startswith("PConv is better than Conv on 1,000 images by 50.0% (")
    assert "from Conv on 2,500 images (1.1% better to 1.1% worse), on" in exploratory.items[1]


def test_last_followup_record_makes_answer_stale_and_adds_verdict():
    Path("params/scales/again.yaml").write_text("{extends: core, title: Again}")
    Path("params/scales/first.yaml").write_text("{extends: core, followup: again}")
    job_spec = make_claims_job_spec(Study(), "first", [])
    outputs = job_spec.get_output_paths("claims")

    def render():
        result = report_jobs.render_claim_evaluation(job_spec, load_record_index("first"))
        return result.text_files["answer.md"]

    write_core_records("first", seed_count=5)  # the same runs, outside the follow-up's directory
    write_core_records("again", seed_count=4)
    assert "The follow-up has no verdict yet" in render()
    staleness.write_stamp(job_spec, load_record_index("first"), outputs)
    write_core_records("again", seed_count=5)
    assert not staleness.is_up_to_date(job_spec, load_record_index("first"), outputs)
    assert "The follow-up supports 1 of its 1 claim" in render()


def test_pooled_claim_names_its_data_and_lists_its_comparisons():
    results = make_results("table5", lambda layer, _: 10 if layer == "PConv" else 20)
    rows = build_verdict_table(evaluate_results(results)).blocks[0]
    index = next(index for index, row in enumerate(rows) if "augmented" in row[0].text)
    claim_row, *comparison_rows = rows[index : index + 7]
    assert claim_row[0].text.endswith("(CIFAR-10; 12,500, 25,000 or 50,000 images)")
    assert all(row[0].is_indented for row in comparison_rows)
    title, _, effect, _, seed_count = (cell.text for cell in comparison_rows[2])
    assert title == "PConv, Half against Conv, Half (25,000 images)"
    assert (effect, seed_count) == ("−50.0% (better)", "3")


def test_verdicts_define_the_gap():
    assert "The gap is " in build_verdict_table(evaluate_results(make_results("table4"))).note


@pytest.fixture
def evaluation_with_variant():
    """An evaluation at a deviating scale, in which a table without claims has another mask."""
    tables = (
        "table8: {cells: [layer: [Conv, PConv]], columns: []}, "
        "pair: {cells: [layer: PConv], set: {layer.per: batch}}"
    )
    append_text("params/scales/tiny.yaml", f"tables: {{{tables}}}")
    return evaluate_results(*(make_results(name, scale="tiny") for name in ("table8", "pair")))


def test_combined_markdown_lists_deviations_once(evaluation_with_variant):
    files = result_files.render_verdict_text(evaluation_with_variant)
    for results in evaluation_with_variant.table_results:
        files |= result_files.render_score_text(results, [])
    write_files(Path(), files)
    sources = [Path(f"{name}.md") for name in ("answer", "verdicts", "table8", "pair")]
    markdown = join_markdown_files(sources).decode()
    assert markdown.count(DEVIATIONS_PREFIX) == markdown.count("4 iterations") == 1
    assert "In pair: one mask a batch." in markdown
    assert DEVIATIONS_PREFIX in files["pair.md"]


@pytest.mark.slow
def test_report_lists_deviations_once_and_marks_assumptions_of_verdicts(evaluation_with_variant):
    report = render_html_report(evaluation_with_variant, [])
    assert report.count("4 iterations") == 1
    assert "<code>layer.per</code></td><td><b>sample</b></td><td>batch</td>" in report
