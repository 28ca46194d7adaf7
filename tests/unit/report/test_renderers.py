"""The Markdown, CSV and HTML renderers."""

import html

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pconv.report.html_report import render_html_report
from pconv.report.tables.csv_export import render_csv
from pconv.report.tables.markdown import render_markdown
from pconv.report.tables.model import ColumnHeading, FormattedTable, TableCell
from tests.support.fake_results import evaluate_results, get_claimed_score, make_results
from tests.support.files import replace_text


def render_report(evaluation):
    return render_html_report(evaluation, [])


@given(st.text("ab1 _*|<>[]()`\\&#$~=!;", min_size=1).map(str.split).filter(bool).map(" ".join))
def test_markdown_escapes_markup(text):
    header = [ColumnHeading("h"), ColumnHeading(text)]
    table = FormattedTable("x", f"x {text}", header, [[[TableCell(text), TableCell("1")]]], 1)
    rendered = MarkdownIt("js-default", {"html": True}).render(render_markdown(table))
    assert rendered.count(f">{html.escape(text)}</t") >= 2
    assert f"<p>x {html.escape(text)}</p>" in rendered


def test_csv_escapes_formulas():
    frame = pd.DataFrame({"=name": ["=1+1", "@x", 'a,"b"', "-0.5"], "value": [-1, 2, 3, 4]})
    assert render_csv(frame) == '\'=name,value\n\'=1+1,-1\n\'@x,2\n"a,""b""",3\n-0.5,4\n'


def test_html_report_escapes_markup(study):
    replace_text("params/tables.yaml", "PConv against spatial dropout", r"<script>$\x$</script>")
    replace_text("params/claims.yaml", "PConv beats Conv", r"<script>$\x$</script>")
    results = make_results("table3", get_claimed_score, "demo")
    report = render_report(evaluate_results(results, scale="<b>"))
    assert "<script>" not in report
    assert "&lt;script&gt;" in report
    assert "The &lt;b&gt; scale" in report


def test_html_report_of_unfinished_table_is_marked_interim(study):
    scores = {"Hinge": [1, 2, 3], "LSGAN": [4, 6], "Cross-entropy": []}
    report = render_report(evaluate_results(make_results("table6", lambda _, loss: scores[loss])))
    assert "Interim: 2 of 6 cells have finished, and 10 of 18 runs." in report
    markers = (
        "Interim: the claims wait",
        "our assumption",
        "“PConv beats Conv” is not run",
        "<img",
        "<table",
    )
    offsets = [report.index(marker) for marker in markers]
    assert offsets == sorted(offsets)
