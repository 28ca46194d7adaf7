"""`make demo`: build Table 3 of the scale `quick`, and show a single progress bar."""

import subprocess
import sys
from contextlib import suppress

from pconv.commands.status import collect_statuses
from pconv.config import paths
from pconv.config.study import Study
from pconv.config.tables import ResolvedTable
from pconv.utils.progress import show_progress

SCALE = "quick"
TABLE = "table3"
TRAINING_PERCENT = 70  # approximate percentage of a run's time; the remainder is scoring
POLL_SECONDS = 2
LOG_TAIL_LINE_COUNT = 15


def _estimate_percent_complete(tables: list[ResolvedTable]) -> int:
    percentages: list[float] = []
    statuses, _ = collect_statuses(tables)
    for status in statuses:
        if status.state in ("done", "diverged"):
            percentages.append(100)
        else:
            percentages.append(TRAINING_PERCENT * status.iteration / status.iterations)
    return int(sum(percentages) / len(percentages))


def run_demo(core_count: int) -> None:
    tables = Study().resolve_tables(SCALE, TABLE)
    table_path = paths.get_results_directory(SCALE) / f"{TABLE}.md"
    log_path = paths.LOGS / "demo.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    command = ["snakemake", "--cores", str(core_count), str(table_path)]
    shown_percent = _estimate_percent_complete(tables)
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(command, stdout=log_file, stderr=log_file) as build,
        show_progress(f"Building {table_path}", 100, shown_percent) as advance_progress,
    ):
        while build.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                build.wait(POLL_SECONDS)
            percent = _estimate_percent_complete(tables)
            if percent > shown_percent:
                advance_progress(percent - shown_percent)
                shown_percent = percent
    if build.returncode:
        log_tail = log_path.read_text().splitlines(keepends=True)[-LOG_TAIL_LINE_COUNT:]
        sys.exit("".join(log_tail) + f"See {log_path}.")
    print(f"\n{table_path.read_text('utf-8')}")
    print(f"Figures: {table_path.with_suffix('.png')} and {table_path.with_suffix('.samples.png')}")
