"""The `forward` that `convert` sets on a module instance.

A hook would miss `conv.forward(x)`, and `torch.compile` does not recompile when one is added. The
module's class does not change, which spectral norm and user subclasses rely on.
"""

import copy
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import MethodType
from typing import Any

import torch
import torch.fx
from torch import Tensor, nn
from torch.fx._symbolic_trace import is_fx_symbolic_tracing
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from pconv.nn.compiler_support import (
    call_with_side_effect,
    copy_function,
    extract_tensors,
    insert_tensors,
    run_during_compilation,
)
from pconv.nn.discovery import (
    CONV_FUNCTIONS,
    ConvolutionTracer,
    ModuleScope,
    get_active_tracer,
    make_unreachable_error,
    parse_conv_call,
)

NOTHING_TO_PERTURB = (
    "found no Conv2d or learned F.conv2d with a kernel above 1×1 and more than 3 input channels"
)
FX_CAUSE = "torch.fx does not trace the perturbation of a functional convolution"


class _FunctionalConvMode(TorchFunctionMode):
    """Perturbs a scope's functional convolutions. It has no mutable state, so it compiles."""

    def __init__(self, scope: ModuleScope, is_active: bool) -> None:
        super().__init__()
        self.scope, self.is_active = scope, is_active

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in CONV_FUNCTIONS:
            return func(*args, **(kwargs or {}))
        call = parse_conv_call(args, kwargs or {})
        x = call.input
        if self.is_active and call.kernel_shape in self.scope.perturbed_shapes:
            x = self.scope.perturb(x)
        if not self.scope.is_enclosed:
            return call.run(func, x)
        with torch._C.DisableTorchFunction():  # hides the call from the enclosing module's mode
            return call.run(func, x)


class _FxCheckMode(TorchFunctionMode):
    """Rejects learned functional convolutions. Under torch.fx, a buffer is not a proxy."""

    def __init__(self, scope: ModuleScope, is_active: bool) -> None:
        super().__init__()
        self.scope, self.is_active = scope, is_active

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in CONV_FUNCTIONS or not _has_proxy(args, kwargs):
            return func(*args, **(kwargs or {}))
        call, scope = parse_conv_call(args, kwargs or {}), self.scope
        may_be_learned = isinstance(call.weight, torch.fx.Proxy) and not scope.has_run
        needs_perturbation = bool(scope.perturbed_shapes) or may_be_learned
        if self.is_active and needs_perturbation and not scope.is_perturbed_conv:
            raise make_unreachable_error(scope.name, FX_CAUSE)
        # Calling `func` would also invoke the enclosing module's mode.
        return torch.fx.Proxy.__torch_function__(func, types, args, kwargs)


class ConvertedForward:
    """Calls `module`'s original `forward`, with the convolutions of `scope` perturbed."""

    scope: ModuleScope

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.instance_forward: Callable[..., Any] | None = vars(module).get("forward")
        self.adds_perturb_call = False  # `PConv2d` calls its `perturb` itself
        self.must_find_convolution = False
        self._is_compilation_root = False

    def install(self) -> None:
        vars(self.module).update(
            forward=self.run,  # the compiler would guard on the identity of a callable object
            _replicate_for_data_parallel=partial(_replicate_module, self.module),
            _get_name=partial(_get_name_unless_fx_root, self.module),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _allocate_forward, (type(self).__name__,), vars(self)

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        scope = self.scope
        is_active = self.module.training or scope.is_active_in_eval
        if torch.compiler.is_dynamo_compiling():
            if self._is_traced_during_compilation():
                template, tensors = extract_tensors((args, kwargs))
                self._trace_during_compilation(template, *tensors)
        elif tracer := get_active_tracer():
            return self._call_in_tracer(tracer, is_active, args, kwargs)
        elif is_fx_symbolic_tracing() and _has_proxy(args, kwargs):
            return self._call_in_mode(_FxCheckMode(scope, is_active), args, kwargs)
        elif self._needs_tracing():
            with self._trace_convolutions() as tracer:
                return self._call_in_tracer(tracer, is_active, args, kwargs)
        if scope.is_enclosed or (is_active and scope.perturbed_shapes):
            return self._call_in_mode(_FunctionalConvMode(scope, is_active), args, kwargs)
        return self._call_original(args, kwargs)

    def _call_in_mode(self, mode: TorchFunctionMode, args: Any, kwargs: Any) -> Any:
        call_with_side_effect(mode.__enter__)
        try:
            return self._call_original(args, kwargs)
        finally:
            call_with_side_effect(mode.__exit__, None, None, None)

    def _needs_tracing(self) -> bool:
        scope = self.scope
        if not scope.has_run or scope.unused_parameters:
            return True
        return not scope.has_run_for_backward and self.module.training and torch.is_grad_enabled()

    def _get_original(self) -> Callable[..., Any]:
        return self.instance_forward or MethodType(type(self.module).forward, self.module)

    def _call_original(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        module: Any = self.module
        if self.adds_perturb_call and args:
            args = (module.perturb(args[0]), *args[1:])
        elif self.adds_perturb_call:
            name = next(iter(inspect.signature(self._get_original()).parameters))
            kwargs = kwargs | {name: module.perturb(kwargs[name])}
        if self.instance_forward is not None:
            return self.instance_forward(*args, **kwargs)
        return type(module).forward(module, *args, **kwargs)

    def _call_in_tracer(
        self, tracer: ConvolutionTracer, is_active: bool, args: Any, kwargs: Any
    ) -> Any:
        module: Any = self.module
        perturbation = self.scope.perturb.perturbation
        if self.scope.is_perturbed_conv and not perturbation.selects_no_channel(module.in_channels):
            tracer.perturbed_layers.append(self.scope.name)
        with tracer.enter_scope(self.scope, is_active, sys._getframe()):
            if tracer.is_dry_run:
                return self._get_original()(*args, **kwargs)
            return self._call_original(args, kwargs)

    @contextmanager
    def _trace_convolutions(self, *, is_dry_run: bool = False) -> Iterator[ConvolutionTracer]:
        tracer = ConvolutionTracer(self.module, self.scope.name, is_dry_run=is_dry_run)
        with tracer.trace():
            yield tracer
        if tracer.perturbed_layers:
            self.must_find_convolution = False
        elif self.must_find_convolution and not self.scope.unused_parameters:
            self.scope.has_run = False  # so that the next call raises too
            raise ValueError(NOTHING_TO_PERTURB)

    @run_during_compilation
    def _is_traced_during_compilation(self) -> bool:
        """This stays True, because the compiler may restart and must then take the same path."""
        is_incomplete_root = bool(self.scope.unused_parameters) and not self.scope.name
        self._is_compilation_root |= not self.scope.has_run or is_incomplete_root
        return self._is_compilation_root

    @run_during_compilation
    def _trace_during_compilation(self, template: Any, *tensors: Tensor) -> None:
        """Run an eager pass that leaves the module's state and the random streams unchanged."""
        if not self._needs_tracing():
            return
        args, kwargs = insert_tensors(template, tensors)
        state = [*self.module.parameters(), *self.module.buffers()]
        saved_state = [tensor.detach().clone() for tensor in state]
        devices = {tensor.device for tensor in state if tensor.is_cuda}
        with torch.random.fork_rng(devices), self._trace_convolutions(is_dry_run=True) as tracer:
            self._call_in_tracer(tracer, False, args, kwargs)
        for tensor, saved_tensor in zip(state, saved_state, strict=True):
            tensor.data.copy_(saved_tensor)


@cache
def _get_forward_type(name: str) -> type[ConvertedForward]:
    """The compiler limits the graphs per code object, so each `forward` gets its own."""
    return type(name, (ConvertedForward,), {"run": copy_function(ConvertedForward.run)})


def _allocate_forward(type_name: str) -> ConvertedForward:
    return object.__new__(_get_forward_type(type_name))


def make_converted_forward(module: nn.Module) -> ConvertedForward:
    original = type(module).forward
    forward_type = _get_forward_type(f"{original.__module__}.{original.__qualname__}")
    forward_type.run.__wrapped__ = original  # type: ignore[attr-defined]  # for its signature
    return forward_type(module)


def find_converted_forward(module: nn.Module) -> ConvertedForward | None:
    owner = getattr(vars(module).get("forward"), "__self__", None)
    return owner if isinstance(owner, ConvertedForward) else None


def _replicate_module(module: nn.Module) -> nn.Module:
    """`nn.DataParallel` copies instance attributes, so a replica would run the original module."""
    replica = type(module)._replicate_for_data_parallel(module)
    forward = copy.copy(find_converted_forward(module))
    assert forward
    forward.module = replica
    forward.install()
    return replica


def _get_name_unless_fx_root(module: nn.Module) -> str:
    """torch.fx bypasses the instance's `forward` of the module that it traces, but first calls its
    `_get_name`. Raise there if that would leave a convolution unperturbed."""
    forward = find_converted_forward(module)
    if forward and module.training and is_fx_symbolic_tracing():
        scope = forward.scope
        if scope.perturbed_shapes or forward.adds_perturb_call:
            raise make_unreachable_error(scope.name, FX_CAUSE)
        if not scope.has_run and not scope.is_perturbed_conv and _may_call_conv(module):
            raise make_unreachable_error(scope.name, FX_CAUSE)
    return type(module)._get_name(module)


def _may_call_conv(module: nn.Module) -> bool:
    """Return whether `module` owns a kernel, or a method of its class refers to `conv2d`."""
    methods = inspect.getmembers(type(module), inspect.isfunction)
    return any("conv2d" in method.__code__.co_names for _, method in methods) or any(
        parameter.dim() == 4 and parameter.shape[0] > 1
        for parameter in module.parameters(recurse=False)
    )


def _has_proxy(args: Any, kwargs: Any) -> bool:
    return any(isinstance(leaf, torch.fx.Proxy) for leaf in tree_leaves((args, kwargs)))
