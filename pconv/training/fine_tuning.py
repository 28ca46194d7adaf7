"""Starting a run from the final weights of its parent, which `train.init_from` names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from pconv.config.parents import find_parent_directory, read_weights_digest
from pconv.config.run_spec import RunConfig
from pconv.errors import UserError
from pconv.models.factory import build_discriminator, build_generator
from pconv.models.weights import read_weights
from pconv.records.run_info import RunInfo
from pconv.training.trainer import GanTrainer

MAX_LISTED_TENSORS = 4
NETWORK_NAMES = ("generator", "discriminator")

Weights = Mapping[str, Mapping[str, Tensor]]  # state dicts, by network name


@dataclass(frozen=True)
class Parent:
    directory: Path
    data_digests: tuple[str, ...] = ()  # see `RunInfo.ancestor_digests`


def _describe_shapes(weights: Weights) -> dict[str, str]:
    return {
        f"{network_name}.{key}": f"has the shape {tuple(tensor.shape)}"
        for network_name, state in weights.items()
        for key, tensor in state.items()
    }


def _check_shapes(parent_weights: Weights, weights: Weights, run_config: RunConfig) -> None:
    parent_shapes, shapes = _describe_shapes(parent_weights), _describe_shapes(weights)
    mismatches = [
        f"{key} {parent_shapes.get(key, 'is missing')} in the parent, and "
        f"{shapes.get(key, 'is missing')} here"
        for key in shapes | parent_shapes
        if shapes.get(key) != parent_shapes.get(key)
    ]
    if mismatches:
        raise UserError(
            f"The weights of `train.init_from: {run_config.train.init_from}` do not fit: "
            f"{'; '.join(mismatches[:MAX_LISTED_TENSORS])} ({len(mismatches)} in total). Both runs "
            "need the same networks, and equally many classes or `network.conditional: false`."
        )


def _read_parent_weights(run_config: RunConfig, directory: Path) -> Weights:
    if run_config.parent_weights not in (None, read_weights_digest(directory)):
        raise UserError(f"The weights in {directory} changed after the run was planned.")
    return {name: read_weights(directory, name) for name in NETWORK_NAMES}


def _build_weights(run_config: RunConfig, class_count: int) -> Weights:
    arguments = run_config, class_count, torch.device("cpu")
    networks = build_generator(*arguments), build_discriminator(*arguments)
    return {
        name: network.state_dict() for name, network in zip(NETWORK_NAMES, networks, strict=True)
    }


def check_parent(run_config: RunConfig, class_count: int, parent_class_count: int) -> None:
    """Raise if the parent's weights will not fit. A parent that is a cell need not exist yet."""
    if run_config.parent:
        parent_weights = _build_weights(run_config.parent, parent_class_count)
    else:
        directory = find_parent_directory(str(run_config.train.init_from))
        parent_weights = _read_parent_weights(run_config, directory)
    _check_shapes(parent_weights, _build_weights(run_config, class_count), run_config)


def load_parent_weights(trainer: GanTrainer, parent: Parent) -> bool:
    """Give both networks, and G's moving average, the parent's weights. Return False if it has
    none because it diverged. The optimizers keep their initial state."""
    if RunInfo.load(parent.directory).status == "diverged":
        return False
    parent_weights = _read_parent_weights(trainer.run_config, parent.directory)
    networks = {name: getattr(trainer, name) for name in NETWORK_NAMES}
    weights = {name: network.state_dict() for name, network in networks.items()}
    _check_shapes(parent_weights, weights, trainer.run_config)
    for name, network in networks.items():
        network.load_state_dict(parent_weights[name])
    for key, average in trainer.g_average.state_dict().items():
        average.copy_(parent_weights["generator"][key])
    return True
