"""Builds from the published CIFAR-10, if it has been downloaded."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pconv.config.paper_protocol import CIFAR10_DIGESTS
from pconv.data.subset import Subset
from tests.support.files import append_text
from tests.support.pinned_values import SMALL_DIGESTS
from tests.support.processes import ROOT, parse_job_counts, run_command, run_snakemake

pytestmark = pytest.mark.slow
CIFAR10_DIRECTORY = ROOT / "data/raw/cifar-10-batches-bin"


@pytest.fixture
def study_with_cifar10(study):
    if not CIFAR10_DIRECTORY.exists():
        pytest.skip(f"needs {CIFAR10_DIRECTORY}")
    shutil.copytree(CIFAR10_DIRECTORY, study / "data/raw" / CIFAR10_DIRECTORY.name)


def test_pinned_subsets_are_built_and_restored_without_their_source(study_with_cifar10, tmp_path):
    def load_verified_subsets(study):
        subsets = {
            split: Subset.load_if_exists(study / "data/subsets/cifar10" / split)
            for split in CIFAR10_DIGESTS
        }
        for split, subset in subsets.items():
            subset.verify_digest()
            assert subset.digest == CIFAR10_DIGESTS[split]
        return subsets

    run_command("dvc", "repro")
    assert "Running stage 'subset@" not in run_command("dvc", "repro")
    subsets = load_verified_subsets(Path())
    class_sizes = {
        split: set(np.bincount(subset.load_labels())) for split, subset in subsets.items()
    }
    assert list(class_sizes.values()) == [{5000}, {4000}, {1000}, {2500}, {1250}]
    keys = {split: set(subset.load_keys()) for split, subset in subsets.items()}
    assert keys["train"] ^ keys["heldout"] == keys["all"]
    assert keys["quarter"] < keys["half"]
    assert parse_job_counts(run_snakemake("-n", "results/table3.csv"))["train"] == 51

    run_command("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    run_command("dvc", "push")
    ignore_untracked = shutil.ignore_patterns("data", "cache", "tmp", "work")
    clone = Path(shutil.copytree(".", tmp_path / "clone", ignore=ignore_untracked))
    run_command("dvc", "pull", cwd=clone)
    shutil.rmtree("data/raw")
    for study in (Path(), clone):
        run_command("dvc", "repro", cwd=study)
        load_verified_subsets(study)


def test_small_scale_subsets_have_the_pinned_digests(study_with_cifar10):
    run_command("dvc", "repro", "subset@cifar10_reserved")
    directory = Path("data/subsets/cifar10_reserved")
    assert {
        split.name: Subset.load_if_exists(split).digest for split in directory.iterdir()
    } == SMALL_DIGESTS


def test_full_size_networks_pass_through_every_rule(study_with_cifar10):
    Path("params/scales/full.yaml").write_text(
        "extends: paper\ndevice: cpu\nseeds: [0]\ntrain: {iterations: 2}\n"
        "evaluate: {samples: 32, extractor: 'timm:inception_v3.tv_in1k'}\n"
        "datasets: {cifar10: {subset: few}}\ntables: {table4: {cells: [layer: PConv]}}\n"
    )
    append_text("params/datasets.yaml", "  few: {reader: cifar10, size: 32, per_class: 10}\n")
    run_snakemake("results/full/table4.csv", env={"HF_HUB_OFFLINE": "0"})
    means = pd.read_csv("results/full/table4.csv", index_col="metric")["mean"]
    assert means["FD-inception_v3"] > 0
    assert means.notna().all()
