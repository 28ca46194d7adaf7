"""The side effects of submitting jobs."""

from pathlib import Path

import pytest

from pconv.config import paths
from pconv.pipeline.build_session import BuildSession, consume_stop_flag
from pconv.pipeline.job_specs import JobKey, JobSpec, get_sidecar_path
from pconv.utils.files import write_file
from tests.support.processes import run_python

BUILD_DIRECTORY = paths.BUILDS / "test"
KEY = JobKey("reference", "a")
SENTINEL = KEY.get_sentinel_path(BUILD_DIRECTORY)
SPEC = JobSpec(description="First")
TRY_LOCK = """
import fcntl
try:
    fcntl.lockf(open("work/locks/jobs", "a"), fcntl.LOCK_EX | fcntl.LOCK_NB)
except (BlockingIOError, PermissionError):
    print("locked")
"""


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = BuildSession(BUILD_DIRECTORY, is_local=False)
    yield session
    session.close()


def test_changed_spec_is_written_again(session):
    session.submit({KEY: SPEC})
    session.submit({KEY: JobSpec(description="Second")})
    assert JobSpec.load(SENTINEL).description == "Second"


def test_submit_clears_the_failure_of_an_earlier_build(session):
    write_file(paths.get_failure_path(*KEY), "First\ncause")
    session.submit({KEY: SPEC})
    assert not paths.get_failure_path(*KEY).exists()


def test_failure_survives_resubmission_and_is_logged_on_close(session, capsys):
    session.submit({KEY: SPEC})
    write_file(paths.get_failure_path(*KEY), "First\ncause")
    session.submit({KEY: SPEC.model_copy()})
    session.close()
    assert capsys.readouterr().err == "First: cause\n"


def test_job_is_locked_once_it_is_stale(session):
    session.submit({KEY: SPEC}, up_to_date_jobs={KEY})
    assert "locked" not in run_python(TRY_LOCK)
    session.submit({KEY: SPEC})
    assert "locked" in run_python(TRY_LOCK)


def test_close_removes_the_build_directory(session):
    session.submit({KEY: SPEC})
    session.close()
    assert not BUILD_DIRECTORY.exists()


@pytest.mark.parametrize(("has_finished", "expected"), [(True, "FID self-check: a\n"), (False, "")])
def test_self_check_is_logged_for_a_finished_cluster_job(has_finished, expected, session, capsys):
    session.submit({KEY: SPEC})
    write_file(Path("work/logs/reference/a.log"), "progress\nFID self-check: a\n")
    if has_finished:
        SENTINEL.touch()
    session.close()
    assert capsys.readouterr().err == expected


def test_stop_flag_is_consumed_once(session):
    write_file(get_sidecar_path(SENTINEL, "stopped"), "")
    assert [consume_stop_flag(SENTINEL), consume_stop_flag(SENTINEL)] == [True, False]
