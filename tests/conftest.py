import os
import shutil
import signal

import pytest
from hypothesis import settings
lazy import torch

from pconv.config.datasets import DatasetConfig
from pconv.data.subset_builder import import_images
from pconv.utils.locks import acquire_lock
from tests.support.factories import make_study, write_images
from tests.support.processes import ENVIRONMENT, run_snakemake

os.environ |= ENVIRONMENT
# A shell's background job ignores SIGINT, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A new study, as the working directory."""
    monkeypatch.chdir(make_study(tmp_path / "study"))
    return tmp_path / "study"


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    shared = tmp_path_factory.getbasetemp()
    directory = (shared if worker_id == "master" else shared.parent) / "built"
    with acquire_lock(directory.with_suffix(".lock"), "the shared study"):
        if not directory.exists():
            run_snakemake(cwd=make_study(directory))
    return directory


@pytest.fixture
def built(built_once, tmp_path, monkeypatch):
    """A copy of a study in which the real Snakemake and DVC have built the table `pair`."""
    monkeypatch.chdir(shutil.copytree(built_once, tmp_path / "moved study's 100%"))
    return tmp_path / "moved study's 100%"


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def subset(tmp_path):
    """Twelve images of 8 px in two classes."""
    write_images(tmp_path / "source/a", 6)
    write_images(tmp_path / "source/b", 6, first=6)
    return import_images(
        DatasetConfig(name="x", path=tmp_path / "source", size=8), tmp_path / "subset"
    )
