"""Builds on a real Slurm cluster, whose jobs are preempted, time out or are canceled."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support.doc_examples import EXAMPLES
from tests.support.files import append_text, read_weight_files, replace_text
from tests.support.planning import SCALE_PATH
from tests.support.processes import ROOT, TABLE_PATH, run_command, run_snakemake

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        os.geteuid() != 0 or not shutil.which("slurmctld"), reason="needs root and Slurm"
    ),
]
SLOW_LAYER = """\
import os
import time

def slow(x, ratio):
    if "SLURM_JOB_ID" in os.environ:
        time.sleep(0.05)
        with open("calls", "a") as file:
            print(os.environ["SLURM_JOB_ID"], os.environ["CUDA_VISIBLE_DEVICES"], file=file)
    return x / 2
"""
COMMAND = EXAMPLES["clusters", "Slurm"][0].code.strip().replace("results/table3.csv", TABLE_PATH)
BUILD_SCRIPT = f"""
(until [ -s calls ]; do sleep 1; done; sbatch --partition urgent --gpus 2 --wrap 'sleep 1') &
{COMMAND} --set-resources train:runtime=1 \\
    --slurm-init-seconds-before-status-checks 3 --seconds-between-status-checks 3
status=$?
cp /run/slurm/slurmctld.log .
exit $status
"""
TERMINATED_BUILD_SCRIPT = f"""
{COMMAND} --slurm-init-seconds-before-status-checks 3 --seconds-between-status-checks 3 &
until grep -qs '^1,' work/runs/*/*/log.csv; do sleep 1; done
kill -TERM $!
wait $!
echo "exit status $?"
timeout 60 bash -c 'while squeue --noheader | grep -q .; do sleep 1; done'
"""


def test_interrupted_slurm_build_equals_local_build(study, tmp_path):
    Path("ideas.py").write_text(SLOW_LAYER)
    replace_text(SCALE_PATH, "iterations: 4", "iterations: 330")
    append_text(SCALE_PATH, "device: auto\n")
    append_text(SCALE_PATH, "tables: {pair: {cells: [layer: [Conv, ideas.py:slow]]}}\n")
    local_study = shutil.copytree(study, tmp_path / "local")
    run_snakemake(cwd=local_study)

    run_command("bash", ROOT / "scripts/with_local_slurm.sh", "bash", "-c", BUILD_SCRIPT)
    controller_log = Path("slurmctld.log").read_text()
    assert "has been requeued to reclaim resources" in controller_log
    assert "Time limit exhausted" in controller_log
    assert set(pd.read_csv("calls", sep=" ", names=["job", "gpu"])["gpu"]) <= {0, 1}
    run_infos = [json.loads(path.read_text()) for path in Path("work/runs").rglob("run.json")]
    attempts = max((run_info["starts"] for run_info in run_infos), key=len)
    start_iterations = [attempt["iteration"] for attempt in attempts]
    assert len(start_iterations) >= 3
    assert start_iterations == sorted(set(start_iterations))
    assert read_weight_files("work") == read_weight_files(local_study / "work")
    assert Path(TABLE_PATH).read_text() == (local_study / TABLE_PATH).read_text()


def test_sigterm_cancels_slurm_jobs_after_a_checkpoint(study):
    replace_text(SCALE_PATH, "iterations: 4", "iterations: 1e6")
    append_text(SCALE_PATH, "tables: {pair: {cells: [layer: Conv]}}\n")
    script_path = ROOT / "scripts/with_local_slurm.sh"
    output = run_command("bash", script_path, "bash", "-c", TERMINATED_BUILD_SCRIPT)
    assert "Interrupted by SIGTERM" in output
    assert "exit status 143" in output
    assert any(Path("work/runs").rglob("checkpoint-*"))
