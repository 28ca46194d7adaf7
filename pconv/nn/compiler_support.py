"""What a converted `forward` needs from `torch.compile`. Importing the compiler takes seconds, so
nothing here imports it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

_PLACEHOLDERS = {Tensor: "<tensor>", int: "<int>", float: "<float>"}


def run_during_compilation[Function: Callable[..., Any]](function: Function) -> Function:
    """Make the compiler call `function` with real values, and use its result as a constant. This
    is the effect of `torch.compiler.assume_constant_result`."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def _get_placeholder(value: Any) -> str | None:
    return _PLACEHOLDERS.get(Tensor if isinstance(value, Tensor) else type(value))


def extract_tensors(arguments: Any) -> tuple[Any, list[Tensor]]:
    """Split nested `arguments` into a constant and tensors, which are the only values that
    `run_during_compilation` supports. Numbers become tensors, since they may be symbolic."""
    template = tree_map(lambda value: _get_placeholder(value) or value, arguments)
    tensors = [
        value if isinstance(value, Tensor) else torch.scalar_tensor(value, dtype=torch.float64)
        for value in tree_leaves(arguments)
        if _get_placeholder(value)
    ]
    return template, tensors


def insert_tensors(template: Any, tensors: Iterable[Tensor]) -> Any:
    """The inverse of `extract_tensors`. The result contains copies of the tensors."""
    remaining_tensors = iter(tensors)
    converters: dict[str, Any] = {"<tensor>": Tensor.clone, "<int>": int, "<float>": float}

    def restore_value(value: Any) -> Any:
        is_placeholder = isinstance(value, str) and value in converters
        return converters[value](next(remaining_tensors)) if is_placeholder else value

    return tree_map(restore_value, template)


def call_with_side_effect(function: Callable[..., Any], *args: Any) -> None:
    """Call `function` even in a compiled checkpoint, which rejects side effects. The caller must
    undo the effect before the checkpointed region ends."""
    if torch.compiler.is_dynamo_compiling():
        dynamo_utils = torch._dynamo.utils
        dynamo_utils._disable_side_effect_safety_checks_for_current_subtracer(function, *args)
    else:
        function(*args)


def copy_function(function: Any) -> FunctionType:
    """Return `function` with a separate code object."""
    return FunctionType(function.__code__.replace(), function.__globals__)


@contextmanager
def disable_compilation() -> Iterator[None]:
    """Run compiled submodules eagerly in the block."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            with suppress(RuntimeError):  # the stance cannot change during a compiled call
                stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
