"""A recorded curve survives changes to the evaluation settings."""

import shutil

import pandas as pd
import pytest

from pconv.analysis.results import load_table_results
from pconv.pipeline.record_index import load_record_index
from pconv.report.plots.training_curves import plot_score_curves
from tests.support.files import append_text, replace_text
from tests.support.planning import SCALE_PATH, resolve_table
from tests.support.processes import run_snakemake
from tests.support.results import RESULTS, record_runs, write_table

CURVE_PATH = RESULTS / "pair.curve.csv"


def build_curve():
    record_runs()
    write_table("curves")
    return pd.read_csv(CURVE_PATH)


@pytest.fixture
def recorded_curve(built):
    """The curve of one run, with 70 samples at iterations 2, 4, 6 and 8."""
    shutil.rmtree("results")
    replace_text(SCALE_PATH, "iterations: 4", "iterations: 8")
    replace_text(SCALE_PATH, "samples: 70", "samples: 70, every: 2")
    append_text(SCALE_PATH, "tables: {pair: {cells: [layer: PConv]}}\n")
    curve = build_curve()
    assert list(curve["iteration"]) == [2, 4, 6, 8]
    return curve


@pytest.mark.parametrize(("old", "new"), [("samples: 70", "samples: 80"), ("every: 2", "every: 3")])
def test_curve_is_retained_with_its_recorded_settings(old, new, recorded_curve, capsys):
    replace_text(SCALE_PATH, old, new)
    assert build_curve().equals(recorded_curve.assign(recorded_settings=old))
    assert f"showing the recorded curves ({old}) of 1 run" in capsys.readouterr().out


@pytest.mark.slow
def test_new_seed_is_not_averaged_with_curves_of_other_settings(recorded_curve):
    replace_text(SCALE_PATH, "samples: 70", "samples: 80")
    replace_text(SCALE_PATH, "seeds: [0]", "seeds: [0, 1]")
    record_runs()
    figure = plot_score_curves(load_table_results(load_record_index("tiny"), resolve_table()))
    lines, labels = figure.axes[0].get_legend_handles_labels()
    assert labels == ["PConv (samples: 70)", "PConv"]
    assert list(lines[0].get_ydata()) == pytest.approx(list(recorded_curve["value"]))


@pytest.mark.slow
def test_multiple_of_the_recorded_interval_selects_its_points(recorded_curve):
    replace_text(SCALE_PATH, "every: 2", "every: 4")
    assert build_curve().equals(recorded_curve.iloc[[1, 3]].reset_index(drop=True))


@pytest.mark.slow
def test_build_prints_why_the_curve_has_other_settings(recorded_curve):
    replace_text(SCALE_PATH, "samples: 70", "samples: 80")
    assert "showing the recorded curves (samples: 70)" in run_snakemake()
