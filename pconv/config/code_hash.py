"""The hash that represents a user function in a run ID. It is computed without executing any code.

The order of the hashed statements and files is part of the hash, so it must never change.
"""

import ast
from dataclasses import dataclass
from pathlib import Path

from pconv.config.code_dependencies import SourceFile, get_bound_names, select_definitions
from pconv.config.code_imports import ImportResolver, read_statements, walk_nodes
from pconv.config.function_references import parse_function_reference
from pconv.errors import UserError
from pconv.utils.hashing import hash_file, hash_json


@dataclass(frozen=True)
class CodeHash:
    hash: str
    code_files: frozenset[Path]  # the function's file, and the user modules that the file imports
    data_files: frozenset[Path]  # the files declared in `READS`
    path_literals: frozenset[Path]  # the hashed strings that may name a file


def _parse_reads_declaration(source_path: Path) -> list[Path]:
    """Return the paths in a file's `READS = [...]`, which are relative to the study."""
    for statement in read_statements(source_path):
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            continue
        if get_bound_names(statement) == {"READS"}:
            try:
                value = ast.literal_eval(statement.value or "")
                return [Path(value)] if isinstance(value, str) else [Path(name) for name in value]
            except (ValueError, TypeError, SyntaxError):
                raise UserError(
                    f"{source_path}: READS must be a literal list of file names"
                ) from None
    return []


def _list_declared_files(source_path: Path) -> list[Path]:
    """Return the files declared in `READS`. A directory is expanded to its non-hidden files."""
    declared_paths = _parse_reads_declaration(source_path)
    missing = [str(path) for path in declared_paths if not path.exists()]
    if missing:
        raise UserError(f"{source_path}: READS names {', '.join(missing)}, which does not exist")
    expanded_paths = []
    for path in declared_paths:
        expanded_paths += [path, *sorted(path.rglob("[!.]*"))]
    return [path for path in expanded_paths if path.is_file() and "__pycache__" not in path.parts]


def _collect_path_literals(statements: list[ast.stmt]) -> frozenset[Path]:
    """Return the strings that end in a file name with a suffix, without any leading `..` or `~`."""
    strings = (node.value for node in walk_nodes(statements) if isinstance(node, ast.Constant))
    literals = (Path(value.lstrip("./~")) for value in strings if isinstance(value, str))
    return frozenset(path for path in literals if path.suffix)


def hash_user_function(function_reference: str, *, is_legacy: bool = False) -> CodeHash:
    """Hash the function that `function_reference` names as FILE.py:FUNCTION.

    The hash covers the function, its arguments, the statements of its file that can affect it, each
    module that those import unless it is installed, and the files declared in `READS`. Comments,
    docstrings, formatting and the file's unused functions do not affect it.

    With `is_legacy`, return the hash that runs of version 0.4 store. It omits the modules outside
    the study, and the definitions that have an effect without being named.
    """
    try:
        reference = parse_function_reference(function_reference)
    except ValueError as error:
        raise UserError(f"{function_reference}: {error}") from None
    source_path, function_name = Path(reference.file_name), reference.function_name
    statements = read_statements(source_path)
    if not any(function_name in get_bound_names(statement) for statement in statements):
        raise UserError(f"{source_path} defines no function {function_name!r}")

    resolver = ImportResolver.create(source_path, includes_external=not is_legacy)
    if is_legacy:
        hashed_statements = select_definitions({function_name}, statements)
    else:
        hashed_statements = SourceFile(source_path, resolver).select_dependencies(function_name)
    data_paths = _list_declared_files(source_path)
    for module_path in resolver.list_transitive_imports(hashed_statements, source_path):
        hashed_statements += read_statements(module_path)
        data_paths += _list_declared_files(module_path)
    content = [function_name, *map(ast.unparse, hashed_statements), *map(hash_file, data_paths)]
    code_paths = [source_path.resolve(), *resolver.list_transitive_imports(statements, source_path)]
    return CodeHash(
        hash=hash_json(content + reference.get_argument_identity()),
        code_files=frozenset(code_paths),
        data_files=frozenset(path.resolve() for path in data_paths),
        path_literals=_collect_path_literals(
            hashed_statements + ast.parse(repr(reference.arguments)).body
        ),
    )
