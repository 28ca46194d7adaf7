"""Saving and restoring checkpoints, and saving snapshots and final weights, as safetensors."""

import hashlib
import json
import sys
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import nn

from pconv.config import paths
from pconv.models.weights import CHECKSUM_LENGTH, StateDict, has_valid_checksum, list_checkpoints
from pconv.records.run_info import RunInfo
from pconv.training.trainer import GanTrainer
from pconv.utils.files import fsync_path, write_file

MAX_CHECKPOINTS = 2


def _serialize_tensors(tensors: StateDict, metadata: dict[str, str] | None = None) -> bytes:
    copies = {  # safetensors rejects tensors that share memory, such as tied weights
        key: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, tensor in tensors.items()
    }
    return safetensors.torch.save(copies, metadata)


def save_checkpoint(run_directory: Path, trainer: GanTrainer, run_info: RunInfo) -> None:
    """The file name ends in the content's checksum, which reveals later corruption."""
    content = _serialize_tensors(trainer.state_dict(), {"record": run_info.model_dump_json()})
    checksum = hashlib.sha256(content).hexdigest()[:CHECKSUM_LENGTH]
    file_name = f"checkpoint-{run_info.iteration:09}-{checksum}.safetensors"
    write_file(run_directory / file_name, content)
    fsync_path(run_directory)
    for path in list_checkpoints(run_directory)[MAX_CHECKPOINTS:]:
        path.unlink()


def restore_checkpoint(
    run_directory: Path, trainer: GanTrainer, expected_info: RunInfo
) -> RunInfo | None:
    """Load the newest valid checkpoint into `trainer`, and return the run.json saved with it."""
    for path in list_checkpoints(run_directory):
        if not has_valid_checksum(path):
            print(f"{path} is corrupt; trying the previous checkpoint.", file=sys.stderr)
            path.replace(path.with_suffix(".damaged"))
            continue
        with safetensors.safe_open(path, "pt") as file:
            saved_info = RunInfo.parse(json.loads(file.metadata()["record"]), path)
        saved_info.check_same_run(expected_info, path)
        trainer.load_state_dict(safetensors.torch.load_file(path))
        return saved_info
    return None


def save_snapshot(
    run_directory: Path, iteration: int, generator: nn.Module, discriminator: nn.Module
) -> None:
    """Save both networks' weights, to be scored for a training curve."""
    tensors = nn.ModuleDict({"generator": generator, "discriminator": discriminator}).state_dict()
    write_file(paths.get_snapshot_path(run_directory, iteration), _serialize_tensors(tensors))


def save_weights(run_directory: Path, trainer: GanTrainer) -> dict[str, str]:
    """Write each network's final weights, and return the files' sha256 by network name. G's are the
    moving average, if `train.ema` is set."""
    final_weights = {
        "generator": trainer.g_average.get_weights(),
        "discriminator": trainer.discriminator.state_dict(),
    }
    hashes = {}
    for network_name, weights in final_weights.items():
        content = _serialize_tensors(weights)
        write_file(run_directory / f"{network_name}.safetensors", content)
        hashes[network_name] = hashlib.sha256(content).hexdigest()
    fsync_path(run_directory)
    return hashes
