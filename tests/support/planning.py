"""Planning and running the jobs of the test study's table `pair` in the test process."""

from collections import Counter

from pconv.config.study import Study
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.planner import plan_table_jobs
from pconv.pipeline.record_job import run_record_job
from pconv.pipeline.stages import STAGES
from pconv.pipeline.study_state import StudyState

SCALE_PATH = "params/scales/tiny.yaml"


def resolve_table(name="pair", scale="tiny"):
    return Study().resolve_table(scale, name)


def plan_table(name="pair", scale="tiny", **options):
    return plan_table_jobs(resolve_table(name, scale), StudyState(), **options)


def count_jobs(plan):
    """Return the number of jobs in `plan`, by rule name."""
    return dict(Counter(key.rule for key in plan.jobs))


def execute_job(job):
    """Run a job and its dependencies in this process."""
    for dependency in job.dependencies:
        execute_job(dependency)
    if job.key.rule == "record":
        run_record_job(job.spec)
    else:
        STAGES[job.key.rule].run(RunArtifacts(job.spec.spec), [])


def execute_plan(plan):
    for job in plan.jobs.values():
        if job.key.rule == "record":
            execute_job(job)
