"""The constraints that `make` installs with. pip is a stub, so nothing is downloaded."""

import shutil
import sys
from pathlib import Path

import pytest

from pconv.utils.gpus import TORCH_BUILDS
from tests.support.files import replace_text
from tests.support.processes import ROOT, run_command

CONSTRAINTS = (ROOT / "constraints.txt").read_text().splitlines()
TORCH_VERSION = next(line for line in CONSTRAINTS if line.startswith("torch==")).split("==")[1]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scripts").mkdir()
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "scripts/select_constraints.py"):
        shutil.copy(ROOT / name, name)
    run_command(sys.executable, "-m", "venv", "--without-pip", ".venv")
    Path(".venv/bin/pip").write_text('#!/bin/sh\ncp "$4" used-constraints.txt\n')
    Path(".venv/bin/pip").chmod(0o755)


def install_fake_torch(version):
    (site_packages,) = Path(".venv/lib").glob("*/site-packages")
    (directory := site_packages / f"torch-{version}.dist-info").mkdir()
    (directory / "METADATA").write_text(f"Name: torch\nVersion: {version}\n")


def run_make():
    """Return the constraints that pip received."""
    run_command("make", "--always-make", "PYTHON=true", ".venv/installed")
    return Path("used-constraints.txt").read_text().splitlines()


def test_make_upgrades_the_torch_that_it_installed(clone):
    assert run_make() == CONSTRAINTS
    install_fake_torch(TORCH_VERSION)
    replace_text("constraints.txt", f"torch=={TORCH_VERSION}", "torch==99.0")
    assert run_make() == Path("constraints.txt").read_text().splitlines()


@pytest.mark.parametrize("version", ["2.14.1+cu126", f"{TORCH_VERSION}+cpu", "2.15.0"])
def test_make_preserves_a_user_selected_torch(clone, version):
    run_make()
    install_fake_torch(version)
    run_make()
    actual = run_make()
    assert set(actual) - set(CONSTRAINTS) == {f"torch=={version}"}
    build_prefixes = "torch==", "torchvision==", "triton==", "nvidia-", "cuda-"
    assert actual[:-1] == [line for line in CONSTRAINTS if not line.startswith(build_prefixes)]


def test_recommended_torch_builds_span_the_supported_versions():
    newest, oldest = TORCH_BUILDS[0].torch_version, TORCH_BUILDS[-1].torch_version
    assert newest == TORCH_VERSION
    assert f'"torch>={oldest.rpartition(".")[0]}"' in (ROOT / "pyproject.toml").read_text()
