"""Loading user functions, named as FILE.py:FUNCTION. Only code with the run's hash is executed."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from pathlib import Path
from typing import Any

from torch import Tensor

from pconv.config import paths
from pconv.config.code_hash import CodeHash, hash_user_function
from pconv.config.code_imports import get_search_path
from pconv.config.function_references import is_function_reference, parse_function_reference
from pconv.config.run_spec import RunConfig
from pconv.config.schema import CODE_HASH_KEYS
from pconv.config.yaml_loader import read_yaml
from pconv.errors import UserError
from pconv.models.read_audit import install_audit_hook

MODULE_PREFIX = "pconv_user_module_"
_module_numbers = count()
_loaded_hashes: dict[str, CodeHash] = {}  # of the functions that this process has loaded, by name
_should_audit_reads = ContextVar("should_audit_reads", default=True)


@contextmanager
def disable_read_audit() -> Iterator[None]:
    """Install no audit hook in the block. An installed one could not be removed."""
    token = _should_audit_reads.set(False)
    try:
        yield
    finally:
        _should_audit_reads.reset(token)


@contextmanager
def preserve_interpreter_state() -> Iterator[None]:
    """Restore `sys.path` and `sys.dont_write_bytecode`, for a process that is not pconv's."""
    search_path, dont_write_bytecode = list(sys.path), sys.dont_write_bytecode
    try:
        yield
    finally:
        sys.path[:] = search_path
        sys.dont_write_bytecode = dont_write_bytecode


def load_user_function(
    run_config: RunConfig, key: str, name: str | None = None
) -> Callable[..., Any]:
    """Return the function that the setting `key` names, with its keyword arguments bound. If the
    setting is a list, `name` selects the item.

    This changes `sys.path` and `sys.dont_write_bytecode`, and installs an audit hook. The public
    API must therefore call it inside `preserve_interpreter_state` and `disable_read_audit`.
    """
    name = name or run_config.get_setting(key)
    code_hash = hash_user_function(name)
    if code_hash.hash != run_config.get_code_hashes(key).get(name):
        raise UserError(f"{name} was edited after this run was planned. Run the command again.")
    file_name, function_name, arguments = parse_function_reference(name)
    directories = map(str, get_search_path(Path(file_name)))
    sys.path[:0] = [directory for directory in directories if directory not in sys.path]
    _unload_user_modules()
    sys.dont_write_bytecode = True  # Python would use a stale .pyc after an edit within a second
    if _should_audit_reads.get():
        install_audit_hook(_loaded_hashes)
    _loaded_hashes[name] = code_hash
    with wrap_user_errors(name):
        return partial(_execute_file(file_name)[function_name], **arguments)


def _execute_file(file_name: str) -> dict[str, Any]:
    """Return the file's globals. `torch.compile` finds them through `sys.modules`, so each
    execution is registered under a unique name."""
    module_name = f"{MODULE_PREFIX}{next(_module_numbers)}"
    module_spec = spec_from_file_location(module_name, file_name)
    assert module_spec
    module = sys.modules[module_name] = module_from_spec(module_spec)
    source = Path(file_name).read_bytes()  # the module's loader could use a stale .pyc
    exec(compile(source, file_name, "exec"), vars(module))
    return vars(module)


def _unload_user_modules() -> None:
    """Remove the modules that user functions imported from `sys.modules`, so that a long-lived
    process, such as a notebook, imports them again after an edit."""
    file_names = {
        str(path) for code_hash in _loaded_hashes.values() for path in code_hash.code_files
    }
    if file_names:
        for name, module in list(sys.modules.items()):
            is_imported = name != "__main__" and not name.startswith(MODULE_PREFIX)
            if is_imported and getattr(module, "__dict__", {}).get("__file__") in file_names:
                del sys.modules[name]
    importlib.invalidate_caches()


@contextmanager
def wrap_user_errors(name: str) -> Iterator[None]:
    """Convert an exception in the user function `name` to a `UserError` with its source line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        location = ""
        for frame in traceback.extract_tb(error.__traceback__):  # the innermost match is reported
            if Path(frame.filename).resolve() in _loaded_hashes[name].code_files:
                location = f" ({Path(frame.filename).name}, line {frame.lineno})"
        raise UserError(f"{name} failed{location}: {type(error).__name__}: {error}") from error


def check_scalar(value: Any, name: str) -> Tensor:
    """Return the result of the user function `name` as a scalar, or raise if it is not one."""
    if not isinstance(value, Tensor) or value.numel() != 1:
        actual = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise UserError(f"{name} must return a tensor with one element, not {actual}.")
    return value.reshape(())


def check_differentiable(result: Tensor, argument: Tensor, name: str) -> None:
    """Raise if the user function `name` has detached its `result` from the autograd graph."""
    if argument.requires_grad and not result.requires_grad:
        raise UserError(f"{name} must be differentiable, but its result has no gradient.")


def _iter_strings(content: Any) -> Iterator[str]:
    """Yield the string values in nested YAML `content`."""
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict):
        yield from _iter_strings(list(content.values()))
    elif isinstance(content, list):
        for item in content:
            yield from _iter_strings(item)


def resolve_trusted_functions(
    run_config: RunConfig, keys: list[str], trusted_names: list[str]
) -> RunConfig:
    """Return `run_config`, with each user function under `keys` replaced by one that has the same
    hash and is named in `trusted_names` or in the params. A stored run may come from anyone, so
    the files that it names are never executed."""
    required_keys = [key for key in keys if key in run_config.user_function_keys]
    candidates: list[str] = []
    if required_keys:
        for path in sorted(paths.PARAMS.rglob("[!.]*.yaml")):
            candidates += _iter_strings(read_yaml(path))
    names_by_hash: dict[str, str] = {}
    for name in filter(is_function_reference, [*candidates, *trusted_names]):
        with suppress(UserError):
            legacy_hash = hash_user_function(name, is_legacy=True).hash
            names_by_hash.setdefault(legacy_hash, name)
            names_by_hash[hash_user_function(name).hash] = name

    overrides = {}
    for key in required_keys:
        required_hash = run_config.get_setting(CODE_HASH_KEYS[key])
        if required_hash not in names_by_hash:
            raise UserError(
                f"The run was trained with `{key}: {run_config.get_setting(key)}`, and this "
                "study's params name no function with that code and those arguments. If you trust "
                "it and it is unchanged, name it in a file under params/, or pass it as `--code` "
                "or `code=`."
            )
        overrides[key] = names_by_hash[required_hash]
        overrides[CODE_HASH_KEYS[key]] = hash_user_function(overrides[key]).hash
    return run_config.with_settings(overrides)
