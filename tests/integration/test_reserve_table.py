"""A table over training set sizes that is scored against the `reserve` split."""

import shutil

import pandas as pd
import pytest

from tests.support.factories import make_study
from tests.support.files import append_text, replace_text
from tests.support.processes import TABLE_PATH, parse_job_counts, run_snakemake

TABLE = "{cells: [{layer: Conv, images: [4, 50%]}], columns: [images], memorization: true}"


@pytest.fixture(scope="module")
def reserve_study(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("reserve") / "study")
    replace_text(study / "params/datasets.yaml", "photos, size: 8", "photos, size: 8, reserve: 6")
    append_text(
        study / "params/scales/tiny.yaml",
        f"evaluate.reference: reserve\ntables: {{pair: {TABLE}}}\n",
    )
    run_snakemake(cwd=study)
    return study


@pytest.mark.parametrize("text", ["with 6 reserved images", "Trained on 4 or 7 images"])
def test_caption_states_image_counts(text, reserve_study):
    assert text in (reserve_study / "results/tiny/pair.md").read_text()


def test_memorization_is_measured_for_each_size(reserve_study):
    assert pd.read_csv(reserve_study / TABLE_PATH).query("metric == 'auc'")["n"].tolist() == [1, 1]


@pytest.mark.slow
def test_snapshot_interval_set_after_training_does_not_retrain(reserve_study, tmp_path):
    study = shutil.copytree(reserve_study, tmp_path / "study")
    append_text(study / "params/scales/tiny.yaml", "evaluate.every: 2\n")
    assert set(parse_job_counts(run_snakemake(cwd=study))) == {"curves", "aggregate"}
    assert pd.read_csv(study / "results/tiny/pair.curve.csv").empty
