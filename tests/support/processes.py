"""Running Snakemake, pconv and other commands as a user would."""

import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

lazy from typer.testing import CliRunner

from pconv.errors import UserError
lazy from pconv.cli import app

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {
    "PCONV_NO_DOWNLOAD": "1",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # many containers set it, so every job would recompile pconv
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
}
TABLE_PATH = "results/tiny/pair.csv"


def start_process(*command, cwd=None, env=None, **options):
    return subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | ENVIRONMENT | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )


def wait_for_process(process, ok=True):
    """Return the process's output. It must succeed if and only if `ok`, with no traceback."""
    output, _ = process.communicate(timeout=1800)
    assert (process.returncode == 0) == ok, output
    assert "Traceback" not in output, output
    return output


def run_command(*command, ok=True, **options):
    return wait_for_process(start_process(*command, **options), ok)


def run_snakemake(*arguments, **options):
    return run_command("snakemake", "--cores", "8", *(arguments or [TABLE_PATH]), **options)


def run_python(code, **options):
    return run_command(sys.executable, "-c", code, **options)


def parse_job_counts(output):
    """Return the number of jobs that Snakemake planned, by rule name."""
    if "Job stats:" not in output:
        assert "Nothing to be done" in output, f"Snakemake printed no job stats:\n{output}"
        return {}
    lines = output.split("Job stats:")[1].split("\ntotal")[0].splitlines()[3:]
    job_counts = {rule: int(count) for rule, count in map(str.split, lines)}
    assert job_counts, f"Snakemake's job stats have no rows:\n{output}"
    return job_counts


def run_pconv(*arguments, ok=True):
    """Run a command in this process, to save start-up time. Return its output and error message."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    if result.exception and not isinstance(result.exception, UserError | SystemExit):
        raise result.exception
    output = f"{result.output}{result.exception or ''}"
    assert (result.exit_code == 0) == ok, output
    return output


def wait_until(condition, timeout=120, interval=0.01):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__name__} is false after {timeout} s"
        time.sleep(interval)
