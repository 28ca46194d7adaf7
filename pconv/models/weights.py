"""Reading checkpoints, snapshots and final weights. They are safetensors, so no code is executed.

`pconv.training.checkpoints` writes them.
"""

from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from pconv.errors import UserError
from pconv.records.run_info import RunInfo
from pconv.utils.hashing import hash_file

StateDict = dict[str, Tensor]
CHECKSUM_LENGTH = 16  # hex digits of a checkpoint's sha256, at the end of its file name


def _select_prefix(state: StateDict, prefix: str) -> StateDict:
    return {
        key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)
    }


def list_checkpoints(run_directory: Path) -> list[Path]:
    """Return the paths of a run's checkpoints, newest first."""
    return sorted(run_directory.glob("checkpoint-*.safetensors"), reverse=True)


def has_valid_checksum(checkpoint_path: Path) -> bool:
    return checkpoint_path.stem.endswith(hash_file(checkpoint_path)[:CHECKSUM_LENGTH])


def read_latest_generator(run_directory: Path) -> tuple[int, StateDict]:
    """Return the iteration and G's weights in the newest valid checkpoint. No file is modified,
    so the run may be in progress."""
    for path in list_checkpoints(run_directory):
        if has_valid_checksum(path):
            state = safetensors.torch.load_file(path)
            weights = _select_prefix(state, "generator.") | _select_prefix(state, "g_average.")
            return int(path.stem.split("-")[1]), weights
    raise UserError(f"The run in {run_directory} has saved no checkpoint yet.")


def read_snapshot(path: Path, network_name: str) -> StateDict:
    """Return a snapshot's weights of "generator" or "discriminator"."""
    try:
        return _select_prefix(safetensors.torch.load_file(path), f"{network_name}.")
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is corrupt ({error}). Delete it to omit its point from the curve."
        ) from None


def read_weights(run_directory: Path, network_name: str) -> StateDict:
    """Return a finished run's weights of "generator" or "discriminator"."""
    path = run_directory / f"{network_name}.safetensors"
    if path.exists():
        expected_hash = RunInfo.load_finished(run_directory).weights_sha256[network_name]
        if hash_file(path) == expected_hash:
            return safetensors.torch.load_file(path)
    raise UserError(
        f"{path} is missing or corrupt. Restore it, or delete {run_directory} to retrain the run."
    )
