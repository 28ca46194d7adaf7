"""Loading trained networks, in float32 and `eval()` mode."""

import os
import sys
from contextlib import chdir
from pathlib import Path

import torch

from pconv.config import paths
from pconv.errors import UserError
from pconv.models import user_code
from pconv.models.factory import AnyDiscriminator, AnyGenerator, build_generator
from pconv.models.singular_vectors import estimate_singular_vectors
from pconv.models.weights import StateDict, read_latest_generator, read_weights
from pconv.records.run_info import RunInfo


def load_weights_for_inference[Network: AnyGenerator | AnyDiscriminator](
    network: Network, weights: StateDict
) -> Network:
    network.load_state_dict(weights)
    network.eval().requires_grad_(False)
    return network


def load_run_generator(
    run_directory: Path, device: torch.device, function_name: str | None
) -> AnyGenerator:
    """`load_generator` for pconv's commands, whose process state need not be preserved."""
    run_info = RunInfo.load(run_directory)
    if run_info.status == "running":
        iteration, weights = read_latest_generator(run_directory)
        print(f"The run is unfinished; using its weights at {iteration:,}.", file=sys.stderr)
    else:
        RunInfo.load_finished(run_directory)  # raises if the run diverged
        weights = read_weights(run_directory, "generator")
    run_config = user_code.resolve_trusted_functions(
        run_info.settings, ["network.generator"], [function_name] if function_name else []
    )
    with user_code.disable_read_audit():  # sampling stores no result that could become stale
        generator = build_generator(run_config, len(run_info.classes), device)
    generator.class_names = list(run_info.classes)
    if run_info.status == "running" and run_config.train.ema:
        weights = estimate_singular_vectors(generator, weights)
    return load_weights_for_inference(generator, weights)


def load_generator(
    run: str | os.PathLike[str],
    device: str | torch.device = "cpu",
    code: str | None = None,
    *,
    study: str | os.PathLike[str] = ".",
) -> AnyGenerator:
    """Return the generator of `run`, which is a run ID or a run directory. For an unfinished run,
    the weights are those of the latest checkpoint. `run` and `code` are relative to the directory
    `study`, which is the working directory during the call.

    Call it with noise (N, generator.latent) and, if `generator.classes` is not 0, labels (N,),
    which index `generator.class_names`.
    A user-defined generator is built only by a function that the params or `code` name.
    The caller's random state, `sys.path` and `sys.dont_write_bytecode` do not change.
    """
    if not Path(study).expanduser().is_dir():
        raise UserError(f"The study directory {study} does not exist.")
    with (
        chdir(Path(study).expanduser()),
        torch.random.fork_rng([]),
        user_code.preserve_interpreter_state(),
    ):
        return load_run_generator(paths.find_run_directory(run), torch.device(device), code)
