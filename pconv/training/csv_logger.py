"""log.csv: a run's losses and learning rate over time."""

from collections.abc import Mapping
from pathlib import Path

from pconv.utils.files import write_file

STATISTIC_NAMES = ("d_loss", "g_loss", "learning_rate")
HEADER = f"iteration,seconds,{','.join(STATISTIC_NAMES)}\n"


class CsvLogger:
    def __init__(self, run_directory: Path, completed_iterations: int) -> None:
        """Open the log, and remove truncated rows and those after `completed_iterations`."""
        self.path = run_directory / "log.csv"
        lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
        retained_lines = []
        for line in lines:
            iteration = line.split(b",")[0]
            is_complete_row = line.endswith(b"\n") and iteration.isdigit()
            if is_complete_row and int(iteration) <= completed_iterations:
                retained_lines.append(line)
        write_file(self.path, HEADER.encode() + b"".join(retained_lines))

    def write_row(self, iteration: int, seconds: float, statistics: Mapping[str, float]) -> None:
        """The losses in `statistics` are means over the iterations since the previous row."""
        values = ",".join(f"{statistics[name]:.7g}" for name in STATISTIC_NAMES)
        with self.path.open("a") as file:
            file.write(f"{iteration},{seconds:.3f},{values}\n")
