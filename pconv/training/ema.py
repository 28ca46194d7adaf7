"""The exponential moving average of the generator's weights."""

import torch
from torch import Tensor, nn

from pconv.models.singular_vectors import estimate_singular_vectors


class ExponentialMovingAverage:
    """Averages a network's parameters and batch norm statistics. With a `decay` of 0 the average
    is the network itself, and this has no state."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.network, self.decay = network, decay
        state = network.state_dict() if decay else {}
        self.sources = {key: tensor for key, tensor in state.items() if tensor.is_floating_point()}
        self.averages = {key: tensor.clone() for key, tensor in self.sources.items()}

    def update(self) -> None:
        if self.decay:
            averages, sources = list(self.averages.values()), list(self.sources.values())
            torch._foreach_lerp_(averages, sources, 1 - self.decay)

    def get_weights(self) -> dict[str, Tensor]:
        """Return the network's state dict, with the averages in place of its current values."""
        weights = self.network.state_dict() | self.averages
        return estimate_singular_vectors(self.network, weights) if self.decay else weights

    def state_dict(self) -> dict[str, Tensor]:
        return self.averages
