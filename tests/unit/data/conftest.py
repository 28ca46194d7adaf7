import shutil
from pathlib import Path

import pytest


@pytest.fixture
def raw_directory(tmp_path, monkeypatch):
    """data/raw in a new working directory."""
    monkeypatch.chdir(tmp_path)
    Path("data/raw").mkdir(parents=True)
    return Path("data/raw")


@pytest.fixture
def replace_with_archive(raw_directory):
    """A function that replaces a directory in data/raw with its archive."""

    def replace(name, archive_format="zip", archive_name=None):
        archive_path = raw_directory / (archive_name or name)
        shutil.make_archive(archive_path, archive_format, raw_directory, name)
        shutil.rmtree(raw_directory / name)

    return replace
