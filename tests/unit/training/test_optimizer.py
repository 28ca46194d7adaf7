import copy

import pytest
import torch
from torch import nn

from pconv.config.schema import TrainConfig
from pconv.training.optimizer import Adam, get_learning_rate

BETAS = (0.0, 0.9)


@pytest.mark.parametrize(
    ("iteration_count", "completed_iterations", "expected"),
    [
        (100_000, 0, 2e-4),
        (100_000, 50_000, 2e-4),
        (100_000, 75_000, 1e-4),
        (100_000, 100_000, 0),
        (10, 0, 2e-4),
        (10, 9, 2e-5),
    ],
)
def test_learning_rate_decays_linearly_to_zero(iteration_count, completed_iterations, expected):
    config = TrainConfig(iterations=iteration_count)
    assert get_learning_rate(config, completed_iterations) == pytest.approx(expected)


def test_adam_equals_torch_adam():
    network, x = nn.Linear(3, 2), torch.randn(4, 3)
    reference = copy.deepcopy(network)
    adam = Adam(network, BETAS)
    reference_adam = torch.optim.Adam(reference.parameters(), 0.01, BETAS)
    for _ in range(5):
        adam.step(network(x).square().sum(), torch.tensor(0.01))
        reference_adam.zero_grad()
        reference(x).square().sum().backward()
        reference_adam.step()
    torch.testing.assert_close(network.state_dict(), reference.state_dict())


def test_adam_skips_parameters_without_gradient():
    layers = nn.ModuleList(nn.Linear(3, 2) for _ in range(3))
    layers[2].requires_grad_(False)
    initial_layers, adam = copy.deepcopy(layers), Adam(layers, BETAS)
    adam.step(layers[1](torch.ones(3)).sum(), torch.tensor(0.01))
    pairs = zip(layers, initial_layers, strict=True)
    assert [layer.weight.equal(initial.weight) for layer, initial in pairs] == [True, False, True]
    assert adam.step_counts == [0, 0, 1, 1]
