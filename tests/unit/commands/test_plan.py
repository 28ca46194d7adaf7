"""`pconv plan` for scales that train on a GPU."""

import re
from pathlib import Path

import pytest
import torch

from pconv.commands import plan
from pconv.commands.costs import reference
from pconv.models.factory import build_discriminator, build_generator
from pconv.utils.gpus import GpuInfo
from tests.support.processes import run_pconv, run_python

MEASUREMENTS = reference.GpuMeasurements(
    "Test GPU", "eager", {"fp32": {32: 36.0, 64: 72.0}, "mixed": {32: 18.0}}
)


@pytest.fixture(autouse=True)
def reference_measurements(monkeypatch):
    monkeypatch.setattr(reference, "REFERENCE", MEASUREMENTS)


def plan_core_variant(settings):
    Path("params/scales/variant.yaml").write_text(f"extends: core\n{settings}")
    return run_pconv("plan", "--scale", "variant")


def test_plan_of_a_gpu_scale_does_not_import_torch(study):
    code = (
        "import sys; from pconv.cli import app; app(['plan'], standalone_mode=False); "
        "print('torch' in sys.modules)"
    )
    output = run_python(code)
    assert "GPU-hours" in output
    assert output.endswith("False\n")


def test_plan_names_the_gpu_and_the_extrapolated_sizes(study):
    output = run_pconv("plan")
    assert "GPU-hours (Test GPU)" in output
    assert "`execution: eager`" in output
    assert re.search(r"table3 +0 +0 +51 +25\.5 +[\d.]+ GB", output)  # 51 runs of 30 minutes
    hours = 6 * 2 * (124 + 250) / 64  # a run of 100,000 steps takes 2 hours at 64 px
    assert re.search(rf"table8 +0 +0 +12 +{hours:.1f} +256 px, 512 px", output)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("train.precision: mixed", r" 2\.5 +\d+ MB"),
        ("train.batch: 128", r" 10\.0 +batch or d_steps"),
        ("train.d_steps: 1", r" 1\.9 +batch or d_steps"),  # 17 of 45 passes per image
        ("network.generator: [64, 64, 64, 64]", r" 5\.0 +networks(?s:.*)are not the paper's"),
    ],
)
def test_gpu_hours_follow_the_settings(study, settings, expected):
    assert re.search(expected, plan_core_variant(settings))


def test_auto_device_uses_the_reference_when_a_gpu_is_visible(study, monkeypatch):
    monkeypatch.setattr(plan, "list_visible_gpus", lambda: [GpuInfo("0", "uuid")])
    output = plan_core_variant("device: auto")
    assert "GPU-hours" in output
    assert "no GPU is visible" not in output


@pytest.mark.parametrize("image_size", [32, 256])
def test_weight_sizes_match_the_papers_networks(image_size):
    run_config, device = reference.PAPER_RUNS[image_size], torch.device("cpu")
    networks = build_generator(run_config, 0, device), build_discriminator(run_config, 0, device)
    actual = sum(parameter.nbytes for network in networks for parameter in network.parameters())
    assert reference.estimate_weight_bytes(run_config) == pytest.approx(actual, abs=0.5e6)
