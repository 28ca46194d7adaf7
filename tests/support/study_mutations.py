"""Random edits of the study in the working directory. Each takes a `random.Random`."""

import os
import re
import shutil
from pathlib import Path

from tests.support.factories import make_image
from tests.support.files import append_text, replace_text
from tests.support.planning import SCALE_PATH

LIBRARY_DIRECTORY = Path("../library")  # outside the study, on PYTHONPATH
LIBRARY_PATH = LIBRARY_DIRECTORY / "mutated_library.py"
USER_CODE = """\
OPERATIONS = []

def register(function):
    OPERATIONS.append(function)
    return function

@register
def add_offset(x):
    return x + 1 / 2

def idea(x, ratio):
    from helpers import FACTOR
    from mutated_library import DIVISOR
    return OPERATIONS[0](x * FACTOR / DIVISOR)
"""


def add_user_code_and_curves():
    """Give the table `pair` a curve, and a cell whose code is inside and outside the study."""
    Path("ideas.py").write_text(USER_CODE)
    Path("helpers.py").write_text("FACTOR = 2\n")
    LIBRARY_DIRECTORY.mkdir()
    LIBRARY_PATH.write_text("DIVISOR = 5\n")
    replace_text(SCALE_PATH, "samples: 70", "samples: 70, every: 2")
    append_text(SCALE_PATH, "tables: {pair: {cells: [layer: [Conv, ideas.py:idea]]}}\n")


def make_substitution(path, template, values):
    """Return a mutation that replaces the number in `template` with another of `values`."""

    def substitute(rng):
        text = Path(path).read_text()
        old_text = re.search(re.escape(template).replace(r"\{\}", r"\d+"), text)[0]
        new_texts = [new_text for new_text in map(template.format, values) if new_text != old_text]
        replace_text(path, old_text, rng.choice(new_texts))

    return substitute


def set_per_class(rng):
    path = Path("params/datasets.yaml")
    path.write_text(re.sub("photos, .*}", "photos, size: 8, per_class: 9}", path.read_text()))


def choose_file(rng):
    """Choose a file type, and then a file, so that rare types are chosen as often as others."""
    paths_by_type = {}
    for directory in ("data", "results", "work"):
        for path in sorted(Path(directory).rglob("*")):
            if path.is_file() and path.suffix not in (".log", ""):
                paths_by_type.setdefault((path.parts[:2], path.suffix), []).append(path)
    return rng.choice(paths_by_type[rng.choice(sorted(paths_by_type))])


def replace_image(rng):
    make_image(rng.choice([0, 99])).save("photos/000.png")


def shift_modification_times(rng):
    for path in sorted(Path().rglob("*")):
        timestamp = path.stat().st_mtime + rng.choice([-9, 9]) * 3600
        os.utime(path, (timestamp, timestamp))


def delete_file(rng):
    choose_file(rng).unlink()


def truncate_file(rng):
    """Return the path, the original content and the truncated content."""
    path = choose_file(rng)
    content = path.read_bytes()
    truncated_content = content[: len(content) // 2]
    overwrite_file(path, truncated_content)
    return path, content, truncated_content


def overwrite_file(path, content):
    path.unlink()  # it may be a link into DVC's cache
    path.write_bytes(content)


def delete_directory(rng):
    names = ["work", "work/runs", "data", "data/subsets", ".snakemake", "results/tiny/records"]
    shutil.rmtree(rng.choice(names), ignore_errors=True)


FILE_MUTATIONS = {
    "set_iterations": make_substitution(SCALE_PATH, "iterations: {}", [4, 5]),
    "set_samples": make_substitution(SCALE_PATH, "samples: {}", [70, 71]),
    "set_curve_interval": make_substitution(SCALE_PATH, "every: {}", [2, 3]),
    "set_seeds": make_substitution(SCALE_PATH, "seeds: [{}]", [0, 1]),
    "set_per_class": set_per_class,
    "edit_helper": make_substitution("helpers.py", "FACTOR = {}", [2, 3]),
    "edit_registered_function": make_substitution("ideas.py", "x + 1 / {}", [2, 3]),
    "edit_library": make_substitution(LIBRARY_PATH, "DIVISOR = {}", [5, 7]),
    "replace_image": replace_image,
    "shift_modification_times": shift_modification_times,
    "delete_file": delete_file,
    "truncate_file": truncate_file,
    "delete_directory": delete_directory,
}
