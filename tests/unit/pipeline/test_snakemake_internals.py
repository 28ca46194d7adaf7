"""The checks and patches of Snakemake's private API."""

import re
from types import SimpleNamespace

import pytest
import snakemake.api  # snakemake.workflow cannot be imported before this module

from pconv.errors import UserError
from pconv.pipeline.snakemake_internals import WorkflowInternals


def test_missing_class_attribute_is_reported_with_the_version(monkeypatch):
    monkeypatch.delattr("snakemake.workflow.Workflow.local_exec")
    with pytest.raises(UserError, match=f"{re.escape(snakemake.__version__)}.*local_exec"):
        WorkflowInternals(None)


def test_missing_instance_attribute_is_reported_with_the_version():
    with pytest.raises(UserError, match=f"{re.escape(snakemake.__version__)}.*forcefiles"):
        WorkflowInternals(SimpleNamespace(dag=None)).force_outputs([])


def test_scheduler_timer_with_another_signature_is_not_patched():
    def schedule_reevaluation(delay, reason):
        pass

    scheduler = SimpleNamespace(_schedule_reevalutation=schedule_reevaluation)
    WorkflowInternals(SimpleNamespace(scheduler=scheduler)).patch_scheduler_timer()
    assert scheduler._schedule_reevalutation is schedule_reevaluation
