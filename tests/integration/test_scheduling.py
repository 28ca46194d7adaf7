"""Builds that are interrupted, fail, run concurrently or share GPUs."""

import json
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from tests.support.factories import slow_case
from tests.support.files import append_text, read_directory, read_weight_files, replace_text
from tests.support.planning import SCALE_PATH
from tests.support.processes import (
    TABLE_PATH,
    parse_job_counts,
    run_pconv,
    run_snakemake,
    start_process,
    wait_for_process,
    wait_until,
)

BUILD_COMMAND = ("snakemake", "--cores", "8", TABLE_PATH)
FAILING_LAYER = """\
import sys

def fail(x, ratio):
    if "stage" not in sys.argv:  # pass the preflight check
        return x
    return 1 / 0
"""
TERMINATING_LAYER = """\
import os, signal, sys

def terminate_once(x, ratio):
    if "stage" in sys.argv and not os.path.exists("terminated"):
        os.mkdir("terminated")
        signal.raise_signal(signal.SIGTERM)
    return x
"""
LOGGING_LAYER = """\
import os, sys
import torch

def log_call(x, ratio):
    if "stage" not in sys.argv:
        return x
    with open("calls", "a") as file:
        print(os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"], torch.get_num_threads(), file=file)
    return x
"""
SIGTERM_WITH_SCHEDULER_LOCK = """
onstart:
    build.start()
    import signal
    with workflow.scheduler._lock:
        signal.raise_signal(signal.SIGTERM)
"""
MANY_SHORT_JOBS = """
rule one:
    output: touch("ones/{number}")

rule many:
    input: expand("ones/{number}", number=range(20))

onsuccess:
    from threading import Timer, enumerate as threads
    print("timers:", sum(isinstance(t, Timer) and not t.finished.is_set() for t in threads()))
"""


def has_checkpoint():
    return any(Path("work/runs").rglob("checkpoint-*"))


def list_log_files():
    return list(Path("work/runs").rglob("log.csv"))


def start_long_build():
    """Return the process of a build in which a run has written its first checkpoint."""
    replace_text(SCALE_PATH, "iterations: 4", "iterations: 400, checkpoint_every: 20")
    shutil.rmtree("work/runs")
    process = start_process(*BUILD_COMMAND)
    wait_until(has_checkpoint)
    return process


def list_resume_iterations():
    run_infos = [json.loads(path.read_text()) for path in Path("work/runs").rglob("run.json")]
    return [attempt["iteration"] for run_info in run_infos for attempt in run_info["starts"][1:]]


def assert_table_is_complete():
    assert len(read_weight_files("work")) == 4
    assert pd.read_csv(TABLE_PATH)["n"].tolist() == [1, 1]


@pytest.mark.slow
def test_killed_build_resumes_from_a_checkpoint(built):
    process = start_long_build()
    os.killpg(process.pid, signal.SIGKILL)
    run_snakemake()
    wait_for_process(process, ok=False)
    assert any(list_resume_iterations())
    assert_table_is_complete()


@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [
        (os.kill, signal.SIGTERM),
        slow_case(os.killpg, signal.SIGTERM),
        slow_case(os.killpg, signal.SIGINT),
    ],
)
def test_signal_saves_a_checkpoint_and_is_not_reported_as_an_error(
    send_signal, signal_number, built
):
    replace_text(SCALE_PATH, "iterations: 4", "iterations: 1e6")
    append_text(SCALE_PATH, "tables: {pair: {cells: [layer: Conv]}}\n")
    shutil.rmtree("work/runs")
    process = start_process(*BUILD_COMMAND, "--retries", 3)
    try:
        wait_until(lambda: any(path.read_text().count("\n") > 1 for path in list_log_files()))
        send_signal(process.pid, signal_number)
        output, _ = process.communicate(timeout=120)
        wait_until(lambda: list_states() == ["stopped"], interval=0.3)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert has_checkpoint()
    assert process.returncode == 128 + signal_number
    assert f"Interrupted by {signal_number.name}. Run the same command to resume." in output
    assert not re.search("Error|Exception|Trying to restart", output), output


@pytest.mark.slow
@pytest.mark.parametrize("kill_snakemake", [True, False], ids=["orphaned", "concurrent"])
def test_second_build_waits_for_running_jobs(kill_snakemake, built):
    process = start_long_build()
    if kill_snakemake:
        os.kill(process.pid, signal.SIGKILL)
    run_snakemake()
    wait_for_process(process, ok=not kill_snakemake)
    assert not list_resume_iterations()
    assert_table_is_complete()


@pytest.mark.slow
def test_dry_run_after_an_edit_does_not_affect_a_running_build(built):
    process = start_long_build()
    replace_text(SCALE_PATH, "iterations: 400", "iterations: 5")
    append_text(SCALE_PATH, "device: cuda\n")
    assert parse_job_counts(run_snakemake("-n", TABLE_PATH))["train"] == 2
    wait_for_process(process)
    assert "400 iterations" in Path("results/tiny/pair.md").read_text()


@pytest.mark.parametrize("visible_gpus", ["7", "3,5"])
@pytest.mark.slow
def test_each_job_has_exclusive_use_of_one_visible_gpu(visible_gpus, built):
    Path("ideas.py").write_text(LOGGING_LAYER)
    replace_text(SCALE_PATH, "seeds: [0]", "seeds: [0, 1]\ndevice: auto")
    replace_text(SCALE_PATH, "iterations: 4", "iterations: 200")
    append_text(SCALE_PATH, "tables: {pair: {cells: [layer: ideas.py:log_call]}}\n")
    run_snakemake(env={"CUDA_VISIBLE_DEVICES": visible_gpus, "OMP_NUM_THREADS": "8"})
    calls = pd.read_csv("calls", sep=" ", names=["pid", "gpu", "threads"], dtype=str)
    assert set(calls["gpu"]) <= set(visible_gpus.split(","))
    assert set(calls["threads"]) == {"1"}
    for _, gpu_calls in calls.groupby("gpu"):  # the calls of two processes never interleave
        is_process_switch = gpu_calls["pid"] != gpu_calls["pid"].shift()
        assert is_process_switch.sum() == gpu_calls["pid"].nunique()


def test_failed_job_ends_the_build_without_retry_or_changed_results(built):
    Path("ideas.py").write_text(FAILING_LAYER)
    before = read_directory("results")
    append_text("params/tables.yaml", "      - layer: ideas.py:fail\n")
    output = run_snakemake(TABLE_PATH, "--retries", 3, ok=False)
    assert "\nideas.py:fail, seed 0 (pair): ideas.py:fail failed (ideas.py, line 6): Zero" in output
    assert "Trying to restart" not in output
    assert read_directory("results") == before


@pytest.mark.slow
def test_terminated_job_is_resubmitted(built):
    Path("ideas.py").write_text(TERMINATING_LAYER)
    append_text("params/tables.yaml", "      - layer: ideas.py:terminate_once\n")
    assert run_snakemake(TABLE_PATH, "--retries", 3).count("Trying to restart") == 1
    assert pd.read_csv(TABLE_PATH)["n"].tolist() == [1, 1, 1]


def get_statuses_by_cell():
    statuses = json.loads(run_pconv("status", "pair", "--scale", "tiny", "--json"))
    return {status["cell"]: status for status in statuses}


def list_states():
    return [status["state"] for status in get_statuses_by_cell().values()]


@pytest.mark.slow
def test_status_distinguishes_all_run_states(built):
    Path("ideas.py").write_text(FAILING_LAYER)
    axis_values = (
        "      Long: {train.iterations: 1e6, train.checkpoint_every: 50}\n"
        "      Unstable: {train.learning_rate: 1e30}\n"
    )
    replace_text("params/tables.yaml", "      SDrop:", f"{axis_values}      SDrop:")
    layers = "[Conv, Unstable, ideas.py:fail, Long]"
    append_text(SCALE_PATH, f"tables: {{pair: {{cells: [layer: {layers}]}}}}\n")
    assert list_states() == ["done", "to do", "to do", "to do"]
    process = start_process(*BUILD_COMMAND, "--keep-going", "--resources", "own_cores=4")
    try:
        wait_until(lambda: list_states() == ["done", "diverged", "failed", "running"], interval=0.3)
        wait_until(lambda: get_statuses_by_cell()["Long"]["iteration"] > 100)
        output = run_pconv("status", "pair", "--scale", "tiny")
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    assert re.search(r"running: iteration [\d,]+ of 1,000,000, .* left, on .*CPU", output)
    assert re.search(r"failed: .*ZeroDivisionError.*\(log: work/logs/train/\w+.log\)", output)
    wait_until(lambda: list_states() == ["done", "diverged", "failed", "stopped"])


def test_sigterm_does_not_deadlock_the_scheduler(built):
    append_text("Snakefile", SIGTERM_WITH_SCHEDULER_LOCK)
    process = start_process("snakemake", "--cores", 8, "--force", TABLE_PATH)
    try:
        wait_until(lambda: process.poll() is not None)
    finally:
        process.kill()
    output, _ = process.communicate()
    assert "Interrupted by SIGTERM" in output


def test_scheduler_has_at_most_one_pending_timer(built):
    append_text("Snakefile", MANY_SHORT_JOBS)
    process = start_process("snakemake", "--cores", 1, "--max-jobs-per-timespan", "100/5s", "many")
    output, _ = process.communicate()
    assert re.search(r"timers: [01]\n", output)
