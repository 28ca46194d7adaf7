"""Timing processes in turns, and the rows of the result table."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parent.parent
# The environment equivalent of pconv's `configure_malloc`. It about doubles a baseline's speed.
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


@dataclass
class TimedCommand:
    """A command to time, and its measurements."""

    command: list[object]
    environment: dict[str, str] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    peak_mb: float = 0  # of its main process
    output: str = ""

    def start_process(self, study: Path, **options: object) -> subprocess.Popen:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)} | self.environment
        return subprocess.Popen(list(map(str, self.command)), cwd=study, env=environment, **options)

    def poll_process(self, process: subprocess.Popen) -> bool:
        """Sleep for 10 ms, update `peak_mb`, and return whether `process` is still running."""
        time.sleep(0.01)
        if process.poll() is not None:
            return False
        if match := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            self.peak_mb = max(self.peak_mb, int(match[1]) * 1024 / 1e6)
        return True

    def format_measurements(self) -> tuple[str, str]:
        """Return the median seconds and the peak memory."""
        return f"{median(self.seconds):.2f}", f"{self.peak_mb:,.0f}"


def make_pconv_command(*arguments: object) -> TimedCommand:
    return TimedCommand(["pconv", *arguments])


def make_baseline_command(*arguments: object) -> TimedCommand:
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.baselines", *arguments]
    return TimedCommand(command, MALLOC_ENVIRONMENT)


def time_commands(study: Path, commands: list[TimedCommand], round_count: int = 3) -> None:
    """Time each command from start to exit, one at a time, `round_count` times."""
    for _ in range(round_count):
        for command in commands:
            with tempfile.TemporaryFile("w+") as output_file:
                start_time = time.perf_counter()
                process = command.start_process(study, stdout=output_file, stderr=output_file)
                while command.poll_process(process):
                    pass
                command.seconds.append(time.perf_counter() - start_time)
                output_file.seek(0)
                command.output = output_file.read()
            if process.returncode:
                sys.exit(command.output)


def _count_log_rows(log_path: Path) -> int:
    return len(log_path.read_bytes().splitlines()[1:]) if log_path.exists() else 0


def _run_turn(
    command: TimedCommand, process: subprocess.Popen, log_path: Path, row_count: int
) -> float:
    """Resume `process` until its log has `row_count` rows, suspend it, and return the seconds."""
    start_time = time.perf_counter()
    process.send_signal(signal.SIGCONT)
    while _count_log_rows(log_path) < row_count:
        if not command.poll_process(process):
            sys.exit(f"{process.args} exited early, possibly out of memory.")
    process.send_signal(signal.SIGSTOP)
    return time.perf_counter() - start_time


def time_iterations(
    study: Path, commands: list[TimedCommand], round_count: int, iterations_per_turn: int
) -> None:
    """Time training commands that take turns, and are suspended in between.

    Each must write a row of log.csv for its first iteration, and at every multiple of
    `iterations_per_turn`. Its first turn is not timed.
    """
    with ExitStack() as stack:
        trainings = []
        for command in commands:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            command.command += ["--out", directory]
            process, log_path = command.start_process(study), directory / "log.csv"
            stack.callback(process.wait)
            stack.callback(process.kill)
            _run_turn(command, process, log_path, min(iterations_per_turn, 2))
            trainings.append((command, process, log_path))
        for _ in range(round_count):
            for command, process, log_path in trainings:
                seconds = _run_turn(command, process, log_path, _count_log_rows(log_path) + 1)
                command.seconds.append(seconds / iterations_per_turn)


@dataclass
class UntimedRow:
    task: str
    note: str

    def format_cells(self) -> list[str]:
        return [self.task, *[""] * 6, self.note]


@dataclass
class Row:
    task: str
    command: TimedCommand
    baseline_name: str = ""
    baseline: TimedCommand | None = None
    note: str = ""

    def format_cells(self) -> list[str]:
        seconds, peak_mb = self.command.format_measurements()
        baseline_seconds = baseline_peak_mb = ratio = ""
        if self.baseline:
            baseline_seconds, baseline_peak_mb = self.baseline.format_measurements()
            pairs = zip(self.baseline.seconds, self.command.seconds, strict=True)
            ratio = f"{median(baseline / actual for baseline, actual in pairs):.2f}"
        times, peaks = (seconds, baseline_seconds, ratio), (peak_mb, baseline_peak_mb)
        return [self.task, self.baseline_name, *times, *peaks, self.note]
