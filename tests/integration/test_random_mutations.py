"""After any sequence of mutations, previews match the build, and a table equals a clean build's.

Each round applies some mutations, builds the table, and commits it to the current git branch. A
build may reject a corrupt file. The test then repairs the file and builds again.
"""

import contextlib
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from pconv.cli import app
from pconv.commands import plan
from pconv.config.study import Study
from pconv.data.subset_builder import build_subsets, rebuild_subsets
from pconv.data.subset_status import is_ready
from pconv.errors import UserError
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.stages import STAGES
from pconv.utils.files import is_valid_json_file, read_json
from tests.support import study_mutations
from tests.support.files import get_modification_times, read_directory
from tests.support.planning import SCALE_PATH, count_jobs, plan_table, resolve_table
from tests.support.processes import TABLE_PATH, parse_job_counts, run_command
from tests.support.study_mutations import FILE_MUTATIONS, LIBRARY_PATH, overwrite_file

REPOSITORY_MUTATIONS = ("switch_branch", "collect_garbage", "collect_garbage_without_scale")
BRANCHES = ("first", "second")
CORRUPTION_PATTERN = "corrupt|differs from its manifest"
# In its last round, `gc` deletes the weights of the branch `first`.
BRANCH_SCHEDULE = [
    ["edit_library"],
    ["switch_branch", "edit_registered_function", "set_samples", "set_curve_interval"],
    ["collect_garbage", "collect_garbage_without_scale"],
]


def sample_schedule(seed, round_count):
    """Return the mutation names of each round: three file edits and one repository operation."""
    rng = random.Random(seed)
    rounds = []
    for _ in range(round_count):
        names = rng.sample(sorted(FILE_MUTATIONS), 3)
        operation = rng.choice(REPOSITORY_MUTATIONS)
        # Switching branches discards uncommitted edits, so it comes first.
        names.insert(0 if operation == "switch_branch" else rng.randrange(4), operation)
        rounds.append(names)
    return rounds


def run_git(*arguments):
    return run_command("git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments)


def invoke_pconv(*arguments):
    """Return a command's standard output, or None if it rejects a corrupt file."""
    result = CliRunner().invoke(app, arguments)
    if isinstance(result.exception, UserError):
        assert re.search(CORRUPTION_PATTERN, str(result.exception))
        return None
    assert result.exit_code == 0, result.exc_info
    return result.stdout


def invoke_snakemake(*arguments):
    command = ["snakemake", "--cores", "2", TABLE_PATH, *arguments]
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert "Traceback" not in process.stdout, process.stdout
    return process


def compute_clean_scores():
    """Return the table's scores, computed by the stage functions in an empty directory."""
    with tempfile.TemporaryDirectory() as directory:
        for name in ("params", "photos"):
            shutil.copytree(name, Path(directory, name))
        for name in ("ideas.py", "helpers.py"):
            shutil.copy(name, directory)
        with contextlib.chdir(directory):
            rebuild_subsets(Study().datasets["mine"])
            scores = []
            for artifacts in map(RunArtifacts, resolve_table().specs):
                for stage_name in ("train", "reference", "sample", "evaluate"):
                    STAGES[stage_name].run(artifacts, [])
                scores.append(read_json(artifacts.score_path)["values"]["fd"])
            return scores


def read_records():
    return list(
        map(read_json, filter(is_valid_json_file, Path("results").glob("*/records/*.json")))
    )


def list_protected_runs():
    """Return the run directories that are unrecorded, or that the checked-out tree names."""
    recorded_runs = [record["run"] for record in read_records()]
    run_rows = "".join(path.read_text() for path in Path("results").rglob("*.runs.csv"))
    specs = resolve_table().specs if Path(SCALE_PATH).exists() else []
    protected_runs = []
    for directory in Path("work/runs").glob("*/*"):
        run_id, digest = directory.parent.name, directory.name[:12]
        info_path = directory / "run.json"
        is_recorded = is_valid_json_file(info_path) and read_json(info_path) in recorded_runs
        is_in_table = any(
            not is_ready(Study().datasets["mine"]) or RunArtifacts(spec).run_directory == directory
            for spec in specs
            if spec.run.id == run_id
        )
        if not is_recorded or is_in_table or re.search(f"{run_id}.*{digest}", run_rows):
            protected_runs.append(directory)
    return protected_runs


def build_and_check_previews():
    """Run the previews and then the build. Return the build's process."""
    arguments = "pair", "--scale", "tiny"
    files = read_directory(".")
    status_output = invoke_pconv("status", *arguments, "--json")
    plan_output = invoke_pconv("plan", *arguments)
    dry_run = invoke_snakemake("--dry-run")
    assert read_directory(".") == files

    weight_times = get_modification_times(".", "generator.safetensors").items()
    build = invoke_snakemake()
    if build.returncode:
        assert re.search(CORRUPTION_PATTERN, build.stdout), build.stdout
        return build
    new_weights = get_modification_times(".", "generator.safetensors").items() - weight_times
    trained_ids = {Path(path).parts[2] for path, _ in new_weights}
    states = {status["run"]: status["state"] for status in json.loads(status_output)}
    waiting_count = list(states.values()).count("waiting")
    for run_id, state in states.items():
        if state not in ("waiting", "failed"):
            assert (run_id in trained_ids) == (state in ("to do", "stopped")), (state, build.stdout)

    expected_count = sum(states[run_id] != "waiting" for run_id in trained_ids)
    assert parse_job_counts(dry_run.stdout).get("train", 0) == expected_count, dry_run.stdout
    partial_count, unstarted_count = re.search(r"pair +\d+ +(\d+) +(\d+)", plan_output).groups()
    assert int(partial_count) + int(unstarted_count) == expected_count, plan_output
    if waiting_count:
        for output in (dry_run.stdout, " ".join(plan_output.split())):
            assert re.search(f"dataset 'mine'.* retrains {waiting_count} run", output), output
    if not parse_job_counts(dry_run.stdout):
        assert not parse_job_counts(build.stdout)
    return build


def check_recorded_curves_are_shown():
    runs_with_curves = {
        (record["run"]["id"], record["run"]["data_digest"][:12])
        for record in read_records()
        if any(measurement["curve"] for measurement in record["measurements"])
    }
    points = pd.read_csv("results/tiny/pair.curve.csv")
    for row in pd.read_csv("results/tiny/pair.runs.csv", dtype=str).itertuples():
        if (row.run, row.digest) in runs_with_curves:
            assert points[points["layer"] == row.layer]["iteration"].nunique() > 1, row


class StudyRepository:
    """The study in the working directory, as a git repository."""

    def __init__(self):
        self.branch = BRANCHES[0]
        self.built_libraries = {}  # by branch, the library's code when its table was built
        self.truncations = []
        self.deleted_run_count = 0
        run_git("init", "--initial-branch", "without-scale")
        run_git("add", "--all", ":!results", f":!{SCALE_PATH}")
        run_git("commit", "--message", "A study without the scale")
        run_git("switch", "--create", self.branch)
        self._commit()

    def _commit(self):
        run_git("add", "--all")
        run_git("commit", "--allow-empty", "--message", "Results")

    def _check_out(self, branch):
        run_git("clean", "-d", "--force")
        run_git("checkout", "--force", branch)

    def _restore_truncated_files(self):
        for path, content, truncated_content in reversed(self.truncations):
            if path.exists() and path.read_bytes() == truncated_content:
                overwrite_file(path, content)

    def switch_branch(self):
        (self.branch,) = set(BRANCHES) - {self.branch}
        if not run_git("branch", "--list", self.branch):
            run_git("branch", self.branch)
        self._check_out(self.branch)

    def collect_garbage(self):
        expected_files = {path: read_directory(path) for path in list_protected_runs()}
        run_directories = list(Path("work/runs").glob("*/*"))
        invoke_pconv("gc", "--delete")
        assert {path: read_directory(path) for path in expected_files} == expected_files
        self.deleted_run_count += sum(not path.exists() for path in run_directories)

    def collect_garbage_without_scale(self):
        self._commit()
        self._check_out("without-scale")
        self.collect_garbage()
        self._check_out(self.branch)
        run_git("reset", "HEAD~")

    def mutate(self, name, rng):
        if name in REPOSITORY_MUTATIONS:
            getattr(self, name)()
        elif truncation := FILE_MUTATIONS[name](rng):
            self.truncations.append(truncation)

    def build_and_commit(self):
        """Build the table, check it, and commit it to the current branch."""
        if build_and_check_previews().returncode:
            self._restore_truncated_files()
            build = build_and_check_previews()
            assert build.returncode == 0, build.stdout
        means = pd.read_csv(TABLE_PATH)["mean"].tolist()
        assert means == pytest.approx(compute_clean_scores(), rel=1e-6)
        check_recorded_curves_are_shown()
        self._commit()
        self.built_libraries[self.branch] = LIBRARY_PATH.read_text()

    def list_branches_that_retrain(self):
        """Return the branches whose committed table can no longer be built without training."""
        branches = []
        for branch, library_code in self.built_libraries.items():
            self._check_out(branch)
            self._restore_truncated_files()
            LIBRARY_PATH.write_text(library_code)
            build_subsets(Study().datasets["mine"])
            if "train" in count_jobs(plan_table()):
                branches.append(branch)
        return branches


@pytest.mark.slow
@pytest.mark.parametrize(
    "schedule",
    [
        pytest.param(sample_schedule(0, 2), id="seed0"),
        pytest.param(BRANCH_SCHEDULE, id="branches"),
        *(pytest.param(sample_schedule(seed, 3), id=f"seed{seed}") for seed in range(1, 13)),
    ],
)
def test_mutated_study_builds_the_same_table_as_a_clean_study(schedule, built, monkeypatch):
    study_mutations.add_user_code_and_curves()
    monkeypatch.setenv("PYTHONPATH", str(LIBRARY_PATH.parent.resolve()), prepend=os.pathsep)
    monkeypatch.syspath_prepend(LIBRARY_PATH.parent.resolve())
    monkeypatch.setattr(plan, "_select_estimator", lambda spec: plan.GpuEstimator())  # no timing
    repository = StudyRepository()
    for round_index, names in enumerate(schedule):
        print(f"Round {round_index}: {', '.join(names)}")  # shown if the test fails
        for name in names:
            # With its own generator, the number of files does not affect later mutations.
            repository.mutate(name, random.Random(f"{schedule}-{round_index}-{name}"))
        repository.build_and_commit()
    repository.collect_garbage()
    assert repository.list_branches_that_retrain() == []
    assert repository.deleted_run_count or schedule != BRANCH_SCHEDULE
