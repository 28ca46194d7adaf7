"""The commands other than training, from start to exit, on small and large inputs."""

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from PIL import Image

from benchmarks.timing import (
    Row,
    TimedCommand,
    make_baseline_command,
    make_pconv_command,
    time_commands,
)
from pconv.utils.system import count_usable_cores
from tests.support.factories import make_image

MODEL_NAME = "inception_v3.tv_in1k"
MAX_DISTINCT_IMAGES = 1000


def _write_smooth_images(
    directory: Path, image_count: int, size: tuple[int, int], suffix: str, seed: int = 0
) -> Path:
    """Write images that compress like photographs. Hard links repeat the distinct ones."""
    image_directory = directory / "images"
    image_directory.mkdir(parents=True)
    for index in range(image_count):
        path = image_directory / f"{index:06}{suffix}"
        if index < MAX_DISTINCT_IMAGES:
            make_image(seed + index, 24, 24).resize(size, Image.Resampling.BICUBIC).save(path)
        else:
            os.link(image_directory / f"{index % MAX_DISTINCT_IMAGES:06}{suffix}", path)
    return directory


def benchmark_import(study: Path) -> Iterator[Row]:
    for image_count, source_size, image_size, has_baseline in (
        (20_000, (178, 218), 64, True),
        (200, (1024, 1024), 256, True),
        (200_000, (32, 32), 32, False),  # measures the peak memory
    ):
        source = study / f"jpegs{image_count}"
        _write_smooth_images(source, image_count, source_size, ".jpg")
        command = make_pconv_command("import", source, study / "imported", "--size", image_size)
        task = f"Import {image_count:,} JPEGs of {source_size[0]}×{source_size[1]}"
        if has_baseline:
            baseline = make_baseline_command("image_folder", source, image_size)
            time_commands(study, [command, baseline], round_count=2)
            note = f"{count_usable_cores()} processes against one"
            yield Row(task, command, "ImageFolder", baseline, note)
        else:
            time_commands(study, [command], round_count=1)
            yield Row(task, command)


def benchmark_scoring(study: Path) -> Iterator[Row]:
    time_commands(study, [make_pconv_command("download", f"timm:{MODEL_NAME}")], round_count=1)
    for image_count in (50, 500):
        real, fake = study / f"real{image_count}", study / f"fake{image_count}"
        _write_smooth_images(real, image_count, (32, 32), ".png", seed=0)
        _write_smooth_images(fake, image_count, (32, 32), ".png", seed=1000)
        command = make_pconv_command(
            "fid", real, fake, "--extractor", f"timm:{MODEL_NAME}", "--json"
        )
        baseline = make_baseline_command("clean_fid", real, fake, MODEL_NAME)
        time_commands(study, [command, baseline], round_count=1)
        value = json.loads(command.output.splitlines()[-1])["value"]
        note = f"scores {value:.4f} and {float(baseline.output.split()[-1]):.4f}"
        task = f"Score 2 × {image_count} PNGs, Inception v3"
        yield Row(task, command, "clean-fid", baseline, note)


@cache
def _create_brief_scale(study: Path) -> list[str]:
    """Create a scale that trains the demo's networks for 2 iterations, and one run of it in `run`.
    Return the options that select it."""
    (study / "params/scales/brief.yaml").write_text(
        "{extends: demo, train: {iterations: 2}, evaluate: {samples: 100, extractor: random}}"
    )
    time_commands(
        study, [make_pconv_command("train", "--scale", "brief", "--out", "run")], round_count=1
    )
    return ["--scale", "brief"]


def benchmark_sampling(study: Path) -> Iterator[Row]:
    scale_options = _create_brief_scale(study)
    for sample_count in (50_000, 500_000):
        sample = make_pconv_command(
            "sample", "run", "--count", sample_count, "--out", "samples.npy"
        )
        evaluate = make_pconv_command(
            "evaluate", "run", *scale_options, f"--set=evaluate.samples={sample_count}"
        )
        time_commands(study, [sample, evaluate], round_count=1)
        yield Row(f"Sample {sample_count:,} demo images", sample)
        yield Row(f"Sample and score {sample_count:,}, random extractor", evaluate)


def benchmark_startup(study: Path) -> Iterator[Row]:
    scale_options = _create_brief_scale(study)
    build_table = ["snakemake", "--cores", "8", "results/brief/table4.csv"]
    dry_run = ["snakemake", "-n", "--cores", "8"]
    time_commands(study, [TimedCommand(build_table), TimedCommand(["dvc", "repro"])], round_count=1)
    images = _write_smooth_images(study / "few", 10, (32, 32), ".png")
    commands = {
        "pconv --help": make_pconv_command("--help"),
        "snakemake -n, all of the paper": TimedCommand(dry_run),
        "snakemake -n, all of core": TimedCommand([*dry_run, "results/core/all.md"]),
        "snakemake, a finished table": TimedCommand(build_table),
        "snakemake, aggregating Table 4": TimedCommand([*build_table, "--force"]),
        "dvc repro, nothing to do": TimedCommand(["dvc", "repro"]),
        "pconv plan, one table": make_pconv_command("plan", "table4", *scale_options),
        "pconv plan, all of the paper": make_pconv_command("plan", "--scale", "paper"),
        "pconv status, all of the paper": make_pconv_command("status"),
        "pconv verify": make_pconv_command("verify"),
        "pconv gc": make_pconv_command("gc"),
        "pconv doctor": make_pconv_command("doctor", *scale_options),
        "pconv train, a finished run": make_pconv_command("train", *scale_options, "--out", "run"),
        "pconv sample, a grid": make_pconv_command("sample", "run", "--out", "grid.png"),
        "pconv import, 10 images": make_pconv_command("import", images, study / "ten", "--size", 8),
        "pconv fid, 10 images": make_pconv_command("fid", images, images, "--extractor", "random"),
    }
    time_commands(study, list(commands.values()), round_count=2)
    for task, command in commands.items():
        yield Row(task, command)


PARTS = {
    "import": benchmark_import,
    "score": benchmark_scoring,
    "sample": benchmark_sampling,
    "start": benchmark_startup,
}
