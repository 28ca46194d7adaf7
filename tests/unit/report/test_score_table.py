"""The layout and the cells of score tables, from synthetic scores."""

from pathlib import Path

import pytest

from pconv.config.claims import load_published
from pconv.config.study import Study
from pconv.errors import UserError
from tests.support.doc_examples import EXAMPLES
from tests.support.fake_results import (
    evaluate_results,
    format_results,
    get_claimed_score,
    make_results,
)
from tests.support.files import append_text, replace_text

pytestmark = pytest.mark.usefixtures("study")
SCALE_PATH = "params/scales/tiny.yaml"


def get_row_texts(table):
    return [[cell.text for cell in row] for block in table.blocks for row in block]


def get_header_texts(table):
    return [heading.text for heading in table.header]


def add_published_value(table_name, metric_key):
    fields = f"table: {table_name}, cells: {{layer: Conv}}, metric: {metric_key}"
    append_text("params/claims.yaml", f"  - {{{fields}, mean: -3.5, source: Fake}}\n")


def test_table3_has_one_column_per_ratio():
    table = format_results(make_results("table3", get_claimed_score))
    assert get_header_texts(table) == ["Layer", "λ_R = 0.1", "λ_R = 0.2", "λ_R = 0.3", "λ_R = 0.4"]
    assert get_row_texts(table)[0] == ["Conv", *["15.00 ± 0.10"] * 4]


def test_best_score_per_column_is_bold():
    (rows,) = format_results(make_results("table3", get_claimed_score)).blocks
    bold_means = [cell.value.format_mean() for row in rows for cell in row if cell.bold]
    assert bold_means == ["12.10", "12.20", "12.30", "12.40"]


def test_cell_with_diverged_run_is_annotated_instead_of_bold():
    results = make_results("table6", lambda layer, _: 9 if layer == "Conv" else [1, None, 3])
    conv_row, pconv_row = format_results(results).blocks[0]
    assert pconv_row[1].text == "2.00 ± 1.41 (2 of 3 seeds; others diverged)"
    assert not pconv_row[1].bold
    assert conv_row[1].bold


def test_unfinished_cell_is_annotated_as_interim():
    scores = {"Hinge": [1, 2, 3], "LSGAN": [4, 6], "Cross-entropy": []}
    table = format_results(make_results("table6", lambda _, loss: scores[loss]))
    assert get_row_texts(table)[0] == ["Conv", "5.00 ± 1.41 (interim: 2 of 3 seeds)", "2.00 ± 1.00"]


@pytest.mark.parametrize(("rows", "block_count"), [("[layer]", 2), ("[metric, layer]", 9)])
def test_table_with_column_axis_shows_only_auc_unless_metric_is_an_axis(rows, block_count):
    replace_text("params/datasets.yaml", "size: 8}", "size: 8, reserve: 4}")
    entries = f"memorization: true, seeds: [0, 1], rows: {rows}"
    append_text(SCALE_PATH, f"tables: {{data_sizes: {{{entries}}}}}")
    table = format_results(make_results("data_sizes", scale="tiny"))
    assert len(table.header) == 2 + 3
    assert [len(block) for block in table.blocks] == [2] * block_count
    assert ["AUC", "PConv"] in [row[:2] for row in get_row_texts(table)]


@pytest.fixture
def table7_results():
    """Results of Table 7, in which one published value has a standard deviation."""
    replace_text("params/claims.yaml", "fid: 50.42", "fid: 50.42\n    std: 0.25")
    return make_results("table7")


def test_published_values_have_separate_rows(table7_results):
    table = format_results(table7_results)
    assert [row for row in get_row_texts(table) if "published" in row[1]] == [
        [model, f"{layer}, published FID", "", "", "", value]
        for model in ("GAN", "cGAN")
        for layer, value in (("Conv", "58.59"), ("PConv", "50.42 ± 0.25"))
    ]
    assert len(table.blocks) == 2
    assert "Published figures: arXiv 2101.10841v1" in table.note


def test_comparisons_quote_published_values(table7_results):
    actual = [
        (comparison.first, comparison.published, comparison.source[:18])
        for comparison in evaluate_results(table7_results).comparisons
        if comparison.published
    ]
    assert actual == [
        (f"{model}, tiny-ImageNet, PConv", "FID 50.42 ± 0.25 against 58.59", "arXiv 2101.10841v1")
        for model in ("GAN", "cGAN")
    ]


@pytest.mark.parametrize("text", ["13", "13.0", "13.10", "13.000", "1234.5678", "0.00001"])
def test_published_value_is_printed_as_typed(text):
    replace_text("params/claims.yaml", "fid: 50.42", f"fid: {text}\n    std: 0.50")
    rows = get_row_texts(format_results(make_results("table7")))
    assert ["GAN", "PConv, published FID", "", "", "", f"{text} ± 0.50"] in rows


@pytest.mark.parametrize("field", ["fid: high", "fid: .nan", "fid: true", "fid: 1\n    std: -1"])
def test_invalid_published_value_is_rejected(field):
    replace_text("params/claims.yaml", "fid: 50.42", field)
    with pytest.raises(UserError, match=r"published\.1\.(fid|std): .*must"):
        load_published(Study(), Study().resolve_table("paper", "table7"))


@pytest.mark.parametrize("layer", ["Conv", "PConv"])
def test_comparison_names_the_only_operand_with_a_published_value(layer):
    entry = f"table: table8, cells: {{layer: {layer}}}, fid: 13.0, source: Fake"
    append_text("params/claims.yaml", f"  - {{{entry}}}\n")
    comparisons = evaluate_results(make_results("table8")).comparisons
    comparison = next(comparison for comparison in comparisons if comparison.table == "table8")
    operand = comparison.first if layer == "PConv" else comparison.second
    assert comparison.published == f"FID 13.0 for {operand}"


def test_published_value_can_be_memorization_metric():
    add_published_value("table4", "gap")
    rows = get_row_texts(format_results(make_results("table4")))
    assert ["Gap, points, published", "−3.5", "", ""] in rows


def test_published_value_adds_label_column_to_table_without_row_axes():
    add_published_value("pair", "fd")
    append_text(SCALE_PATH, "tables: {pair: {rows: [], columns: [layer]}}")
    table = format_results(make_results("pair", scale="tiny"))
    assert get_header_texts(table) == ["", "Conv", "PConv"]
    assert get_row_texts(table)[1] == ["Two layers, published FID", "−3.5", ""]


def test_invalid_claim_does_not_affect_published_values():
    replace_text("params/claims.yaml", "table: table3", "table: missing")
    assert len(load_published(Study(), Study().resolve_table("paper", "table7")).published) == 2


def test_missing_claims_file_gives_no_published_values():
    Path("params/claims.yaml").unlink()
    assert not load_published(Study(), Study().resolve_table("paper", "table7")).published


@pytest.mark.parametrize(
    ("conv_cells", "expected"),
    [
        ("layer: Conv", ["1.00", "1.00"]),
        ("{layer: Conv, loss: Hinge}", ["1.00", "1.00"]),
        ("{layer: Conv, loss: LSGAN}", ["1.00", "–", "–"]),
        ("{layer: Conv, loss: [LSGAN, Hinge]}", ["1.00", "2.00", "2.00"]),
    ],
)
def test_cell_without_value_on_column_axis_is_shown(conv_cells, expected):
    cells = f"[{conv_cells}, {{layer: PConv, loss: Hinge, ratio: [0.1, 0.2]}}]"
    append_text(SCALE_PATH, f"tables: {{pair: {{columns: [loss, ratio], cells: {cells}}}}}")
    scores = iter(range(1, 5))
    table = format_results(make_results("pair", lambda *_: [next(scores)], "tiny"))
    assert [text[:4] for text in get_row_texts(table)[0]] == ["Conv", *expected]
    headings = ["LSGAN", "Hinge, λ_R = 0.1", "Hinge, λ_R = 0.2"]
    assert get_header_texts(table)[1:] == headings[-len(expected) :]


def test_documented_table_definition_builds():
    append_text("params/tables.yaml", EXAMPLES["tables", "Defining a table"][0].code)
    table = format_results(make_results("ratios"))
    assert get_header_texts(table) == ["Layer", "λ_R = 0.05", "λ_R = 0.5"]
    assert len(table.blocks[0]) == 3
    assert table.note.startswith("Neither layer was tuned.")
