"""Parsing of YAML params files, with size limits and one-line error messages."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import ConstructorError, DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from pconv.config.field_types import AMBIGUOUS_NUMBER, SourceFloat
from pconv.errors import UserError

MAX_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_VALUES = 100_000
CALL_PATTERN = re.compile(r"\.py:\w+ *\(")  # a user function with arguments
CALL_HINT = (
    "YAML splits an unquoted value at `: `, and inside [...] or {...} also at commas and brackets, "
    'so quote a function with such arguments, as in "FILE.py:f(a=1, b=2)"'
)


def _check_value_count(root: Node) -> None:
    """Raise if the document is too large: a few nested aliases can expand to billions of values."""
    stack, value_count = [root], 0
    while stack:
        node = stack.pop()
        if isinstance(node, ScalarNode):
            continue
        is_mapping = isinstance(node, MappingNode)
        children = list(chain.from_iterable(node.value)) if is_mapping else node.value
        stack += children
        value_count += len(children)
        if value_count > MAX_VALUES:
            raise UserError(f"with aliases expanded, exceeds the maximum of {MAX_VALUES:,} values")


class _ParamsConstructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        _check_value_count(node)
        return super().construct_document(node)

    def construct_float(self, node: ScalarNode) -> Any:
        """Return 50.000 as a string, so that an integer field can reject it as ambiguous."""
        if AMBIGUOUS_NUMBER.fullmatch(node.value):
            return node.value
        number = SourceFloat(self.construct_yaml_float(node))
        number.text = node.value
        return number

    def construct_string(self, node: ScalarNode) -> Any:
        text = node.value
        if not node.style and CALL_PATTERN.search(text) and text.count("(") > text.count(")"):
            raise ConstructorError(problem=f"{text!r} lacks a `)`", problem_mark=node.start_mark)
        return self.construct_yaml_str(node)


_ParamsConstructor.add_constructor("tag:yaml.org,2002:float", _ParamsConstructor.construct_float)
_ParamsConstructor.add_constructor("tag:yaml.org,2002:str", _ParamsConstructor.construct_string)


def parse_yaml(source: bytes | str, location: str) -> Any:
    """Parse YAML 1.2, in which 2e-4 and 50_000 are numbers and a duplicate key is an error.

    Error messages start with `location`.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _ParamsConstructor
    yaml.max_depth = MAX_DEPTH
    try:
        return yaml.load(source)
    except UserError as error:
        raise UserError(f"{location}: {error}") from None
    except MaxDepthExceededError:
        raise UserError(f"{location}: nesting exceeds the maximum of {MAX_DEPTH} levels") from None
    except MarkedYAMLError as error:
        problem = error.problem
        if isinstance(error, DuplicateKeyError):
            problem = problem.split(" with value")[0]
        line_index = error.problem_mark.line
        if CALL_PATTERN.search(str(source.splitlines()[line_index : line_index + 1])):
            problem += f". {CALL_HINT}"
        raise UserError(f"{location}: line {line_index + 1}: {problem}") from None
    except (YAMLError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"{location}: not valid YAML in UTF-8: {reason}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(
            f"{path} is missing. Run this command in a study directory; `pconv init DIR` creates "
            "one."
        )
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} exceeds the maximum of {MAX_BYTES:,} bytes.")
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of the form `key: value`")
    return content
