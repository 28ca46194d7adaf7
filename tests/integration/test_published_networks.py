"""Discriminators in the manner of published GANs, as a user's networks."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support import gan_networks
from tests.support.files import append_text
from tests.support.planning import SCALE_PATH
from tests.support.processes import run_snakemake


@pytest.mark.slow
@pytest.mark.parametrize("style", ["stylegan2", "r3gan", "sagan"])
def test_custom_discriminator_builds_table_4(style, study):
    """Neither the 18 training images nor the 2 held-out images are a multiple of the batch size."""
    shutil.copy(gan_networks.__file__, "nets.py")
    networks = {
        "generator": "nets.py:make_generator",
        "discriminator": f"nets.py:make_{style}_discriminator",
    }
    append_text(SCALE_PATH, f"network: {json.dumps(networks)}\n")
    run_snakemake("results/tiny/table4.csv")

    table = pd.read_csv("results/tiny/table4.csv")
    assert set(table["layer"]) == {"Conv", "SDrop", "PConv"}
    assert table["mean"].notna().all()
    runs = [json.loads(path.read_text()) for path in Path("work/runs").rglob("run.json")]
    layer_counts = {run["settings"]["layer"]["kind"]: len(run["perturbed_layers"]) for run in runs}
    assert layer_counts == {"none": 0, "sdrop": 3, "pconv": 3}
