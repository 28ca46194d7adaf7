"""Adam, and the learning rate schedule."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from pconv.config.schema import TrainConfig


def get_learning_rate(config: TrainConfig, completed_iterations: int) -> float:
    """Return G's learning rate, which is constant and then decays linearly to 0."""
    decay_iterations = min(config.decay_iterations, config.iterations)
    remaining_iterations = config.iterations - completed_iterations
    if remaining_iterations >= decay_iterations:
        return config.learning_rate
    return config.learning_rate * (remaining_iterations / decay_iterations)


class Adam:
    """torch's fused Adam, with its state as named tensors that a checkpoint can store.

    `torch.optim.Adam` would also import the compiler, which adds two seconds to each job.
    """

    def __init__(self, network: nn.Module, betas: tuple[float, float]) -> None:
        trainable = {
            name: parameter
            for name, parameter in network.named_parameters()
            if parameter.requires_grad
        }
        self.parameter_names = list(trainable)
        self.parameters: list[Tensor] = list(trainable.values())
        self.betas = betas
        self.first_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.step_counts = [parameter.new_zeros(()) for parameter in self.parameters]

    def step(self, loss: Tensor, learning_rate: Tensor) -> None:
        """Backpropagate `loss` to these parameters only, and update those that it depends on."""
        loss.backward(inputs=self.parameters)
        gradients = {
            index: parameter.grad
            for index, parameter in enumerate(self.parameters)
            if parameter.grad is not None
        }
        with torch.no_grad():
            adam(
                params=[self.parameters[index] for index in gradients],
                grads=list(gradients.values()),
                exp_avgs=[self.first_moments[index] for index in gradients],
                exp_avg_sqs=[self.second_moments[index] for index in gradients],
                max_exp_avg_sqs=[],
                state_steps=[self.step_counts[index] for index in gradients],
                fused=True,
                amsgrad=False,
                maximize=False,
                weight_decay=0.0,
                beta1=self.betas[0],
                beta2=self.betas[1],
                lr=learning_rate,
                eps=1e-8,
            )
        for parameter in self.parameters:
            parameter.grad = None

    @contextmanager
    def freeze_parameters(self) -> Iterator[None]:
        """Exclude the parameters from the autograd graph that the block builds."""
        for parameter in self.parameters:
            parameter.requires_grad = False
        try:
            yield
        finally:
            for parameter in self.parameters:
                parameter.requires_grad = True

    def state_dict(self) -> dict[str, Tensor]:
        tensors_by_suffix = {  # the suffixes are part of the checkpoint format
            "mean": self.first_moments,
            "square": self.second_moments,
            "step": self.step_counts,
        }
        return {
            f"{name}.{suffix}": tensor
            for suffix, tensors in tensors_by_suffix.items()
            for name, tensor in zip(self.parameter_names, tensors, strict=True)
        }
