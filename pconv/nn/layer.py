"""The public API for perturbing any network: `PConv2d` and `convert`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList

from pconv.nn.converted_forward import (
    NOTHING_TO_PERTURB,
    ConvertedForward,
    find_converted_forward,
    make_converted_forward,
)
from pconv.nn.discovery import (
    ConvolutionTracer,
    ModuleScope,
    get_parameter_rank,
    is_fixed_filter,
    make_unreachable_error,
)
from pconv.nn.perturbation import Kind, Perturb, Perturbation


class PConv2d(nn.Conv2d):
    """`Conv2d` whose input channels are scaled at random in training mode.

    It takes `Conv2d`'s arguments and, by keyword, those of `Perturbation`.
    """

    def __init__(self, *args: Any, ratio: float = 0.1, kind: Kind = "pconv", **kwargs: Any) -> None:
        option_names = {field.name for field in fields(Perturbation)}
        options = {name: value for name, value in kwargs.items() if name in option_names}
        conv_kwargs = {name: value for name, value in kwargs.items() if name not in option_names}
        super().__init__(*args, **conv_kwargs)
        self.perturb = Perturb(Perturbation(kind, ratio, **options))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.perturb(input))


def convert[Network: nn.Module](
    module: Network, ratio: float = 0.1, kind: Kind = "pconv", **options: Any
) -> Network:
    """Perturb the learned convolutions that `module` runs, in place, and return it.

    `options` are fields of `Perturbation`. 1×1 convolutions and those whose input is the image are
    skipped, unless `shortcuts` or `image` is set. Functional convolutions are found in the first
    forward pass. A second call replaces the first one's settings in the convolutions that it
    applies to.
    """
    perturbation = Perturbation(kind, ratio, **options)
    modules = {
        name: child for name, child in module.named_modules() if not isinstance(child, Perturb)
    }
    _check_modules(modules, perturbation)
    selected_convs = [conv for conv in modules.values() if is_eligible_conv(conv, perturbation)]
    has_custom_forward = any(map(_has_custom_forward, modules.values()))
    max_channel_count = max((conv.in_channels for conv in selected_convs), default=0)
    is_found = bool(selected_convs) and not perturbation.selects_no_channel(max_channel_count)
    if not is_found and not (has_custom_forward and any(map(_has_custom_weight, modules.values()))):
        if not selected_convs:
            raise ValueError(NOTHING_TO_PERTURB)
        raise ValueError(
            f"ratio={ratio} selects no channel: the widest convolution has "
            f"{max_channel_count} input channels"
        )

    for name, child in modules.items():
        is_selected = child in selected_convs
        is_traced = _has_custom_forward(child) or (has_custom_forward and child is module)
        if is_selected or is_traced or (has_custom_forward and isinstance(child, nn.Conv2d)):
            forward = _convert_module(name, child, perturbation, is_selected, is_traced)
            forward.must_find_convolution = child is module and not is_found
    return module


def _convert_module(
    name: str, module: nn.Module, perturbation: Perturbation, is_selected: bool, is_traced: bool
) -> ConvertedForward:
    """Set the module's `forward`. If `is_traced`, it may run functional convolutions."""
    forward = find_converted_forward(module) or make_converted_forward(module)
    if is_selected:
        forward.adds_perturb_call |= not _is_perturbed_conv(module)
        module.perturb = Perturb(perturbation).train(module.training)
    forward.scope = ModuleScope(name, Perturb(perturbation), _is_perturbed_conv(module))
    forward.scope.has_run = forward.scope.has_run_for_backward = not is_traced
    if is_traced:
        parameters = module.named_parameters(name)
        kernel_names = (name for name, value in parameters if get_parameter_rank(value) == 4)
        forward.scope.unused_parameters = frozenset(kernel_names)
    forward.install()
    return forward


def _is_perturbed_conv(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv2d) and isinstance(getattr(module, "perturb", None), Perturb)


def is_eligible_conv(module: nn.Module, perturbation: Perturbation) -> TypeGuard[nn.Conv2d]:
    """Return whether `module` is a learned `Conv2d` to which `perturbation` applies."""
    if not isinstance(module, nn.Conv2d):
        return False
    # Reading `module.weight` could run a power iteration of spectral norm.
    if "weight" in dict(module.named_buffers(recurse=False)):
        return False
    weight = dict(module.named_parameters(recurse=False)).get("weight")
    if weight is not None and is_fixed_filter(weight, weight):
        return False
    return perturbation.applies_to(module.in_channels, module.kernel_size)


def _has_custom_forward(module: nn.Module) -> bool:
    """Return whether `module` may run a functional convolution, unlike torch's own modules."""
    if isinstance(module, torch.jit.ScriptModule):
        return False
    forward = find_converted_forward(module)
    instance_forward = forward.instance_forward if forward else vars(module).get("forward")
    source_module = getattr(type(module).forward, "__module__", None) or ""
    return instance_forward is not None or not source_module.startswith("torch.nn.")


def _has_custom_weight(module: nn.Module) -> bool:
    """Return whether `module` has a parameter that may be a functional convolution's weight."""
    is_container = isinstance(module, nn.ParameterList | nn.ParameterDict | ParametrizationList)
    if isinstance(module, nn.Conv2d) or not (is_container or _has_custom_forward(module)):
        return False
    return any(get_parameter_rank(parameter) > 1 for parameter in module.parameters(recurse=False))


def _check_modules(modules: dict[str, nn.Module], perturbation: Perturbation) -> None:
    lazy_names = [
        name or "the module"
        for name, conv in modules.items()
        if isinstance(conv, nn.Conv2d) and not conv.in_channels
    ]
    if lazy_names:
        raise ValueError(
            f"{', '.join(lazy_names)}: a lazy convolution has no `in_channels` yet; "
            "call the network once, then convert it"
        )
    for name, module in modules.items():
        if isinstance(module, torch.jit.ScriptModule):
            for weight in module.parameters(recurse=False):
                if weight.dim() == 4 and perturbation.applies_to(weight.size(1), weight.shape[2:]):
                    raise make_unreachable_error(name, "it is compiled with TorchScript")


def is_perturbed(network: nn.Module) -> bool:
    """Return whether `network` contains a `PConv2d` or a converted module."""
    return any(
        isinstance(module, Perturb) or find_converted_forward(module)
        for module in network.modules()
    )


@contextmanager
def record_perturbed_layers(network: nn.Module) -> Iterator[list[str]]:
    """Yield a list that gets the name of each perturbed convolution that the block runs in the
    converted `network`, once per call."""
    tracer = ConvolutionTracer(network)
    with tracer.trace():
        yield tracer.perturbed_layers


@contextmanager
def enable_perturbation(network: nn.Module) -> Iterator[None]:
    """Apply the perturbation in the block, although `network` is in `eval()` mode."""

    def set_enabled(is_enabled: bool) -> None:
        for module in network.modules():
            if isinstance(module, Perturb):
                module.training = is_enabled
            elif forward := find_converted_forward(module):
                forward.scope.is_active_in_eval = is_enabled

    set_enabled(True)
    try:
        yield
    finally:
        set_enabled(False)
