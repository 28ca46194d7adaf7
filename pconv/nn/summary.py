"""A network's layers, with the output shapes of a forward pass (the paper's Tables 1 and 2)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pconv.nn.discriminator import Discriminator
from pconv.nn.generator import Generator
from pconv.nn.perturbation import Perturb

Shape = tuple[int, ...]  # without the batch dimension


class LayerShapes(NamedTuple):
    input: Shape
    output: Shape


class LayerSummary(NamedTuple):
    """One row of a summary. The field names are CSV columns."""

    stage: str
    output: str  # height × width × channels
    parameters: int
    perturbed: int  # the number of perturbed convolutions


def _summarize_layer(name: str, output_shape: Shape, *modules: nn.Module) -> LayerSummary:
    layer = nn.ModuleList(modules)
    kinds = [module.perturbation.kind for module in layer.modules() if isinstance(module, Perturb)]
    return LayerSummary(
        stage=name,
        output="×".join(map(str, (*output_shape[1:], output_shape[0]))),
        parameters=sum(parameter.numel() for parameter in layer.parameters()),
        perturbed=sum(kind != "none" for kind in kinds),
    )


def _summarize_blocks(
    blocks: nn.ModuleList, shapes: dict[nn.Module, LayerShapes]
) -> list[LayerSummary]:
    return [
        _summarize_layer(f"ResBlock {number}", shapes[block].output, block)
        for number, block in enumerate(blocks, 1)
    ]


@torch.no_grad()
def _trace_shapes(network: nn.Module, input_shape: Shape) -> dict[nn.Module, LayerShapes]:
    """Return the shapes of each module that a forward pass calls, in the order of their returns."""
    shapes = {}

    def save_shapes(module: nn.Module, inputs: Any, output: Any) -> None:
        if inputs and isinstance(inputs[0], Tensor) and isinstance(output, Tensor):
            output_shape = tuple(output.shape[1:]) or (1,)
            shapes[module] = LayerShapes(tuple(inputs[0].shape[1:]), output_shape)

    hooks = [module.register_forward_hook(save_shapes) for module in network.modules()]
    batch_size = getattr(network, "batch_size", 2)  # a user-defined network may require its own
    network(torch.zeros(batch_size, *input_shape, device=next(network.parameters()).device))
    for hook in hooks:
        hook.remove()
    return shapes


def _summarize_custom_layers(
    network: Any, shapes: dict[nn.Module, LayerShapes]
) -> list[LayerSummary]:
    """A layer is a called module that has a `weight`, or uses that of an uncalled child."""
    names = {module: name for name, module in network.module.named_modules()}
    perturbed_names = getattr(network, "perturbed_layers", ())
    layers: list[LayerSummary] = []
    for module in filter(names.__contains__, shapes):
        owners = [module, *(child for child in module.children() if child not in shapes)]
        if any(hasattr(owner, "weight") for owner in owners):
            title = f"{type(module).__name__} {len(layers) + 1}"
            owner_names = {names[owner] for owner in owners}
            # A functional convolution may be named by a parameter, such as `conv.kernel`.
            count = sum(
                name in owner_names
                or (name not in names.values() and name.rpartition(".")[0] in owner_names)
                for name in perturbed_names
            )
            layers.append(
                _summarize_layer(title, shapes[module].output, module)._replace(perturbed=count)
            )
    return layers


def summarize_network(network: nn.Module, input_shape: Shape) -> list[LayerSummary]:
    """Return one row for the input, one per layer, and one for the total."""
    shapes = _trace_shapes(network, input_shape)
    output_shape = shapes[network].output
    if isinstance(network, Generator):
        layers = [
            _summarize_layer("Linear", shapes[network.blocks[0]].input, network.linear),
            *_summarize_blocks(network.blocks, shapes),
            _summarize_layer("BN, ReLU, 3×3, tanh", output_shape, network.norm, network.conv),
        ]
    elif isinstance(network, Discriminator):
        head = _summarize_layer("Linear", output_shape, network.linear)
        if network.bias is not None:
            head = head._replace(parameters=head.parameters + network.bias.numel())
        layers = [
            *_summarize_blocks(network.blocks, shapes),
            _summarize_layer("ReLU, sum", shapes[network.blocks[-1]].output[:1]),
            head,
        ]
    else:
        layers = _summarize_custom_layers(network, shapes)
    total = _summarize_layer("Total", output_shape, network)
    return [
        _summarize_layer("Noise" if len(input_shape) == 1 else "Image", input_shape),
        *layers,
        total._replace(perturbed=len(getattr(network, "perturbed_layers", ()))),
    ]
