"""An audit hook that rejects undeclared file reads and imports by user functions.

Editing a file that a function's hash does not cover would change its results, but not its run IDs.
"""

import os
import sys
import traceback
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pconv
from pconv.config.code_hash import CodeHash
from pconv.config.code_imports import is_installed
from pconv.errors import UserError

_is_installed = False


def install_audit_hook(code_hashes: Mapping[str, CodeHash]) -> None:
    """Check the reads of the functions in `code_hashes`, including those that are added to it
    later. Python cannot remove an audit hook, so it stays until the process exits."""
    global _is_installed
    if not _is_installed:
        sys.addaudithook(partial(_handle_audit_event, code_hashes))
        _is_installed = True


def _handle_audit_event(
    code_hashes: Mapping[str, CodeHash], event: str, arguments: tuple[Any, ...]
) -> None:
    if event == "exec" and getattr(arguments[0], "co_name", None) == "<module>":
        _check_import(arguments[0].co_filename, code_hashes)
    if event != "open":
        return
    path, _, flags = arguments
    if isinstance(path, int) or flags & (os.O_WRONLY | os.O_CREAT):
        return
    path = Path(os.fsdecode(path)).resolve()
    if (_is_in_study(path, code_hashes) or _is_named(path, code_hashes)) and path.is_file():
        _check_read(path, code_hashes)


def _check_import(file_name: str, code_hashes: Mapping[str, CodeHash]) -> None:
    """Raise if user code imports a module that hashing could not find, as with a computed name."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module_name = frame.f_globals.get("__name__") or ""
        if module_name != __name__ and "importlib" not in module_name:
            importer_path = Path(frame.f_code.co_filename).resolve()
            break
    else:
        return
    if any(importer_path in code_hash.code_files for code_hash in code_hashes.values()):
        path = Path(file_name).resolve()
        if path.is_file() and not is_installed(path):
            _check_read(path, code_hashes)


def _is_named(path: Path, code_hashes: Mapping[str, CodeHash]) -> bool:
    """Return whether user code names `path` in a string. Outside the study, this distinguishes its
    data from the files that libraries read for themselves."""
    is_named = any(
        path.parts[-len(name.parts) :] == name.parts
        for code_hash in code_hashes.values()
        for name in code_hash.path_literals
    )
    is_generated = "__pycache__" in path.parts or path.parts[1:2] in [("proc",), ("sys",)]
    return is_named and not is_generated and not is_installed(path)


def _is_in_study(path: Path, code_hashes: Mapping[str, CodeHash]) -> bool:
    """Return whether `path` is under the working directory or a directory with user code, and is
    not hidden, cached bytecode or part of the installation."""
    install_directories = (Path(sys.prefix), Path(sys.base_prefix), Path(pconv.__file__).parent)
    if "__pycache__" in path.parts or any(map(path.is_relative_to, install_directories)):
        return False
    roots = [Path.cwd()]
    for code_hash in code_hashes.values():
        roots += [source_path.parent for source_path in code_hash.code_files]
    return any(
        not any(part.startswith(".") for part in path.relative_to(root).parts)
        for root in roots
        if path.is_relative_to(root)
    )


def _check_read(path: Path, code_hashes: Mapping[str, CodeHash]) -> None:
    """Raise if user functions are on the call stack, and none of their hashes covers `path`."""
    stack_paths = set()
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "linecache":
            return  # Python is reading a source line for a warning or a traceback
        stack_paths.add(Path(frame.f_code.co_filename).resolve())
    callers = [
        name for name, code_hash in code_hashes.items() if stack_paths & code_hash.code_files
    ]
    is_declared = any(
        path in code_hashes[name].code_files | code_hashes[name].data_files for name in callers
    )
    if callers and not is_declared:
        relative_path = os.path.relpath(path)
        raise UserError(
            f"{callers[0]} reads {relative_path}, which does not affect its run IDs, so an edit "
            f"would not be detected. Declare it in the function's file: READS = [{relative_path!r}]"
        )
