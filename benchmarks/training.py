"""The time of an iteration of the paper's networks in `pconv train`, against baselines."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import (
    Row,
    TimedCommand,
    make_baseline_command,
    make_pconv_command,
    time_commands,
    time_iterations,
)
from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.config.schema import LAYER_KINDS
from pconv.nn.precision import has_bf16
from pconv.torch_utils.devices import prepare_device
from pconv.training.step_inputs import make_synthetic_sampler
from pconv.training.trainer import GanTrainer
from tests.support.factories import write_images
from tests.support.files import append_text

DEVICE = prepare_device("auto")
ITERATIONS_PER_TURN = 1 if DEVICE.type == "cpu" else 50
PRECISIONS = ["fp32", "mixed"] if has_bf16(DEVICE) else ["fp32"]
PROTOCOLS = {protocol.size: protocol for protocol in PAPER_PROTOCOLS.values()}
if DEVICE.type == "cpu":  # smaller batches, so that all processes fit in 24 GB at once
    PROTOCOLS |= {size: replace(PROTOCOLS[size], batch=2048 // size) for size in (128, 256, 512)}
CLASS_COUNT = 10


@cache
def _build_dataset(study: Path, image_size: int) -> str:
    """Add a dataset of random images to the study, build its subset, and return its name."""
    name = f"random{image_size}"
    for label in range(CLASS_COUNT):
        write_images(study / name / str(label), 8, first=8 * label)
    entry = f"  {name}: {{path: {name}, size: {image_size}, parts: false}}\n"
    append_text(study / "params/datasets.yaml", entry)
    time_commands(study, [TimedCommand(["dvc", "repro", f"subset@{name}"])], round_count=1)
    return name


def make_train_arguments(
    study: Path, image_size: int, is_conditional: bool, *assignments: str
) -> list[str]:
    assignments += (
        f"device={DEVICE.type}",
        f"network.conditional={is_conditional}",
        f"train.batch={PROTOCOLS[image_size].batch}",
        f"train.log_every={ITERATIONS_PER_TURN}",
    )
    options = [f"--set={assignment}" for assignment in assignments]
    return ["train", "--dataset", _build_dataset(study, image_size), *options]


@cache
def _measure_peak_flops(precision: str) -> float:
    """Return the FLOP/s of the generator's largest convolution in isolation."""
    dtype = torch.float32 if precision == "fp32" else torch.bfloat16
    x, weight = (
        torch.randn(shape, dtype=dtype, device=DEVICE).to(memory_format=torch.channels_last)
        for shape in ((32 * ITERATIONS_PER_TURN, 256, 32, 32), (256, 256, 3, 3))
    )
    durations = []
    for _ in range(6):
        start_time = time.perf_counter()
        torch.nn.functional.conv2d(x, weight, padding=1)[0, 0, 0, 0].item()
        durations.append(time.perf_counter() - start_time)
    return 2 * x.numel() * 256 * 9 / min(durations)


@cache
def _count_step_flop(image_size: int) -> int:
    """The count is proportional to the batch size, so it is extrapolated from a batch of 2."""
    run_config, cpu = PROTOCOLS[image_size].build_run_spec().run, torch.device("cpu")
    small_config = run_config.with_settings({"train.batch": 2})
    trainer = GanTrainer(small_config, 0, cpu)
    sampler = make_synthetic_sampler(small_config, 0, cpu, trainer.discriminator.sample_masks)
    with FlopCounterMode(display=False) as counter:
        trainer.train_step(sampler.sample(0))
    return counter.get_total_flops() * run_config.train.batch // 2


def _make_row(
    image_size: int,
    variant: str,
    precision: str,
    command: TimedCommand,
    baseline_name: str,
    baseline: TimedCommand,
) -> Row:
    peak_flops = _measure_peak_flops(precision)
    utilization = _count_step_flop(image_size) / median(command.seconds) / peak_flops
    note = f"{utilization:.0%} of {peak_flops / 1e9:,.0f} GFLOP/s"
    batch_size = PROTOCOLS[image_size].batch
    task = f"Iteration, {image_size} px, batch {batch_size}, {variant}, {precision}"
    return Row(task, command, baseline_name, baseline, note)


def benchmark_against_mimicry(image_size: int, study: Path) -> Iterator[Row]:
    # For each class count of the baseline, the values of `network.conditional` to compare it with.
    # torch-mimicry has no conditional network at 64 px.
    comparisons = {0: [False, True]} if image_size == 64 else {0: [False], CLASS_COUNT: [True]}
    for class_count, conditional_values in comparisons.items():
        baseline = make_baseline_command(
            "mimicry", image_size, PROTOCOLS[image_size].batch, class_count, ITERATIONS_PER_TURN
        )
        commands = {}
        for is_conditional in conditional_values:
            variant = "conditional" if is_conditional else "unconditional"
            for precision in PRECISIONS:
                assignment = f"train.precision={precision}"
                arguments = make_train_arguments(study, image_size, is_conditional, assignment)
                commands[variant, precision] = make_pconv_command(*arguments)
        round_count = 3 if image_size == 32 else 2
        time_iterations(study, [baseline, *commands.values()], round_count, ITERATIONS_PER_TURN)
        for (variant, precision), command in commands.items():
            yield _make_row(image_size, variant, precision, command, "torch-mimicry", baseline)


def benchmark_against_reference(image_size: int, study: Path) -> Iterator[Row]:
    arguments = make_train_arguments(study, image_size, False)
    command, baseline = (
        make_pconv_command(*arguments),
        make_baseline_command("reference_networks", *arguments),
    )
    time_iterations(study, [baseline, command], 2, ITERATIONS_PER_TURN)
    yield _make_row(image_size, "unconditional", "fp32", command, "reference networks", baseline)


def benchmark_layer_kinds(study: Path) -> Iterator[Row]:
    for precision in PRECISIONS:
        commands = {}
        for kind in LAYER_KINDS if precision == "fp32" else ("none", "pconv"):
            assignments = f"layer.kind={kind}", f"train.precision={precision}"
            commands[kind] = make_pconv_command(
                *make_train_arguments(study, 32, False, *assignments)
            )
        time_iterations(study, list(commands.values()), 3, ITERATIONS_PER_TURN)
        baseline = commands.pop("none")
        for kind, command in commands.items():
            yield _make_row(32, kind, precision, command, "pconv's Conv", baseline)


PARTS = {
    **{f"train{size}": partial(benchmark_against_mimicry, size) for size in (32, 64, 128)},
    **{f"train{size}": partial(benchmark_against_reference, size) for size in (256, 512)},
    "kinds": benchmark_layer_kinds,
}
