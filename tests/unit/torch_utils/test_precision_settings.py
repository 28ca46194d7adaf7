"""bfloat16 requirements and TF32 settings."""

import pytest
import torch

from pconv.config.run_spec import RunSpec
from pconv.config.schema import DeviceConfig
from pconv.errors import UserError
from pconv.torch_utils import devices
from tests.support.factories import make_run_config
from tests.support.processes import run_python


def test_mixed_precision_is_rejected_without_bf16(monkeypatch):
    monkeypatch.setattr(devices, "has_bf16", lambda device: False)
    spec = RunSpec(run=make_run_config(precision="mixed"))
    with pytest.raises(UserError, match="precision: fp32"):
        devices.find_device("cpu", spec.needs_bf16)


def test_emulate_bf16_allows_mixed_precision_without_bf16(monkeypatch):
    monkeypatch.setattr(devices, "has_bf16", lambda device: False)
    spec = RunSpec(run=make_run_config(precision="mixed"), machine=DeviceConfig(emulate_bf16=True))
    assert devices.find_device("cpu", spec.needs_bf16) == torch.device("cpu")


def test_full_precision_supports_both_tf32_interfaces():
    code = """
import torch
from pconv.torch_utils.devices import full_precision
x = torch.eye(2)
matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn.conv
for name, value in (("allow_tf32", True), ("fp32_precision", "ieee"), ("fp32_precision", "tf32")):
    setattr(matmul, name, value)
    with full_precision():
        print(matmul.fp32_precision, conv.fp32_precision, (x @ x).sum().item())
    print(getattr(matmul, name), conv.fp32_precision)
"""
    restored = [f"{value} tf32" for value in (True, "ieee", "tf32")]
    lines = run_python(code, env={"PYTHONWARNINGS": "ignore"}).splitlines()
    assert lines[::2] == ["ieee ieee 2.0"] * 3
    assert lines[1::2] == restored
