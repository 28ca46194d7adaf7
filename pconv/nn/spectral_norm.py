"""Spectral normalization (Miyato et al., 2018), for all of a network's weights at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm


class SingularVector(nn.Module):
    """Stores `u`, the running estimate of a weight's first left singular vector."""

    u: Tensor

    def __init__(self, row_count: int) -> None:
        super().__init__()
        self.register_buffer("u", nn.functional.normalize(torch.randn(row_count), dim=0))


def _stack_tensors(tensors: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(tensors)) if len(tensors) > 1 else tensors[0][None]


@torch.library.custom_op("pconv::stack", mutates_args=())
def _stack_without_recomputation(tensors: Sequence[Tensor]) -> Tensor:
    """A compiled backward pass may recompute built-in operators from the graph's inputs, and would
    then read `u` after its update. It never recomputes a custom operator."""
    return torch.stack(list(tensors))


_stack_without_recomputation.register_fake(torch.stack)


def _to_matrices(weights: Sequence[Tensor]) -> Tensor:
    """Return the shape (weight count, rows, columns). Moving the input channels last does not copy
    channels-last data, and the order of the columns does not affect the singular values."""
    return _stack_tensors([weight.movedim(1, -1) for weight in weights]).flatten(2)


def _from_matrices(matrices: Tensor, example_weight: Tensor) -> tuple[Tensor, ...]:
    return matrices.view(-1, *example_weight.movedim(1, -1).shape).movedim(-1, 2).unbind()


def _normalize_group(layers: Sequence[Any], update: bool) -> tuple[Tensor, ...]:
    """Return W / σ(W) for layers of one weight shape, after one power iteration.

    The matrix-vector products are written as reductions, which `torch.compile` can fuse.
    """
    matrices = _to_matrices([layer.weight for layer in layers])
    stored_vectors = [layer.normalise.u for layer in layers]
    with torch.no_grad():
        stack = _stack_without_recomputation if torch.compiler.is_compiling() else _stack_tensors
        v = (stack(stored_vectors)[..., None] * matrices).sum(1, keepdim=True)
        v = v / vector_norm(v, dim=2, keepdim=True)
    u = (matrices * v).sum(2, keepdim=True)
    # ‖Wv‖ equals uᵀWv for the normalized u, and has the same gradient, uvᵀ.
    inverse_sigma = vector_norm(u, dim=1, keepdim=True).reciprocal()
    if update:
        with torch.no_grad():
            torch._foreach_copy_(stored_vectors, (u * inverse_sigma).squeeze(2).unbind())
    return _from_matrices(matrices * inverse_sigma, layers[0].weight)


def normalize_weights(layers: Sequence[Any], update: bool) -> dict[nn.Module, Tensor]:
    """Return each layer's `weight` over its largest singular value. `update` stores the new `u`."""
    layers_by_shape = defaultdict(list)
    for layer in layers:
        layers_by_shape[tuple(layer.weight.shape)].append(layer)
    weights: dict[nn.Module, Tensor] = {}
    for group in layers_by_shape.values():
        weights.update(zip(group, _normalize_group(group, update), strict=True))
    return weights
