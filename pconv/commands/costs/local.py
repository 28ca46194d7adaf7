"""The cost of a run on a CPU or an Apple GPU, from short measurements on this machine."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from pconv.commands.costs import reference
from pconv.config.run_spec import RunConfig, RunSpec
from pconv.config.schema import EvaluationConfig, LayerConfig, SubsetConfig
from pconv.data.subset_status import get_class_count
from pconv.evaluation.extractors import get_extractor_batch_size, load_extractor, load_timm
from pconv.evaluation.sampling import generate_samples
from pconv.torch_utils.devices import get_device_name, prepare_device
from pconv.torch_utils.timing import measure_seconds
from pconv.training.step_inputs import make_synthetic_sampler
from pconv.training.trainer import GanTrainer
from pconv.utils.formatting import format_duration
from pconv.utils.system import count_usable_cores

STARTUP_SECONDS = 8  # a run's three jobs import their libraries
MEASUREMENT_SECONDS = 0.1
MAX_BATCH_PIXELS = 1 << 14  # in a measured training batch; time is linear in the batch size
MAX_EXTRACTOR_PIXELS = 1 << 16


class RunCost(NamedTuple):
    step_seconds: float
    sample_seconds: float  # per generated image
    weight_bytes: int


def _measure_after_warmup(function: Callable[[], object]) -> float:
    function()
    return measure_seconds(function, MEASUREMENT_SECONDS)


@cache
def _measure_run(run_config: RunConfig, class_count: int, device: torch.device) -> RunCost:
    image_size, batch_size = run_config.data.size, run_config.train.batch
    run_config = run_config.with_max_batch(max(2, MAX_BATCH_PIXELS // image_size**2))
    measured_batch_size = run_config.train.batch
    trainer = GanTrainer(run_config, class_count, device)
    sampler = make_synthetic_sampler(
        run_config, class_count, device, trainer.discriminator.sample_masks
    )
    # `.cpu()` synchronizes an Apple GPU.
    step_seconds = _measure_after_warmup(lambda: trainer.train_step(sampler.sample(0)).cpu())
    sample_count = min(
        2 * measured_batch_size, max(2, get_extractor_batch_size(image_size, device) // 8)
    )
    sample_count = getattr(trainer.generator, "batch_size", sample_count)  # of a custom G
    sampling_seconds = _measure_after_warmup(
        lambda: list(generate_samples(trainer.generator.eval(), sample_count, 0))[-1].cpu()
    )
    networks = (trainer.generator, trainer.discriminator)
    return RunCost(
        step_seconds * batch_size / measured_batch_size,
        sampling_seconds / sample_count,
        sum(parameter.nbytes for network in networks for parameter in network.parameters()),
    )


def _extrapolate_paper_run(run_config: RunConfig, device: torch.device) -> RunCost:
    """A step of the paper's networks takes tens of seconds on a CPU, so measure a reduced step at
    32 px and scale it by the operation count."""
    reduced_run = reference.PAPER_RUNS[32].with_settings(
        {
            "train.batch": 4,
            "train.d_steps": 2,
            "train.g_batch_factor": 1,
            "train.precision": run_config.train.precision,
        }
    )
    cost = _measure_run(reduced_run, 0, device)
    step_ratio = reference.estimate_teraflops(run_config) / reference.estimate_teraflops(
        reduced_run
    )
    pass_count = reference.count_image_passes(run_config.train)
    reduced_pass_count = reference.count_image_passes(reduced_run.train)
    return RunCost(
        cost.step_seconds * step_ratio,
        cost.sample_seconds * step_ratio * reduced_pass_count / pass_count,
        reference.estimate_weight_bytes(run_config),
    )


def _estimate_run(run_config: RunConfig, device: torch.device) -> RunCost:
    if reference.has_paper_networks(run_config):
        return _extrapolate_paper_run(run_config, device)
    # The data, layer, classes and an unpaired loss hardly change the time, so such runs share a
    # measurement.
    train = run_config.train
    representative_run = RunConfig(
        data=SubsetConfig(dataset="", reader="", size=run_config.data.size),
        layer=run_config.layer if run_config.user_function_keys else LayerConfig(),
        network=run_config.network.model_copy(update={"conditional": False}),
        train=train if train.has_paired_loss else train.model_copy(update={"loss": "hinge"}),
    )
    class_count = 0
    if run_config.user_function_keys:
        class_count = get_class_count(run_config) or (
            2 if run_config.network.conditional is True else 0
        )
    return _measure_run(representative_run, class_count, device)


@cache
def _measure_extractor(name: str, size: int | None, device: torch.device) -> float:
    """Return the seconds per image. Weights do not affect the time, so none are downloaded."""
    if name == "random":
        extractor = load_extractor(EvaluationConfig(extractor=name), device)
    else:
        model, size = ("inception_v3", 299) if name == "inception" else (name[5:], size)
        extractor = load_timm(model, size, "clean", device, pretrained=False)
    pixels = np.zeros((max(1, MAX_EXTRACTOR_PIXELS // extractor.size**2), 32, 32, 3), np.uint8)
    return _measure_after_warmup(lambda: list(extractor([pixels]))) / len(pixels)


class LocalEstimator:
    """Estimates the elapsed time of runs on the device that `spec` selects."""

    column_title = "Time"

    def __init__(self, spec: RunSpec) -> None:
        self.device = prepare_device(spec.machine.device, spec.needs_bf16)
        self.thread_count = min(spec.machine.threads, torch.get_num_threads())
        torch.set_num_threads(self.thread_count)
        is_cpu = self.device.type == "cpu"
        self.job_count = max(1, count_usable_cores() // self.thread_count) if is_cpu else 1

    def estimate_seconds(self, spec: RunSpec, step_count: int) -> float:
        cost, evaluation = _estimate_run(spec.run, self.device), spec.evaluate
        scoring_count = 1 + (step_count // evaluation.every if evaluation.every else 0)
        extractor_seconds = _measure_extractor(evaluation.extractor, evaluation.size, self.device)
        scoring_seconds = evaluation.samples * (cost.sample_seconds + extractor_seconds)
        return STARTUP_SECONDS + step_count * cost.step_seconds + scoring_count * scoring_seconds

    def estimate_weight_bytes(self, run_config: RunConfig) -> int:
        return _estimate_run(run_config, self.device).weight_bytes

    def format_total(self, seconds: list[float]) -> str:
        return format_duration(sum(seconds) / max(1, min(self.job_count, len(seconds))))

    def list_extrapolations(self, run_config: RunConfig) -> list[str]:
        return ["from a reduced step at 32 px"] if reference.has_paper_networks(run_config) else []

    def describe_method(self, run_configs: list[RunConfig]) -> list[str]:
        return [
            f"Times come from a short measurement on {get_device_name(self.device)}; "
            f"concurrent jobs: {self.job_count}, threads per job: {self.thread_count}."
        ]
