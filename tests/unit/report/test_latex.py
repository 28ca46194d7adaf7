"""LaTeX tables. Most tests compile them with pdflatex."""

import random
import re
import shutil
from pathlib import Path

import pytest

from pconv.config.metrics import MEMORIZATION_KEYS
from pconv.config.study import Study
from pconv.pipeline.planner import make_table_job_spec
from pconv.pipeline.report_jobs import render_network_table
from pconv.report.result_files import render_score_figures, render_score_text, render_verdict_text
from pconv.report.tables.latex import render_latex, render_tabular
from pconv.report.tables.model import ColumnHeading, FormattedTable, Score, TableCell
from tests.support.doc_examples import EXAMPLES
from tests.support.fake_results import (
    SPECIAL_CHARACTERS,
    evaluate_results,
    format_results,
    get_claimed_score,
    make_results,
    write_files,
)
from tests.support.processes import ROOT, run_command

pytestmark = pytest.mark.usefixtures("study")
requires_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="requires pdflatex and pdftotext",
)
PDFLATEX_COMMAND = ("pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex")


def make_random_results(table_name, scale):
    """Return results with scores of up to three digits, in which about 4% of the runs diverged."""
    rng = random.Random(table_name)

    def sample_scores():
        scores = {key: rng.random() for key in ("kid", "precision", "recall", *MEMORIZATION_KEYS)}
        if rng.random() <= 0.04:
            return None
        percentages = {key: 100 * scores[key] for key in scores if "acc" in key or "gap" in key}
        return scores | percentages | {"fd": rng.gauss(100, 15)}

    return make_results(table_name, lambda *_: [sample_scores() for _ in range(3)], scale)


def make_two_column_table(rows):
    return FormattedTable("x", "Caption.", [ColumnHeading("a"), ColumnHeading("b")], [rows], 1)


def write_long_table():
    rows = [[TableCell(f"row{index}."), TableCell("1")] for index in range(100)]
    Path("long.tex").write_text(render_latex(make_two_column_table(rows)))


def make_special_character_table():
    text = SPECIAL_CHARACTERS
    rows = [[TableCell("[x] *"), TableCell(text, bold=True)], [TableCell("*"), TableCell("1")]]
    header = [ColumnHeading("a"), ColumnHeading("λ_R")]
    return FormattedTable(text, text, header, [rows], 1, note=text)


def compile_article(body, options="twocolumn", packages="booktabs"):
    """Compile an article, assert that nothing overflows the page, and return its text."""
    Path("paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{{packages}}}"
        rf"\begin{{document}}Text. {body}\end{{document}}"
    )
    assert not re.findall(r"Overfull.*|Float too large.*", run_command(*PDFLATEX_COMMAND))
    return run_command("pdftotext", "-layout", "paper.pdf", "-")


@requires_latex
@pytest.mark.slow
def test_every_table_fits_one_column_and_two_column_articles():
    study = Study()
    demo_names = [table.name for table in study.resolve_tables("demo") if not table.network]
    demo_results = [make_random_results(name, "demo") for name in demo_names]
    small_results = [make_random_results(name, "small") for name in ("table3", "data_sizes")]
    tables = [format_results(results) for results in demo_results + small_results]
    for table in tables:
        Path(f"{table.name}.tex").write_text(render_latex(table))
    job_spec = make_table_job_spec(study, study.resolve_table("demo", "table2"))
    write_files(Path(), render_network_table(job_spec, None).text_files)
    write_files(Path(), render_verdict_text(evaluate_results(*demo_results)))

    names = [table.name for table in tables] + ["table2", "claims", "verdicts"]
    body = "".join(rf"\input{{{name}}}" for name in names)
    cells = [cell for table in tables for block in table.blocks for row in block for cell in row]
    means = {cell.text.split()[0] for cell in cells if re.match(r"\d+\.\d+", cell.text)}
    assert len(means) > 100
    for options in ("twocolumn", "10pt", "11pt", "12pt"):
        text = compile_article(body, options)
        assert [mean for mean in means if mean not in text] == []
        assert text.count("This scale cannot test the paper. The") == 2


@requires_latex
@pytest.mark.parametrize(
    ("options", "size"), [("twocolumn", r"width=\columnwidth"), ("onecolumn", "scale=1")]
)
def test_committed_results_fit_article(options, size):
    directory = Path(shutil.copytree(ROOT / "results/small", "small"))
    tables = [path for path in sorted(directory.glob("*.tex")) if ".tabular" not in path.name]
    figures = [path for path in sorted(directory.glob("*.pdf")) if ".samples" not in path.name]
    assert tables
    body = [rf"\input{{{path}}}\clearpage" for path in tables]
    for path in figures:
        body.append(rf"\begin{{figure}}\includegraphics[{size}]{{{path}}}\end{{figure}}")
    text = compile_article(" ".join(body), options, "booktabs, graphicx")
    assert len(re.findall(r"Table \d+:", text)) == len(tables)


@requires_latex
@pytest.mark.parametrize(("name", "expected"), [("table3", "Narrow"), ("readings", "Wide")])
def test_table_spans_both_columns_only_if_wider_than_one(name, expected):
    Path("table.tex").write_text(render_latex(format_results(make_results(name, lambda *_: 12))))
    width_probe = r"\def\caption#1{\ifdim\linewidth>0.6\textwidth Wide\else Narrow\fi\par}"
    assert expected in compile_article(width_probe + r"\input{table}")


@requires_latex
def test_table_adds_no_space_to_surrounding_paragraph():
    write_long_table()
    assert "beforeafter" in compile_article(r"before\input{long}after")


@requires_latex
def test_block_longer_than_page_continues_in_another_float():
    write_long_table()
    row_numbers = re.findall(r"row(\d+)", compile_article(r"\input{long}"))
    assert row_numbers == [str(index) for index in range(100)]


@requires_latex
def test_special_characters_are_escaped():
    table = make_special_character_table()
    Path("float.tex").write_text(render_latex(table))
    Path("bare.tex").write_text(render_tabular(table))
    text = compile_article(r"\input{float}\begin{table*}\input{bare}\caption{Mine}\end{table*}")
    for substring in ("|<i>|", "$x$", "5%"):
        assert text.count(substring) == 4
    assert "λR" in text
    assert "Table 2: Mine" in text


def test_bare_tabular_has_no_float():
    tabular = render_tabular(make_special_character_table())
    assert "caption" not in tabular
    assert r"\begin{table" not in tabular


def test_standard_deviation_is_small_and_not_bold():
    row = [TableCell("x"), TableCell(Score(12.3, 0.4, digits=2), bold=True)]
    assert r"\textbf{12.30}{\scriptsize$\pm$0.40}" in render_tabular(make_two_column_table([row]))


def test_annotation_starts_new_line():
    row = [TableCell("x"), TableCell(Score(1, digits=1), annotations=("1 of 2 seeds",))]
    assert r"1.0\\(1 of 2 seeds)" in render_tabular(make_two_column_table([row]))


@requires_latex
def test_documented_article_compiles():
    results = make_results("table3", get_claimed_score, "demo")
    write_files(
        Path("results/demo"), render_score_text(results, []) | render_score_figures(results)
    )
    Path("paper.tex").write_text(EXAMPLES["tables", "In LaTeX"][0].code)
    assert "Overfull" not in run_command(*PDFLATEX_COMMAND)
    text = run_command("pdftotext", "paper.pdf", "-")
    assert text.count("12.10") == 2
    assert "Figure 1" in text


def test_long_label_that_fits_is_not_broken():
    label = "my_experimental_perturbations.py:channel_noise"
    latex = render_tabular(make_two_column_table([[TableCell(label), TableCell("1")]]))
    assert label in latex.replace(r"{\_}", "_")


def test_word_that_exceeds_its_column_is_broken_only_across_lines():
    latex = render_tabular(make_two_column_table([[TableCell("x"), TableCell("z" * 50)]]))
    assert re.findall(r"z[z ]*z", latex) == ["z" * 23, "z" * 23, "z" * 4]
