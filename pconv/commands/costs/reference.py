"""The cost of a training step, from reference measurements. This module does not import torch."""

import math
from typing import NamedTuple

from pconv.config import paper_protocol
from pconv.config.run_spec import RunConfig
from pconv.config.schema import TrainConfig


class GpuMeasurements(NamedTuple):
    gpu_name: str
    execution: str
    step_milliseconds: dict[str, dict[int, float]]  # by precision, then by image size


# The paper's networks with PConv, at the paper's batch sizes. `make gpu` measures these values.
REFERENCE = GpuMeasurements(
    gpu_name="NVIDIA H100",
    execution="graph",
    step_milliseconds={
        "fp32": {32: 41.8, 64: 77.0},
        "mixed": {32: 36.0, 64: 66.8},
    },
)


class PaperCost(NamedTuple):
    teraflops: float
    traffic_gigabytes: float
    weight_megabytes: float  # G and D, unconditional


# By image size. Counted from the operands of an eager float32 step at the paper's batch size.
PAPER_COSTS = {
    32: PaperCost(2.0, 33, 21),
    64: PaperCost(2.6, 64, 89),
    128: PaperCost(6.3, 136, 245),
    256: PaperCost(2.8, 124, 73),
    512: PaperCost(3.5, 250, 73),
}
PAPER_RUNS = {
    paper.size: paper.build_run_spec().run for paper in paper_protocol.PAPER_PROTOCOLS.values()
}


def find_nearest_size(image_size: int, sizes: list[int]) -> int:
    return min(sizes, key=lambda size: abs(math.log(size / image_size)))


def get_paper_run(run_config: RunConfig) -> RunConfig:
    """Return the paper's run at the image size nearest to that of `run_config`."""
    return PAPER_RUNS[find_nearest_size(run_config.data.size, list(PAPER_RUNS))]


def has_paper_networks(run_config: RunConfig) -> bool:
    paper_run = get_paper_run(run_config)
    return (
        run_config.data.size == paper_run.data.size
        and run_config.network.generator == paper_run.network.generator
        and run_config.network.discriminator == paper_run.network.discriminator
    )


def count_image_passes(train: TrainConfig) -> int:
    """Count a step's single-image passes through either network. A backward pass counts as two,
    or as one if it computes no weight gradients."""
    discriminator_update = 1 + 2 * 3  # G forward; D forward and backward on real and generated
    generator_update = 3 + 2  # G forward and backward; D forward and its input gradient
    return train.batch * (
        train.d_steps * discriminator_update + train.g_batch_factor * generator_update
    )


def get_relative_workload(run_config: RunConfig) -> float:
    """Return the pixels that a step of `run_config` processes, relative to the paper's run."""
    paper_run = get_paper_run(run_config)
    pass_ratio = count_image_passes(run_config.train) / count_image_passes(paper_run.train)
    return pass_ratio * (run_config.data.size / paper_run.data.size) ** 2


def is_size_measured(run_config: RunConfig) -> bool:
    return run_config.data.size in REFERENCE.step_milliseconds[run_config.train.precision]


def estimate_gpu_step_seconds(run_config: RunConfig) -> float:
    """Scale the nearest measurement by memory traffic, which bounds a step on a GPU."""
    milliseconds = REFERENCE.step_milliseconds[run_config.train.precision]
    paper_size = get_paper_run(run_config).data.size
    measured_size = find_nearest_size(paper_size, list(milliseconds))
    traffic_ratio = (
        PAPER_COSTS[paper_size].traffic_gigabytes / PAPER_COSTS[measured_size].traffic_gigabytes
    )
    return milliseconds[measured_size] / 1000 * traffic_ratio * get_relative_workload(run_config)


def estimate_teraflops(run_config: RunConfig) -> float:
    return PAPER_COSTS[get_paper_run(run_config).data.size].teraflops * get_relative_workload(
        run_config
    )


def estimate_weight_bytes(run_config: RunConfig) -> int:
    return round(PAPER_COSTS[get_paper_run(run_config).data.size].weight_megabytes * 1e6)
