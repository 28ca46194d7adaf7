"""`pconv doctor`."""

import torch

from tests.support.files import append_text
from tests.support.processes import run_pconv


def test_doctor_reports_validation_when_a_build_can_start(study):
    skipped_tables = "table1, table2, table7, table8, readings, rivals, data_sizes"
    append_text("params/scales/tiny.yaml", f"skip: [{skipped_tables}]\n")
    report = run_pconv("doctor", "--scale", "tiny")
    for text in (torch.__version__.split("+")[0], "Proof: ", "ms eager", "peak", "can start"):
        assert text in report


def test_doctor_lists_missing_requirements(study, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    report = run_pconv("doctor", ok=False)
    for text in ("No CUDA GPU", "cifar-10-binary.tar.gz", "inception-2015", "cannot start"):
        assert text in report
