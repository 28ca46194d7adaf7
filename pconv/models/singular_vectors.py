"""Spectral norm in a custom generator whose weights are a moving average.

The average of singular vectors is not a singular vector of the average weight, so they are
estimated again. They are recognized by their behavior, which covers any implementation.
"""

import torch
from torch import nn
from torch.linalg import vector_norm

from pconv.models.custom_networks import CustomGenerator
from pconv.models.weights import StateDict

MAX_POWER_ITERATIONS = 300
CONVERGED_DISTANCE = 1e-4  # between a vector's successive values
NORM_TOLERANCE = 1e-2  # allows for power iterations under autocast


@torch.no_grad()
def find_singular_vectors(generator: CustomGenerator) -> list[str]:
    """Return the keys of the state that a training pass replaces with unit vectors."""
    with generator.preserve_state():
        generator.randomize_parameters()  # converged vectors would not change
        previous_state = generator.copy_state()
        generator.run_probe()
        return [
            key
            for key, tensor in generator.state_dict().items()
            if tensor.is_floating_point()
            and tensor.numel() > 1
            and not torch.equal(tensor, previous_state[key])
            and abs(vector_norm(tensor) - 1) < NORM_TOLERANCE
        ]


@torch.no_grad()
def estimate_singular_vectors(generator: nn.Module, weights: StateDict) -> StateDict:
    """Return `weights` with converged singular vectors. `generator` does not change."""
    if not isinstance(generator, CustomGenerator) or not (keys := find_singular_vectors(generator)):
        return weights
    vectors = {key: generator.state_dict()[key].clone() for key in keys}
    with generator.preserve_state():
        generator.load_state_dict(weights | vectors)
        for _ in range(MAX_POWER_ITERATIONS):
            generator.run_probe()
            state, previous_vectors = generator.state_dict(), vectors
            vectors = {key: state[key].clone() for key in keys}
            if all(vectors[key].dist(previous_vectors[key]) < CONVERGED_DISTANCE for key in keys):
                break
    return weights | vectors
