"""References to user functions: FILE.py:FUNCTION, or FILE.py:FUNCTION(NAME=LITERAL, ...).

Parsing a reference executes no code.
"""

import ast
import math
import re
from typing import Any, NamedTuple

REFERENCE_PATTERN = re.compile(r"(?s)(?P<file>.*?\.py):(?P<function>[^\W\d]\w*)(?P<call>\s*\(.*)?")


class ParsedReference(NamedTuple):
    file_name: str
    function_name: str
    arguments: dict[str, Any]

    def get_argument_identity(self) -> list[Any]:
        """Return the arguments in a form that is independent of their order and spelling."""
        return [[name, _normalize_numbers(self.arguments[name])] for name in sorted(self.arguments)]


def is_function_reference(value: Any) -> bool:
    """Return whether `value` has the form of a reference. Its arguments may still be invalid."""
    return isinstance(value, str) and bool(REFERENCE_PATTERN.fullmatch(value))


def parse_function_reference(reference: str) -> ParsedReference:
    """Raise ValueError if `reference` is invalid."""
    match = REFERENCE_PATTERN.fullmatch(reference)
    if not match:
        raise ValueError("must name a user function, as FILE.py:FUNCTION")
    arguments = _parse_arguments(match["call"]) if match["call"] else {}
    return ParsedReference(match["file"], match["function"], arguments)


def _parse_arguments(text: str) -> dict[str, Any]:
    try:
        call = ast.parse(f"f{text}", mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        call = None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
        raise ValueError("arguments must be written as FILE.py:FUNCTION(NAME=VALUE, ...)")
    arguments = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in arguments:
            raise ValueError("each argument must have a different name")
        try:
            arguments[keyword.arg] = ast.literal_eval(keyword.value)
            _normalize_numbers(arguments[keyword.arg])
        except (ValueError, TypeError):
            raise ValueError(
                f"the argument `{keyword.arg}` must be a finite number, a quoted string, True, "
                "False, None, or a list of these"
            ) from None
    return arguments


def _normalize_numbers(value: Any) -> Any:
    """Return `value` with 1.0 as 1. Raise ValueError if it has no equivalent in JSON."""
    if isinstance(value, list | tuple):
        return [_normalize_numbers(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, int | str):
        return value
    raise ValueError(f"unsupported value {value!r}")
