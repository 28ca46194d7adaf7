"""The benchmarks' entry point. No test asserts a duration."""

import importlib
from pathlib import Path

from benchmarks.timing import Row, TimedCommand, UntimedRow


def test_benchmark_writes_a_row_per_result(tmp_path, monkeypatch):
    def yield_rows(study):
        assert (study / "Snakefile").exists()
        command = TimedCommand([], seconds=[1, 2, 9], peak_mb=1500)
        baseline = TimedCommand([], seconds=[3, 4, 45], peak_mb=20)
        yield Row("Timed", command, "Peer", baseline)
        yield UntimedRow("Counted", "7")

    runner = importlib.import_module("benchmarks.__main__")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(runner.BENCHMARKS, "example", yield_rows)
    monkeypatch.setattr(runner, "LIBRARIES", ["torch"])  # only `make benchmark` installs the peer
    runner.main(["example"])
    lines = Path("work/benchmark.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert ["Timed", "Peer", "2.00", "4.00", "3.00", "1,500", "20", ""] in rows
    assert ["Counted", "", "", "", "", "", "", "7"] in rows
