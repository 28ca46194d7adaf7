"""`pconv fid`."""

import json

import numpy as np
import pytest

from pconv.config.schema import EvaluationConfig
from pconv.errors import UserError
from pconv.evaluation.image_sets import compare_image_sets
from tests.support.factories import make_image, write_images
from tests.support.processes import run_command


def compare_with_random_extractor(real_path, fake_path):
    config = EvaluationConfig(extractor="random")
    return compare_image_sets(real_path, fake_path, config, "cpu", include_additional_metrics=False)


@pytest.fixture(scope="module")
def real_directory(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("real"), 9)


@pytest.fixture(scope="module")
def fid_result(real_directory, tmp_path_factory):
    """The JSON output of `pconv fid` for two image directories."""
    fake_directory = write_images(tmp_path_factory.mktemp("fake"), 8, first=20)
    options = "--extractor", "random", "--json", "--all"
    return json.loads(run_command("pconv", "fid", real_directory, fake_directory, *options))


def test_fid_command_reports_all_metrics(fid_result):
    assert fid_result["metric"] == "FD-random"
    assert fid_result["value"] > 0
    assert list(fid_result["further"]) == ["KD-random", "Precision-random", "Recall-random"]


def test_fid_command_warns_about_too_few_images(fid_result):
    assert "8 images are too few" in fid_result["warning"]


def test_array_gives_same_value_as_directory(fid_result, real_directory, tmp_path):
    np.save(tmp_path / "fake.npy", np.stack([make_image(seed) for seed in range(20, 28)]))
    result = compare_with_random_extractor(real_directory, tmp_path / "fake.npy")
    assert result["value"] == pytest.approx(fid_result["value"])


@pytest.mark.slow
def test_timm_prints_nothing_after_error_message(tmp_path):
    write_images(tmp_path, 2)
    output = run_command("pconv", "fid", tmp_path, tmp_path, "--extractor", "timm:absent", ok=False)
    assert output.endswith("`extractor: random` needs no download.\n")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((4, 8, 8, 3), np.float32), "must be uint8"),
        (np.zeros((4, 3, 8, 8), np.uint8), "must be uint8"),
        (np.zeros((1, 8, 8, 3), np.uint8), "at least 2 images"),
        (np.array([{}], object), "is not a valid array"),
    ],
)
def test_invalid_array_is_rejected(array, message, tmp_path):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UserError, match=message):
        compare_with_random_extractor(tmp_path / "a.npy", tmp_path / "a.npy")
