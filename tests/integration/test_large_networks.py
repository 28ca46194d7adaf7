"""The paper's networks at 64 px and above, through the standalone commands."""

import json

import numpy as np
import pytest

from tests.support.files import append_text
from tests.support.processes import (
    run_command,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("size", [64, 128, 256, 512])
def test_large_networks_train_sample_and_score(size, study):
    append_text("params/datasets.yaml", f"  large: {{path: photos, size: {size}, parts: false}}\n")
    settings = ["device=cpu", "train.iterations=3", "train.batch=2", "train.d_steps=1"]
    settings += ["evaluate.samples=4", "evaluate.extractor=random"]
    options = ["--dataset", "large", *(f"--set={setting}" for setting in settings)]
    run_command("pconv", "train", *options, "--out", "run")
    run_command("pconv", "sample", "run", "--count", 2, "--out", "samples.npy")
    assert np.load("samples.npy").shape == (2, size, size, 3)
    assert json.loads(run_command("pconv", "evaluate", "run", *options, "--json"))["value"] > 0
