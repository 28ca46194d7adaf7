"""Capturing a training step as a CUDA graph, so that the GPU does not wait for Python."""

import random
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pconv.errors import UserError
from pconv.training.step_inputs import StepInputs
from pconv.training.trainer import GanTrainer

WARMUP_STEPS = 3  # in which cuDNN selects its kernels and libraries allocate their workspaces


def supports_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


@cache
def _get_capture_stream() -> torch.cuda.Stream:
    """Return one stream for all captures, since cached memory is reused only within a stream."""
    return torch.cuda.Stream()


def capture_graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Return a function that replays `function`. Every replay returns the same tensor."""
    stream = _get_capture_stream()
    torch.cuda.empty_cache()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARMUP_STEPS):
            function()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = function()

    def replay_graph() -> Tensor:
        graph.replay()
        return result

    return replay_graph


def _get_host_rng_state(device: torch.device) -> object:
    """Return the state of the random number generators whose values a graph would freeze."""
    _, key, position, *_ = np.random.get_state()
    torch_state = torch.get_rng_state().tolist() if device.type == "cuda" else None
    return random.getstate(), list(key), position, torch_state


class GraphedStep:
    """`trainer.train_step` as a CUDA graph, which reads its inputs from static tensors."""

    def __init__(self, trainer: GanTrainer, example_inputs: StepInputs) -> None:
        self.trainer = (
            trainer  # a graph stores only addresses, which would not keep the tensors alive
        )
        self.static_inputs = StepInputs._make(tensor.clone() for tensor in example_inputs)
        device = example_inputs.noise.device
        rng_state = _get_host_rng_state(device)
        with trainer.preserve_state():
            self.replay_graph = capture_graph(lambda: trainer.train_step(self.static_inputs))
        if rng_state != _get_host_rng_state(device):
            raise UserError("a function samples random numbers outside torch's GPU generator")

    def __call__(self, inputs: StepInputs) -> Tensor:
        for static_tensor, tensor in zip(self.static_inputs, inputs, strict=True):
            static_tensor.copy_(tensor)
        return self.replay_graph().clone()
