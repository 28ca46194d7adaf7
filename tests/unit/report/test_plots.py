"""Figures, from synthetic scores."""

import io
from dataclasses import replace

import pytest
from matplotlib.markers import CARETRIGHT
from PIL import Image

from pconv.report.plots.dataset_size import plot_effect_by_dataset_size
from pconv.report.plots.forest import plot_forest
from pconv.report.plots.sample_grids import build_tile_rows
from pconv.report.plots.scores import plot_scores
from pconv.report.plots.style import format_label, render_png
from tests.support.fake_results import (
    SPECIAL_CHARACTERS,
    evaluate_results,
    find_verdict,
    get_claimed_score,
    make_results,
    replace_run_fields,
)
from tests.support.files import append_text, replace_text

pytestmark = pytest.mark.usefixtures("study")
SCALE_PATH = "params/scales/tiny.yaml"


def get_plotted_styles(table_name):
    """Return the color and marker of each method in the table's score plot."""
    error_bars = plot_scores(make_results(table_name)).axes[0].containers
    return {bar.get_label(): (bar[0].get_color(), bar[0].get_marker()) for bar in error_bars}


def test_series_style_is_unique_per_method_across_figures():
    figures = [get_plotted_styles(name) for name in ("table3", "table4", "readings")]
    for styles in figures:
        assert len(styles) > 2
        assert len(set(styles.values())) == len(styles)
    for method in ("PConv", "SDrop"):
        assert len({styles[method] for styles in figures}) == 1


def test_score_plot_is_formatted_for_paper_column():
    figure = plot_scores(make_results("table3", get_claimed_score))
    (panel,) = figure.axes
    assert figure.get_figwidth() == 3.25
    assert not figure.get_suptitle()
    assert not panel.get_title()
    assert panel.get_xlabel() == "$λ_{R}$"
    assert panel.get_xscale() == "linear"


@pytest.mark.parametrize("text", [SPECIAL_CHARACTERS, r"$\x$ λ_R", "\\λ_R $", "$a^^b$ λ_R"])
def test_special_characters_are_escaped(text):
    figure = plot_scores(make_results("table6"))
    figure.axes[0].set_xlabel(format_label(text))
    assert Image.open(io.BytesIO(render_png(figure))).width > 0  # invalid mathtext would raise
    assert format_label(text).count(r"\$") == text.count("$")


@pytest.fixture
def sweep_panel():
    """The panel of a learning rate sweep over three decades, whose cells score 1 to 7."""
    axis = "  rate: {title: Rate, setting: train.learning_rate}\n"
    replace_text("params/tables.yaml", "axes:\n", "axes:\n" + axis)
    cells = "{layer: PConv, rate: [1e-5, 1e-4, 1.1e-4, 1e-2]}, {layer: Conv, rate: [1e-5, 1e-4]}"
    append_text(SCALE_PATH, f"tables: {{pair: {{columns: [rate], cells: [{cells}, layer: Conv]}}}}")
    scores = iter(range(1, 8))
    (panel,) = plot_scores(make_results("pair", lambda *_: [next(scores)], "tiny")).axes
    return panel


def test_sweep_plots_every_cell(sweep_panel):
    means = {bar.get_label(): list(bar[0].get_ydata()) for bar in sweep_panel.containers}
    (baseline,) = (line for line in sweep_panel.lines if line.get_label() == "Conv, default")
    assert means == {"PConv": [1, 2, 3, 4], "Conv": [5, 6]}
    assert baseline.get_ydata()[0] == 7


def test_sweep_has_log_axis_without_overlapping_ticks(sweep_panel):
    assert sweep_panel.get_xscale() == "log"
    assert list(sweep_panel.get_xticks()) == [1e-5, 1e-4, 1e-2]


def describe_tiles(results):
    """Return "<title>:<file stem or caption>" for each tile, by row label."""
    return {
        row.label: [
            f"{tile.title}:{tile.grid_path.stem if tile.grid_path else tile.caption}"
            for tile in row.tiles
        ]
        for row in build_tile_rows(results)
    }


def test_sample_figure_has_table_layout():
    results = make_results("table6", lambda *cell: [None] if cell == ("PConv", "Hinge") else 1)
    assert describe_tiles(results) == {
        "Conv": ["Cross-entropy:grid", "LSGAN:grid", "Hinge:grid", "Real images:real"],
        "PConv": [":grid", ":grid", ":diverged"],
    }


def test_real_images_form_row_if_subset_depends_on_column():
    tiles = describe_tiles(make_results("table5"))
    assert list(tiles) == ["Conv", "Conv + DA", "PConv", "Real images"]
    assert tiles["Real images"] == [":real"] * 3


def test_row_of_real_images_has_gaps_for_private_datasets():
    replace_text("params/datasets.yaml", "reader: lsun", "reader: lsun\n    public: true")
    cells = "{layer: [Conv, PConv], dataset: [CIFAR-10, CelebA, LSUN]}"
    append_text(
        "params/tables.yaml", f"  mixed: {{title: M, columns: [dataset], cells: [{cells}]}}"
    )
    results = replace_run_fields(make_results("mixed"), real_grid=None)
    for run in results.runs:
        run.run_info.data_digest = run.spec.run.data.dataset
    assert describe_tiles(results)["Real images"] == [":not on record", ":", ":not on record"]


def test_single_column_of_samples_becomes_row():
    assert describe_tiles(make_results("table4")) == {
        "": ["Conv:grid", "SDrop:grid", "PConv:grid", "Real images:real"]
    }


def test_forest_plot_marks_interval_that_exceeds_axis():
    results = make_results("table8", lambda *_: [18, 20, 22])
    verdict = find_verdict(results)
    verdicts = [verdict, verdict, replace(verdict, high=900)]
    panel = plot_forest(replace(evaluate_results(results), verdicts=verdicts)).axes[0]
    carets = [line.get_xydata().tolist() for line in panel.lines if line.get_marker() == CARETRIGHT]
    assert carets == [[[panel.get_xlim()[1], 2]]]


@pytest.mark.parametrize(
    ("name", "memorization", "expected"),
    [
        ("data_sizes", True, True),
        ("table5", True, True),
        ("data_sizes", False, False),
        ("table6", True, False),
        ("table4", True, False),
    ],
)
def test_dataset_size_figure_requires_memorization_at_several_sizes(name, memorization, expected):
    replace_text("params/datasets.yaml", "size: 8}", "size: 8, parts: true, reserve: 4}")
    append_text(SCALE_PATH, f"tables: {{{name}: {{memorization: {memorization}}}}}")
    figure = plot_effect_by_dataset_size(make_results(name, scale="tiny"))
    assert (figure is not None) == expected


def test_dataset_size_figure_shows_effect_between_scores_and_aucs_of_both_layers():
    replace_text("params/datasets.yaml", "size: 8}", "size: 8, reserve: 4}")
    append_text(SCALE_PATH, "tables: {data_sizes: {memorization: true, seeds: [0, 1]}}")

    def get_scores(layer, image_count):
        excess = 50 / int(image_count) if layer == "Conv" else 0
        return [{"fd": fd * (1 + excess), "auc": 0.5 + excess / 2} for fd in (10, 20)]

    figure = plot_effect_by_dataset_size(make_results("data_sizes", get_scores, "tiny"))
    scores, (effect,), (auc, pconv_auc) = (
        panel.get_legend_handles_labels()[0] for panel in figure.axes
    )
    counts = [100, 500, 2_500]
    assert (effect.get_label(), auc.get_label()) == ("PConv", "Conv")
    assert effect.get_xdata() == pytest.approx(counts, rel=0.05)
    assert [line.get_ydata()[0] for line in scores] == pytest.approx([22.5, 15])
    assert list(pconv_auc.get_ydata()) == [0.5] * 3
    assert effect.get_ydata() == pytest.approx([100 / (1 + 50 / count) - 100 for count in counts])
    assert auc.get_ydata() == pytest.approx([0.5 + 25 / count for count in counts])
