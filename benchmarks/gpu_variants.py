"""One variant of the training step, for benchmarks/gpu.py: python -m benchmarks.gpu_variants NAME

It compiles at once, and starts timing when its standard input is closed.
"""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks import baselines
from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.config.run_spec import RunConfig
from pconv.nn import precision, resampling
from pconv.torch_utils.devices import prepare_device
from pconv.torch_utils.timing import measure_in_turns
from pconv.training import compilation
from pconv.training.cuda_graph import GraphedStep
from pconv.training.step_inputs import StepInputs, make_synthetic_sampler
from pconv.training.trainer import GanTrainer

ON_GPU = torch.cuda.is_available()
KERNEL_COUNT = 20


@dataclass(frozen=True)
class Variant:
    size: int
    precision: str
    class_count: int = 0
    patch: Callable[[], None] | None = None  # replaces a part of the implementation

    @property
    def is_baseline(self) -> bool:
        """Whether torch-mimicry, eager mode and the second stream are timed too."""
        return self.size == 32 and not self.patch


def convolve_with_shifted_slices(x: Tensor, weight: Tensor, bias: Tensor, direction: str) -> Tensor:
    """The box filter form, in which the filter can fuse with its neighbors."""
    if direction == "down":
        sums = resampling.sum_windows(F.pad(x, (1, 1, 1, 1)))
        return precision.convolve(F.conv2d, sums, weight / 4, bias, stride=2)
    x = precision.convolve(
        F.conv_transpose2d, x, resampling.transpose_kernel(weight), None, stride=2
    )
    return resampling.sum_windows(x) + bias.to(x.dtype)[:, None, None]


use_shifted_slices = partial(
    setattr, resampling, "convolve_with_4x4_kernel", convolve_with_shifted_slices
)
disable_channel_padding = partial(setattr, precision, "IMAGE_CHANNELS", None)
VARIANTS = {
    "32-fp32": Variant(32, "fp32"),
    "32-mixed": Variant(32, "mixed"),
    "32-fp32-slices": Variant(32, "fp32", patch=use_shifted_slices),
    "32-mixed-slices": Variant(32, "mixed", patch=use_shifted_slices),
    "32-mixed-unpadded": Variant(32, "mixed", patch=disable_channel_padding),
    **{
        f"{size}-{name}": Variant(size, name, class_count=200 if size == 128 else 0)
        for size in (128, 64, 256, 512)
        for name in ("fp32", "mixed")
    },
}


def get_run(variant: Variant) -> RunConfig:
    """Return the paper's settings for the variant's size. A rehearsal has tiny networks."""
    protocols = (protocol for protocol in PAPER_PROTOCOLS.values() if protocol.size == variant.size)
    run = next(protocols).build_run_spec().run.with_settings({"train.precision": variant.precision})
    if ON_GPU:
        return run
    networks = {"network.generator": [8, 8], "network.discriminator": ["8d", "8"]}
    return run.with_settings(networks | {"data.size": 8, "train.batch": 2, "train.d_steps": 2})


def use_second_stream(trainer: GanTrainer) -> GanTrainer:
    """Return a copy of `trainer` that runs G's passes for D's updates on a second stream. This is
    exact, because G's weights do not change during those updates."""
    overlapped, stream = trainer.wrap_networks(lambda network: network), torch.Stream()
    overlapped.discriminate = trainer.discriminate

    def run_step(inputs: StepInputs) -> Tensor:
        *d_updates, g_update = inputs.split_updates(trainer.train_config)
        main_stream, batches = torch.accelerator.current_stream(), []
        stream.wait_stream(main_stream)
        with stream, torch.no_grad():
            for update in d_updates:
                images = trainer.generate(update.noise, update.labels.chunk(2)[1])
                batches.append((images, stream.record_event()))
        for update, (images, event) in zip(d_updates, batches, strict=True):
            main_stream.wait_event(event)
            overlapped.generate = lambda *_, images=images: images
            overlapped.update_discriminator(update)
        return trainer.update_generator(g_update)

    overlapped.train_step = run_step
    return overlapped


def print_longest_kernels(function: Callable[[], object]) -> None:
    with torch.profiler.profile() as profile:
        function()
        if ON_GPU:
            torch.cuda.synchronize()
    device_type = torch.autograd.DeviceType.CUDA if ON_GPU else torch.autograd.DeviceType.CPU
    kernels = [
        (event.self_device_time_total if ON_GPU else event.self_cpu_time_total, event)
        for event in profile.key_averages()
        if event.device_type == device_type
    ]
    total_ms, launch_count = sum(t for t, _ in kernels) / 1e3, sum(e.count for _, e in kernels)
    print(f"{launch_count} kernel launches take {total_ms:.1f} ms. The longest kernels:")
    for microseconds, event in sorted(kernels, key=lambda pair: -pair[0])[:KERNEL_COUNT]:
        print(f"{microseconds / 1e3:6.2f} ms {event.count:4}× {event.key[:110]}")


def compile_without_tuning(trainer: GanTrainer, example_inputs: StepInputs) -> GanTrainer:
    """Compile while other processes load the GPU. cuDNN would select its kernels by distorted
    timings, and keep them. Its cache depends on `deterministic`, so it later selects again."""
    cudnn, compiled = torch.backends.cudnn, None
    cudnn.benchmark, cudnn.deterministic = False, True
    while compiled is None:
        with suppress(torch.OutOfMemoryError):  # the other variants release theirs when compiled
            compiled = compilation.compile_networks(trainer, example_inputs)
        torch.cuda.empty_cache()
    cudnn.benchmark, cudnn.deterministic = True, False
    return compiled


def main(variant: Variant) -> None:
    device, run = (
        prepare_device("auto"),
        get_run(variant),
    )  # torch-mimicry also gets cudnn.benchmark
    if variant.patch:
        variant.patch()
    trainer = GanTrainer(run, variant.class_count, device)
    sampler = make_synthetic_sampler(
        run, variant.class_count, device, trainer.discriminator.sample_masks
    )
    start_time = time.monotonic()
    compiled = compile_without_tuning(trainer, sampler.sample(0))
    print(f"Ready after {time.monotonic() - start_time:.0f} s of compilation.")
    sys.stdin.read()

    def build_call(target: GanTrainer, is_graph: bool = ON_GPU) -> Callable[[], object]:
        step = GraphedStep(target, sampler.sample(0)) if is_graph else target.train_step
        step(sampler.sample(0))
        return lambda: step(sampler.sample(0))

    calls = {"compiled": build_call(compiled)}
    if ON_GPU:
        print(f"Compiled, the process reserves {torch.cuda.memory_reserved() / 1e9:.1f} GB.")
    if not variant.patch:
        calls["graph"] = build_call(trainer)
    if variant.is_baseline:
        calls["eager"] = build_call(trainer, is_graph=False)
        if ON_GPU:
            calls["second stream"] = build_call(use_second_stream(compiled))
        if variant.precision == "fp32":
            calls["torch-mimicry"] = baselines.build_mimicry_step(
                32, run.train.batch, class_count=0
            )
            calls["torch-mimicry"]()
    seconds = measure_in_turns(calls, round_count=3, turn_seconds=0.25)
    print(", ".join(f"{name} {value * 1e3:.1f} ms" for name, value in seconds.items()))
    if variant.is_baseline or variant.size == 128:
        print_longest_kernels(calls["compiled"])


if __name__ == "__main__":
    main(VARIANTS[sys.argv[1]])
