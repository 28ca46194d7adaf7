"""Formatting of lists, sentences and numbers."""

import json
import math
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python

from pconv.analysis.results import RunResult

MISSING_VALUE = "–"


def join_unique(items: Iterable[str], separator: str = ", ") -> str:
    """Join the distinct non-empty items, in order."""
    return separator.join(dict.fromkeys(item for item in items if item))


def join_nonempty(items: Iterable[str], separator: str = " ") -> str:
    return separator.join(item for item in items if item)


def join_with_conjunction(items: Iterable[str], conjunction: str) -> str:
    """Join the distinct items, as in "250, 500 or 1,000". Use semicolons if an item has ", "."""
    distinct = list(dict.fromkeys(items))
    *leading, last = distinct
    if not leading:
        return last
    if len(leading) > 1 and any(", " in item for item in distinct):
        return f"{'; '.join(leading)}; {conjunction} {last}"
    return f"{', '.join(leading)} {conjunction} {last}"


def format_sentence(text: str) -> str:
    """Capitalize `text` and append a period, unless it is empty."""
    return f"{text[0].upper()}{text[1:]}." if text else ""


def pluralize(count: int, noun: str) -> str:
    """Return, for example, "1 run" or "1,200 runs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_image_counts(runs: Iterable[RunResult]) -> str:
    """Return the training set sizes of `runs`, such as "250 or 1,000 images"."""
    counts = sorted(run.training_image_count for run in runs)
    return f"{join_with_conjunction(map('{:,}'.format, counts), 'or')} images"


def format_setting(value: Any) -> str:
    """Return a setting's value as in a params file, such as `true` or `[48d, 48]`."""
    if isinstance(value, str):
        return value
    if isinstance(value, tuple):
        return f"[{', '.join(map(format_setting, value))}]"
    return json.dumps(to_jsonable_python(value), ensure_ascii=False)


def format_signed(value: float, digits: int, unit: str = "") -> str:
    if math.isnan(value):
        return MISSING_VALUE
    return f"{value:+.{digits}f}{unit}".replace("-", "−")


def format_interval(low: float, high: float, digits: int, unit: str = "") -> str:
    if math.isnan(low):
        return MISSING_VALUE
    return f"{format_signed(low, digits, unit)} to {format_signed(high, digits, unit)}"
