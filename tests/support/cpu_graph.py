"""A CPU substitute for a CUDA graph: a list of operations that is traced once and replayed.

Like a graph it freezes every Python value, so it exposes the same mistakes without a GPU.
"""

import operator
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from pconv.errors import UserError
from pconv.training import cuda_graph
from tests.support.factories import make_trainer_and_sampler

# Fields of a step's inputs that an incorrect graph could freeze at their captured values.
FROZEN_INPUTS = {
    "masks": ["masks"],
    "learning_rate": ["g_learning_rate", "d_learning_rate"],
    "noise": ["noise"],
}


class _OperationTracer(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise torch imports its compiler

    def __init__(self) -> None:
        super().__init__()
        self.graph, self.static_tensors = fx.Graph(), torch.nn.Module()
        self.nodes = WeakIdKeyDictionary()  # for each tensor that a traced operation returned

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.data_dependent_output in func.tags:
            raise UserError("a function reads a tensor's value in Python, as `item()` does")
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func.is_view and args[0] not in self.nodes:
            return result  # a view of a weight or an input stays valid, so it is not replayed
        node = self.graph.call_function(func, *map_aggregate((args, kwargs), self.get_node))
        if isinstance(result, Tensor):
            self.nodes[result] = node
        elif isinstance(result, tuple | list):
            for index, item in enumerate(result):
                if item is not None:
                    self.nodes[item] = self.graph.call_function(operator.getitem, (node, index))
        return result

    def get_node(self, value: Any) -> Any:
        """A tensor that no traced operation returned is read from its storage in every replay."""
        if not isinstance(value, Tensor):
            return value
        if value in self.nodes:
            return self.nodes[value]
        name = f"tensor{len(self.graph.nodes)}"
        setattr(self.static_tensors, name, value.detach())
        return self.graph.get_attr(name)


def trace_operations(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    with _OperationTracer() as tracer:
        result = function()
    tracer.graph.output(tracer.get_node(result))
    return torch.inference_mode()(fx.GraphModule(tracer.static_tensors, tracer.graph).forward)


def enable_cpu_graphs(set_attribute=setattr):
    """Make the CPU support the graph mode."""
    set_attribute(cuda_graph, "supports_graphs", lambda device: True)
    set_attribute(cuda_graph, "capture_graph", trace_operations)


def assert_replays(run_config, class_count):
    """Assert that 20 replayed steps, with a resume after 10, give the state of 20 eager steps."""
    run_config = run_config.with_settings({"train.iterations": 20, "train.decay_iterations": 15})
    trainer, sampler = make_trainer_and_sampler(run_config, class_count)
    for step_index in range(20):
        trainer.train_step(sampler.sample(step_index))
    expected_state, replayed_state = trainer.copy_state(), None

    with pytest.MonkeyPatch.context() as patch:
        enable_cpu_graphs(patch.setattr)
        for step_indices in (range(10), range(10, 20)):
            trainer, sampler = make_trainer_and_sampler(run_config, class_count)
            if replayed_state:
                trainer.load_state_dict(replayed_state)
            step = cuda_graph.GraphedStep(trainer, sampler.sample(step_indices[0]))
            for step_index in step_indices:
                step(sampler.sample(step_index))
            replayed_state = trainer.copy_state()
    torch.testing.assert_close(replayed_state, expected_state, rtol=0, atol=0)
