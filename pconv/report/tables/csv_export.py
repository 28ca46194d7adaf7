"""The CSV renderer."""

import re

import pandas as pd

# Text that starts with a formula character and is not a negative number.
_FORMULA_PATTERN = re.compile(r"\s*(?!-[\d.]+$)[=+\-@]")


def _escape_formula(value: object) -> object:
    if isinstance(value, str) and _FORMULA_PATTERN.match(value):
        return f"'{value}"
    return value


def render_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    escaped = frame.map(_escape_formula).rename(columns=_escape_formula)
    return escaped.to_csv(index=False, lineterminator="\n")
