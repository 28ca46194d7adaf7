"""Kill a table's build at random times, and compare its outputs with an uninterrupted build's.

    python -m scripts.kill_build [KILL_COUNT]

Each kill occurs within the first third of the uninterrupted build's duration. If a build finishes
while kills remain, it is compared, and a new build starts.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.factories import make_study
from tests.support.files import append_text, read_weight_files, replace_text
from tests.support.processes import start_process, wait_for_process

COMMAND = ("snakemake", "--cores", "8", "results/tiny/table4.csv")
DEFAULT_KILL_COUNT = 30
KILL_METHODS = {
    "SIGKILL": (os.killpg, signal.SIGKILL),
    "SIGKILL, to Snakemake only": (os.kill, signal.SIGKILL),
    "SIGTERM": (os.killpg, signal.SIGTERM),
    "SIGTERM, to Snakemake only": (os.kill, signal.SIGTERM),
    "Ctrl-C": (os.killpg, signal.SIGINT),
}


def create_study(directory: Path) -> Path:
    scale_file = make_study(directory) / "params/scales/tiny.yaml"
    replace_text(scale_file, "iterations: 4", "iterations: 500, checkpoint_every: 25")
    append_text(scale_file, "tables: {table4: {cells: [layer: [Conv, PConv]]}}\n")
    return directory


def read_outputs(study: Path) -> dict[str, bytes]:
    """Return the tables, figures and weights. Records are excluded: they contain start times."""
    results = study / "results/tiny"
    paths = [*results.glob("table4.*"), *results.glob("records/grids/[!.]*")]
    return {path.name: path.read_bytes() for path in paths} | read_weight_files(study / "work")


def count_resumptions(study: Path) -> int:
    """Return how many times a run resumed from a checkpoint."""
    run_infos = (json.loads(path.read_text()) for path in (study / "work/runs").rglob("run.json"))
    return sum(attempt["iteration"] > 0 for run_info in run_infos for attempt in run_info["starts"])


def build_with_kills(study: Path, max_kill_count: int, max_delay: float, rng: random.Random) -> int:
    """Restart the build after each kill until it finishes, and return the number of kills."""
    kill_count = 0
    while True:
        process = start_process(*COMMAND, cwd=study)
        delay = rng.uniform(0.2, max_delay)
        with contextlib.suppress(subprocess.TimeoutExpired):
            output, _ = process.communicate(timeout=delay if kill_count < max_kill_count else None)
            assert process.returncode == 0, output
            return kill_count
        method, (send_signal, signal_number) = rng.choice(list(KILL_METHODS.items()))
        send_signal(process.pid, signal_number)
        process.wait()
        kill_count += 1
        print(f"Build {study.name}: {method} after {delay:.1f} s", flush=True)


def main(kill_count: int) -> None:
    rng = random.Random(0)
    build_count, resumption_count, remaining_kills = 0, 0, kill_count
    with tempfile.TemporaryDirectory() as directory_name:
        baseline_study = create_study(Path(directory_name, "baseline"))
        start_time = time.monotonic()
        wait_for_process(start_process(*COMMAND, cwd=baseline_study))
        max_delay = (time.monotonic() - start_time) / 3
        while remaining_kills:
            build_count += 1
            study = create_study(Path(directory_name, str(build_count)))
            remaining_kills -= build_with_kills(study, remaining_kills, max_delay, rng)
            is_identical = read_outputs(study) == read_outputs(baseline_study)
            assert is_identical, f"build {build_count} differs from the baseline"
            resumption_count += count_resumptions(study)
    print(f"{kill_count} kills, {build_count} builds, {resumption_count} resumed checkpoints.")
    print("All tables, figures and weights are identical to the baseline's.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_KILL_COUNT)
