import pytest

from scripts.check_layers import find_violations


@pytest.mark.parametrize(
    ("module", "statement", "is_allowed"),
    [
        ("training/a.py", "from pconv.models import factory", True),
        ("training/a.py", "from pconv.training.b import c", True),
        ("data/a.py", "lazy from pconv.pipeline.planner import c", False),
        ("evaluation/a.py", "from pconv import training", False),
        ("config/a.py", "def f():\n    import torch.nn", False),
        ("analysis/a.py", "import matplotlib", False),
        ("commands/a.py", "from dvc.api import DVCFileSystem", False),
    ],
)
def test_import_direction_is_enforced(module, statement, is_allowed, tmp_path):
    (tmp_path / module).parent.mkdir()
    (tmp_path / module).write_text(statement)
    assert (not find_violations(tmp_path)) == is_allowed
