"""The hash of a user function."""

import site
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

from pconv.config.code_hash import hash_user_function
from pconv.config.code_hash_upgrade import find_previous_run_id
from pconv.config.overrides import Overrides
from pconv.config.study import Study
from pconv.errors import UserError
from pconv.models import user_code
from tests.support.factories import make_run_config
from tests.support.files import replace_text

SOURCE = """\
import torch

FLOOR = 0.5

def floor():
    return FLOOR

def idea(x, ratio):
    return x * torch.rand_like(x).clamp(min=floor())
"""
pytestmark = pytest.mark.usefixtures("study")


@pytest.mark.parametrize(
    ("old", "new", "is_equivalent"),
    [
        ("ratio):\n", 'ratio):  # why\n    """What."""\n', True),
        ("0.5", "0.50", True),
        ("import torch\n", "import torch\nimport math\ndef other(): return math.pi\n", True),
        ("x * torch", "x + torch", False),
        ("0.5", "0.6", False),
        ("return FLOOR", "return FLOOR / 2", False),
        ("FLOOR = 0.5", "FLOOR = 0.5\nFLOOR += 1", False),
    ],
)
def test_hash_changes_only_with_the_code_that_the_function_uses(old, new, is_equivalent):
    Path("ideas.py").write_text(SOURCE)
    original_hash = hash_user_function("ideas.py:idea").hash
    run_config = make_run_config(layer={"kind": "ideas.py:idea"})
    replace_text("ideas.py", old, new)
    assert (hash_user_function("ideas.py:idea").hash == original_hash) == is_equivalent
    if not is_equivalent:
        with pytest.raises(UserError, match="edited after this run was planned"):
            user_code.load_user_function(run_config, "layer.kind")


def test_hashing_does_not_execute_the_file():
    Path("ideas.py").write_text(SOURCE + "raise SystemExit\n")
    spec = (
        Study()
        .load_scale("tiny")
        .build_run_spec([Overrides.from_assignments(["layer.kind=ideas.py:idea"])], 0)
    )
    assert spec.run.layer.code == hash_user_function("ideas.py:idea").hash


FUNCTION = "def idea(x, ratio): return TABLE['scale'](x)\n"
REGISTRY = "TABLE = {}\ndef register(f):\n    TABLE[f.__name__] = f\n    return f\n"
REGISTERED = "@register\ndef scale(x): return x * 2\n"
# In each case, the factor 2 affects `idea`, which does not name the code that contains it.
INDIRECT_CODE = {
    "decorator": {"ideas.py": REGISTRY + REGISTERED + FUNCTION},
    "method of an instance": {
        "ideas.py": "class Table(dict):\n    def add(self, f): self[f.__name__] = f\n"
        "TABLE = Table()\n@TABLE.add\ndef scale(x): return x * 2\n" + FUNCTION
    },
    "closure": {
        "ideas.py": "TABLE = {}\ndef into(table): return lambda f: table.update(scale=f)\n"
        "@into(TABLE)\ndef double(x): return x * 2\n" + FUNCTION
    },
    "assignment": {
        "ideas.py": REGISTRY + "def scale(x): return x * 2\n_ = register(scale)\n" + FUNCTION
    },
    "imported registry": {
        "registry.py": REGISTRY,
        "ideas.py": "from registry import register\nfrom registry import TABLE\n"
        + REGISTERED
        + FUNCTION,
    },
    "plugin module": {
        "registry.py": REGISTRY,
        "plugin.py": "from registry import register\n" + REGISTERED,
        "ideas.py": "import plugin\nfrom registry import TABLE\n" + FUNCTION,
    },
    "library registry": {
        "ideas.py": "import timm\nfrom timm.models import register_model\n"
        "@register_model\ndef scale(x): return x * 2\n"
        "def idea(x, ratio): return timm.create_model('scale')(x)\n"
    },
    "patched library": {
        "patch.py": "import torch\ntorch.scale = lambda x: x * 2\n",
        "ideas.py": "import patch\nimport torch\ndef idea(x, ratio): return torch.scale(x)\n",
    },
    "subclass": {
        "ideas.py": "class Base: pass\nclass Scale(Base):\n    def run(x): return x * 2\n"
        "def idea(x, ratio): return Base.__subclasses__()[0].run(x)\n"
    },
    "globals": {
        "ideas.py": "def scale(x): return x * 2\ndef idea(x, ratio): return globals()['scale'](x)\n"
    },
}
UNRELATED_CODE = {
    "library decorator": "@torch.no_grad()\ndef other(x): return x * 2\n",
    "dataclass": "from dataclasses import dataclass\n@dataclass\nclass Other: factor: int = 2\n",
    "wrapper": "def wrap(f): return lambda x: f(x) + FLOOR\n@wrap\ndef other(x): return x * 2\n",
    "other registry": REGISTRY + REGISTERED,
    "subclass": "class Other(torch.nn.Module):\n    @property\n    def factor(self): return 2\n",
    "assignment": "OTHER = torch.ones(2) * floor()\n",
}


def write_files(contents, directory="."):
    for name, content in contents.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_text(content)


def hash_idea():
    return hash_user_function("ideas.py:idea").hash


@pytest.mark.parametrize("case", INDIRECT_CODE)
def test_edit_of_indirectly_used_code_changes_hash(case):
    write_files(INDIRECT_CODE[case])
    original_hash = hash_idea()
    write_files({name: code.replace("* 2", "* 3") for name, code in INDIRECT_CODE[case].items()})
    assert hash_idea() != original_hash


@pytest.mark.parametrize("case", UNRELATED_CODE)
def test_unrelated_code_keeps_the_hash_of_stored_runs(case):
    write_files({"ideas.py": SOURCE + UNRELATED_CODE[case]})
    assert hash_idea() == "c423030825d0"  # from version 0.4.2


@pytest.fixture
def external_directory(tmp_path):
    """A directory outside the study, with a package that ideas.py imports."""
    write_files({"ideas.py": "from lab import K\ndef idea(x, ratio): return x * K\n"})
    package = {"lab/__init__.py": "from .values import K", "lab/values.py": "K = 2"}
    write_files(package, tmp_path / "external")
    return tmp_path / "external"


def add_to_python_path(directory, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(directory))


def add_pth_file(directory, monkeypatch):
    write_files({"lab.pth": str(directory)}, "site-packages")
    monkeypatch.setattr(site, "getsitepackages", lambda: ["site-packages"])


def add_editable_finder(directory, monkeypatch):
    class Finder:
        __module__ = "__editable___lab_finder"

        @staticmethod
        def find_spec(name, path, target=None):
            return PathFinder.find_spec(name, [str(directory)])

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder])


def add_to_sys_path(directory, monkeypatch):
    replace_text("ideas.py", "from", f"import sys\nsys.path.append({str(directory)!r})\nfrom")


@pytest.mark.parametrize(
    "make_importable", [add_to_python_path, add_pth_file, add_editable_finder, add_to_sys_path]
)
def test_edit_of_external_module_changes_hash(make_importable, external_directory, monkeypatch):
    make_importable(external_directory, monkeypatch)
    original_hash = hash_idea()
    replace_text(external_directory / "lab/values.py", "2", "3")
    assert hash_idea() != original_hash


def test_installed_package_on_python_path_does_not_affect_hash(external_directory, monkeypatch):
    original_hash = hash_idea()
    add_to_python_path(external_directory, monkeypatch)
    write_files(
        {"lab-1.dist-info/RECORD": "lab/__init__.py,,\nlab/values.py,,\n"}, external_directory
    )
    assert hash_idea() == original_hash


def test_import_that_hashing_cannot_resolve_is_rejected(external_directory, monkeypatch):
    monkeypatch.syspath_prepend(external_directory)
    with pytest.raises(UserError, match=r"ideas.py:idea reads .*lab/__init__.py.*READS"):
        user_code.load_user_function(make_run_config(layer={"kind": "ideas.py:idea"}), "layer.kind")


def test_previous_run_id_is_found_only_if_it_differs():
    write_files({"ideas.py": REGISTRY + FUNCTION})
    previous_config = make_run_config(layer={"kind": "ideas.py:idea"})
    assert find_previous_run_id(previous_config) is None
    write_files(INDIRECT_CODE["decorator"])
    run_config = make_run_config(layer={"kind": "ideas.py:idea"})
    assert find_previous_run_id(run_config) == previous_config.id
