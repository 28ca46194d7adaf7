"""Finding the functional convolutions of a forward pass, such as `F.conv2d(x, weight * gain)`.

A convolution is learned if its weight is computed from a parameter. Tracking that needs state,
which neither compiled code nor a recomputed checkpoint can have. The first forward pass therefore
stores, for each module, the kernel shapes to perturb, and later passes only compare shapes.
"""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from pconv.nn.compiler_support import disable_compilation
from pconv.nn.perturbation import Perturb, get_static_shape

KernelShape = tuple[int, ...]  # input channels per group, height and width
CONV_FUNCTIONS = (torch.conv2d, torch.convolution)  # `F.conv2d` is the first
_CONV_OPERATORS = (torch.ops.aten.conv2d, torch.ops.aten.convolution)
# These read only the dtype, device or shape of their second argument.
_METADATA_READERS = ("to", "type_as", "expand_as", "view_as", "reshape_as")


class ConvCall(NamedTuple):
    """The arguments of a function in `CONV_FUNCTIONS`."""

    input: Tensor
    weight: Tensor
    other_args: tuple[Any, ...]
    other_kwargs: dict[str, Any]

    @property
    def kernel_shape(self) -> KernelShape:
        """Excludes the output channels, since a per-sample weight has a multiple of them."""
        return get_static_shape(self.weight)[1:]

    def run(self, function: Any, x: Tensor) -> Tensor:
        return function(x, self.weight, *self.other_args, **self.other_kwargs)


def parse_conv_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ConvCall:
    x = args[0] if args else kwargs["input"]
    weight = args[1] if len(args) > 1 else kwargs["weight"]
    other_kwargs = {key: value for key, value in kwargs.items() if key not in ("input", "weight")}
    return ConvCall(x, weight, args[2:], other_kwargs)


def get_parameter_rank(parameter: Tensor) -> int:
    """Return the number of dimensions, or 0 for an uninitialized lazy parameter."""
    return 0 if nn.parameter.is_lazy(parameter) else parameter.dim()


def is_fixed_filter(weight: Tensor, parameter: Tensor) -> bool:
    """Return whether a `weight` that is computed from `parameter` is a blur or a similar filter.
    Being frozen is not enough, since training loops freeze D between its updates."""
    if parameter.requires_grad or weight.shape[1] != 1:
        return False
    return bool((weight == weight[:1]).all())


@dataclass(eq=False)
class ModuleScope:
    """What is perturbed in a module's `forward`, excluding its submodules' `forward`."""

    name: str
    perturb: Perturb  # for its functional convolutions
    is_perturbed_conv: bool  # a Conv2d whose `perturb` applies to the input of `forward`
    perturbed_shapes: tuple[KernelShape, ...] = ()
    # Whether an enclosing module perturbs functional convolutions, and so would see this one's.
    is_enclosed: bool = False
    has_run: bool = False
    has_run_for_backward: bool = False  # a network may use checkpointing only in such a pass
    # The names of its kernel-shaped parameters, at any depth, that no pass has used yet.
    unused_parameters: frozenset[str] = frozenset()
    is_active_in_eval: bool = False


@dataclass
class _ThreadState(threading.local):
    tracers: list["ConvolutionTracer"] = field(default_factory=list)


_thread_state = _ThreadState()


def get_active_tracer() -> "ConvolutionTracer | None":
    return _thread_state.tracers[-1] if _thread_state.tracers else None


class _Source(NamedTuple):
    name: str
    parameter: Tensor


class _ScopeEntry(NamedTuple):
    scope: ModuleScope
    is_active: bool
    frame: Any  # of the call that entered the scope
    has_forward_grad: bool  # torch disables forward-mode gradients in an autograd.Function


class ConvolutionTracer(TorchFunctionMode):
    """Updates the scopes from the calls in its block, and perturbs functional convolutions."""

    def __init__(self, network: nn.Module, prefix: str = "", *, is_dry_run: bool = False) -> None:
        super().__init__()
        self.is_dry_run = is_dry_run  # if set, nothing is perturbed
        self._is_for_backward = network.training and torch.is_grad_enabled()
        self.perturbed_layers: list[str] = []  # one name per call
        self._sources = WeakIdKeyDictionary()  # the parameter that each tensor is computed from
        for name, parameter in network.named_parameters(prefix):
            self._sources[parameter] = _Source(name, parameter)
        self._used_parameters: set[str] = set()
        self._stack: list[_ScopeEntry] = []
        self._conv_stacks: list[list[ModuleScope]] = []
        self._decisions: dict[tuple[ModuleScope, KernelShape], bool] = {}
        self._entered_scopes: set[ModuleScope] = set()

    @contextmanager
    def trace(self) -> Iterator[None]:
        _thread_state.tracers.append(self)
        try:
            with disable_compilation(), self:
                yield
        finally:
            _thread_state.tracers.pop()
        for *outer_scopes, scope in self._conv_stacks:
            scope.is_enclosed |= any(outer.perturbed_shapes for outer in outer_scopes)
        for scope in self._entered_scopes:
            scope.has_run = True
            scope.has_run_for_backward |= self._is_for_backward
            scope.unused_parameters -= self._used_parameters

    @contextmanager
    def enter_scope(self, scope: ModuleScope, is_active: bool, frame: Any) -> Iterator[None]:
        self._entered_scopes.add(scope)
        self._stack.append(_ScopeEntry(scope, is_active, frame, torch._C._is_fwd_grad_enabled()))
        try:
            yield
        finally:
            self._stack.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        source = self._find_source(func, args, kwargs)
        is_conv_operator = getattr(func, "overloadpacket", func) in _CONV_OPERATORS
        if self._stack and (func in CONV_FUNCTIONS or is_conv_operator):
            call = parse_conv_call(args, kwargs)
            result = call.run(func, self._perturb_input(call, is_conv_operator))
        else:
            result = func(*args, **kwargs)
        outputs = args[0] if func is Tensor.__setitem__ else result
        for output in tree_leaves(outputs) if source else ():
            if isinstance(output, Tensor) and not isinstance(output, nn.Parameter):
                self._sources[output] = source
        return result

    def _find_source(self, func: Any, args: Any, kwargs: Any) -> _Source | None:
        """Return the most kernel-like of the parameters that the result's values depend on."""
        function_name = getattr(func, "__name__", "")
        if function_name.startswith("new_") or function_name.endswith("_like"):
            return None
        operands = tree_leaves(args[:1] if function_name in _METADATA_READERS else (args, kwargs))
        sources = [
            self._sources[operand]
            for operand in operands
            if isinstance(operand, Tensor) and operand in self._sources
        ]
        self._used_parameters.update(source.name for source in sources)
        return max(sources, key=lambda source: get_parameter_rank(source.parameter), default=None)

    def _find_layer_name(self, weight: Tensor, scope: ModuleScope) -> str | None:
        """Return the name of a learned convolution, or None for a fixed filter."""
        if source := self._sources.get(weight):
            is_fixed = is_fixed_filter(weight, source.parameter)
            return None if is_fixed else source.name.removesuffix(".weight")
        return scope.name if weight.requires_grad else None  # computed before the pass

    def _perturb_input(self, call: ConvCall, is_conv_operator: bool) -> Tensor:
        scope, is_active, *_ = self._stack[-1]
        self._conv_stacks.append([entry.scope for entry in self._stack])
        if scope.is_perturbed_conv or call.weight.dim() != 4:
            return call.input
        perturbation, shape = scope.perturb.perturbation, call.kernel_shape
        channel_count = get_static_shape(call.input)[-3]
        name = self._find_layer_name(call.weight, scope)
        is_selected = (
            name is not None
            and perturbation.applies_to(channel_count, shape[1:])
            and not perturbation.selects_no_channel(channel_count)
        )
        if self._decisions.setdefault((scope, shape), is_selected) != is_selected:
            raise make_unreachable_error(
                name or scope.name,
                f"its `forward` also runs a fixed or ineligible convolution with kernel {shape}",
            )
        if not is_selected:
            return call.input
        assert name is not None
        if is_conv_operator:
            raise make_unreachable_error(name, "it calls an operator in torch.ops directly")
        _check_call_context(name, self._stack[-1])
        if shape not in scope.perturbed_shapes:
            scope.perturbed_shapes += (shape,)
        self.perturbed_layers.append(name)
        return scope.perturb(call.input) if is_active and not self.is_dry_run else call.input


def make_unreachable_error(layer_name: str, cause: str) -> ValueError:
    return ValueError(
        f"cannot perturb the convolution {layer_name or 'of the outermost module'}: {cause}. "
        "Run it as an nn.Conv2d, or with F.conv2d in the `forward` of a separate module"
    )


def _check_call_context(layer_name: str, entry: _ScopeEntry) -> None:
    """Raise if a mask that is applied here would be missing from the backward pass."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame is entry.frame:
            break
        if frame.f_globals.get("__name__") == "torch.utils.checkpoint":
            cause = "it is called in a checkpointed function that is not a module"
            raise make_unreachable_error(layer_name, cause)
    if entry.has_forward_grad and not torch._C._is_fwd_grad_enabled():
        raise make_unreachable_error(layer_name, "it is called in a torch.autograd.Function")
