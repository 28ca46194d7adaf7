"""Building the table `pair` in the test process, and editing its records."""

from pathlib import Path

from pconv.config.study import Study
from pconv.pipeline import report_jobs
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.planner import make_table_job_spec
from pconv.pipeline.record_job import run_record_job
from pconv.pipeline.stages import STAGES
from pconv.records.schema import RunRecord
from pconv.records.store import RecordStore
from tests.support.planning import plan_table, resolve_table

RESULTS = Path("results/tiny")


def _execute_job(job):
    for dependency in job.dependencies:
        _execute_job(dependency)
    if job.key.rule == "record":
        run_record_job(job.spec)
        return
    artifacts, stage = RunArtifacts(job.spec.spec), STAGES[job.key.rule]
    if not stage.is_done(artifacts):
        stage.run(artifacts, [job.spec.spec])


def record_runs(scale="tiny"):
    """Run the planned jobs. The subsets must already be built."""
    for job in plan_table(scale=scale).jobs.values():
        if job.key.rule == "record":
            _execute_job(job)


def write_table(rule="aggregate", scale="tiny"):
    report_jobs.write_results(rule, make_table_job_spec(Study(), resolve_table(scale=scale)))


def load_first_record():
    """Return the path and the content of the only record of the table's first run."""
    run_id = resolve_table().specs[0].run.id
    ((path, record),) = RecordStore("tiny").find_records(RunRecord, run_id).items()
    return path, record
