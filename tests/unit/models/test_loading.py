"""`load_generator` with a user-defined generator."""

import json
from pathlib import Path

import pytest
import torch

from pconv import load_generator
from pconv.errors import UserError
from pconv.training import training_loop
from tests.support.factories import make_run_config
from tests.support.processes import ROOT, run_python

GENERATOR_CODE = """\
from torch import nn

open("executed", "w").close()


class Generator(nn.Linear):
    def forward(self, z):
        from shapes import IMAGE_SHAPE

        return super().forward(z).view(-1, *IMAGE_SHAPE).tanh()


def make_generator(size, classes, latent):
    return Generator(latent, 3 * size**2)
"""
# An audit hook cannot be removed, so this needs a process that has not loaded a user function.
INTERPRETER_STATE_CODE = """\
import json, sys
from pathlib import Path
import torch
from pconv import load_generator
from pconv.errors import UserError
from pconv.models.factory import build_generator
from pconv.records.run_info import RunInfo

hooks, states = [], {}
sys.addaudithook = hooks.append  # detects an installation
sys.dont_write_bytecode = False

def save_state(name):
    states[name] = {
        "hook_count": len(hooks), "path": list(sys.path), "no_bytecode": sys.dont_write_bytecode
    }

save_state("initial")
generator = load_generator("run", code="lib/networks.py:make_generator")
generator(torch.zeros(2, generator.latent))
save_state("after_load")

def raise_error(*arguments):
    raise RuntimeError

torch.nn.Linear.reset_parameters, reset_parameters = raise_error, torch.nn.Linear.reset_parameters
try:
    load_generator("run", code="lib/networks.py:make_generator")
except UserError:
    save_state("after_error")
torch.nn.Linear.reset_parameters = reset_parameters

build_generator(RunInfo.load(Path("run")).settings, 0, torch.device("cpu"))
save_state("after_job")
print(json.dumps(states))
"""
FUNCTION_NAME = "lib/networks.py:make_generator"


@pytest.fixture(autouse=True)
def trained_run(subset, tmp_path, monkeypatch):
    """Train the user-defined generator in ./run."""
    monkeypatch.chdir(tmp_path)
    Path("lib").mkdir()
    Path("lib/networks.py").write_text(GENERATOR_CODE)
    Path("lib/shapes.py").write_text("IMAGE_SHAPE = (3, 8, 8)")
    run_config = make_run_config(network={"generator": FUNCTION_NAME}, iterations=1)
    training_loop.train_run(run_config, subset, Path("run"), torch.device("cpu"))
    Path("executed").unlink()


def test_file_named_only_by_stored_run_is_not_executed():
    with pytest.raises(UserError, match="params name no function with that code"):
        load_generator("run")
    assert not Path("executed").exists()


def test_function_passed_as_code_is_trusted():
    assert load_generator("run", code=FUNCTION_NAME)(torch.ones(2, 128)).shape == (2, 3, 8, 8)


def test_renamed_function_in_params_is_trusted():
    Path("lib/networks.py").rename("lib/moved.py")
    Path("params").mkdir()
    Path("params/any.yaml").write_text("network: {generator: lib/moved.py:make_generator}")
    assert load_generator("run").size == 8


def test_only_jobs_change_interpreter_state():
    output = run_python(INTERPRETER_STATE_CODE, env={"PYTHONPATH": str(ROOT)})
    states = json.loads(output.splitlines()[-1])
    assert states["after_load"] == states["initial"]
    assert states["after_error"] == states["initial"]
    assert states["after_job"]["hook_count"] == states["initial"]["hook_count"] + 1
    assert str(Path("lib").resolve()) in states["after_job"]["path"]
    assert states["after_job"]["no_bytecode"]
