"""An interrupted job leaves the files of a table either all old or all new."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.results import RESULTS, write_table


def read_results():
    return {path.name: path.read_bytes() for path in RESULTS.iterdir() if path.is_file()}


def interrupt_after_third_call(monkeypatch, owner, name):
    function, calls = getattr(owner, name), []

    def call_and_interrupt(*arguments):
        calls.append(function(*arguments))
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(owner, name, call_and_interrupt)


@pytest.fixture
def old_files(built):
    """Replace the content of every file, so that a rebuild changes all of them."""
    for name in read_results():
        (RESULTS / name).write_text("old")
    return read_results()


def test_interruption_while_writing_leaves_all_old_files(old_files, monkeypatch):
    interrupt_after_third_call(monkeypatch, os, "fsync")
    with pytest.raises(KeyboardInterrupt):
        write_table()
    assert read_results() == old_files


def test_interruption_while_renaming_leaves_all_new_files(old_files, monkeypatch):
    interrupt_after_third_call(monkeypatch, Path, "replace")
    with pytest.raises(KeyboardInterrupt):
        write_table()
    new_files = read_results()
    assert new_files.keys() == old_files.keys()
    assert b"old" not in new_files.values()
