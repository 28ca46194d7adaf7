"""Which preflight checks run, and how their errors are reported."""

import pytest

from pconv.errors import UserError
from pconv.pipeline import preflight
from pconv.pipeline.preflight import Preflight, TorchChecks
from pconv.utils.subprocesses import SubprocessError
from tests.support.files import append_text, replace_text
from tests.support.planning import SCALE_PATH, plan_table


def test_cpu_jobs_with_random_extractor_need_no_torch_checks(study):
    assert Preflight(is_local=True).select_torch_checks(plan_table().job_specs) == TorchChecks()


@pytest.mark.parametrize(("is_local", "expected"), [(True, {"cuda"}), (False, set())])
def test_devices_are_checked_only_for_local_jobs(is_local, expected, study):
    append_text(SCALE_PATH, "device: cuda\n")
    checks = Preflight(is_local=is_local).select_torch_checks(plan_table().job_specs)
    assert {device for device, _ in checks.devices} == expected


def test_each_check_runs_once_per_build(study, monkeypatch):
    append_text(SCALE_PATH, "device: cuda\n")
    monkeypatch.setattr(preflight, "run_in_subprocess", lambda *_: ["no device"])
    checker, job_specs = Preflight(is_local=True), plan_table().job_specs
    assert checker.collect_errors(job_specs) == ["no device"]
    assert checker.collect_errors(job_specs) == []


def test_missing_source_is_rejected(study):
    replace_text("params/datasets.yaml", "path: photos", "path: nowhere")
    with pytest.raises(UserError, match=r"Nothing was started(?s:.*)nowhere"):
        Preflight(is_local=True).check_jobs(plan_table().job_specs)


def test_crashed_subprocess_is_reported_with_its_exit_status(monkeypatch):
    def raise_subprocess_error(*_):
        raise SubprocessError("ended with exit status -11", -11)

    monkeypatch.setattr(preflight, "run_in_subprocess", raise_subprocess_error)
    (error,) = TorchChecks(devices=(("cuda", False),)).collect_errors_in_subprocess()
    assert "exit status -11" in error
