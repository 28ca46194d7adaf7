"""The operation count of a training step, and the time that each regularizer adds to it."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import baselines
from benchmarks.timing import Row, UntimedRow, make_pconv_command, time_iterations
from benchmarks.training import ITERATIONS_PER_TURN, make_train_arguments
from pconv.config.paper_protocol import PAPER_PROTOCOLS
from tests.support.operation_counter import count_operations, count_step_operations

REGULARIZERS = {
    "R1": {"train.r1": 0.01},
    "LeCam": {"train.lecam": 0.3},
    "Consistency": {"train.consistency": 10},
    "DiffAugment": {"train.augment": ["color", "translation", "cutout"]},
    "EMA, flips and a separate learning rate for D": {
        "train.ema": 0.999,
        "train.flip": True,
        "train.d_learning_rate": 4e-4,
    },
}
RUN_CONFIG = PAPER_PROTOCOLS["cifar10"].build_run_spec().run


def benchmark_operation_counts(study: Path) -> Iterator[UntimedRow]:
    run_baseline_step = baselines.build_mimicry_step(32, 2, 0, foreach=True)  # Adam as on a GPU
    baseline_count = count_operations(lambda _: run_baseline_step())
    conv_count = count_step_operations(RUN_CONFIG.with_settings({"layer.kind": "none"}))
    pconv_count = count_step_operations(RUN_CONFIG)
    increase = pconv_count / conv_count - 1
    yield UntimedRow("Operations, torch-mimicry", f"{baseline_count:,}")
    yield UntimedRow("Operations, Conv", f"{conv_count:,}")
    yield UntimedRow("Operations, PConv", f"{pconv_count:,}, which is {increase:+.1%}")
    for name, overrides in REGULARIZERS.items():
        operation_count = count_step_operations(RUN_CONFIG.with_settings(overrides))
        yield UntimedRow(f"Operations, {name}", f"{operation_count:,}")


def benchmark_regularizers(study: Path) -> Iterator[Row]:
    for name, overrides in REGULARIZERS.items():
        assignments = [f"{key}={value}" for key, value in overrides.items()]
        baseline = make_pconv_command(*make_train_arguments(study, 32, False))
        command = make_pconv_command(*make_train_arguments(study, 32, False, *assignments))
        time_iterations(study, [baseline, command], 2, ITERATIONS_PER_TURN)
        yield Row(f"Iteration, 32 px, {name}", command, "PConv alone", baseline)


PARTS = {"operations": benchmark_operation_counts, "rivals": benchmark_regularizers}
