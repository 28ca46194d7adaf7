"""Write docs/settings.md from the settings' definitions: python -m scripts.settings_page"""

import inspect
import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from pconv.config.overrides import SECTIONS, SETTING_KEYS
from pconv.config.schema import DeviceConfig, SubsetConfig

PAGE = Path(__file__).parent.parent / "docs/settings.md"
OPENING = """\
# Settings

<!-- Made by `python -m scripts.settings_page` from the comments in pconv/study/settings.py. -->

A [scale](study.md#scales), a table's `set`, an axis's value and `--set` all take these keys.
`train.batch: 8` means `train: {batch: 8}`. The defaults below are those of the code; the `paper`
scale also sets `device: cuda`, `evaluate.resize: tensorflow` and the networks. The keys of
[datasets](data.md#keys-of-a-dataset), [tables](tables.md) and [claims](verdicts.md) have their own
pages.

| Key | Meaning | Default | Choices or limit |
|---|---|---|---|
"""
CLOSING = """
A width is at most 4,096. A params file may have 1 MB, 30 levels and 100,000 values, with its
aliases written out. `50.000` is refused as a whole number, since it could mean 50 or 50,000.
"""


def _comment(model: type, name: str) -> str:
    """The comment behind a field, or else the one on the line above it."""
    pattern = rf"(?:^    # (?P<above>.*)\n)?^    {name}: (?P<type>.*?)(?:  # (?P<behind>.*))?$"
    for owner in (model, DeviceConfig, SubsetConfig):
        found = re.search(pattern, inspect.getsource(owner), re.MULTILINE)
        if found and (text := found["behind"] or found["above"]):
            return text
    raise ValueError(f"{model.__name__}.{name} has no comment")


def _row(key: str) -> str:
    section, _, name = key.rpartition(".")
    field = (model := type(SECTIONS[section])).model_fields[name]
    unset = field.is_required() or field.default in (None, "")
    default = "" if unset else f"`{json.dumps(field.default).strip(chr(34))}`"
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    limit = re.search(rf"^    {name}: .*up_to\(([\d_]+)\)", inspect.getsource(model), re.MULTILINE)
    allowed = f"{int(limit[1]):,}" if limit else ", ".join(f"`{choice}`" for choice in choices)
    meaning = _comment(model, name).replace("*", r"\*")
    return f"| `{key}` | {meaning} | {default} | {allowed} |\n"


def page() -> str:
    return OPENING + "".join(map(_row, SETTING_KEYS)) + CLOSING


if __name__ == "__main__":
    PAGE.write_text(page())
