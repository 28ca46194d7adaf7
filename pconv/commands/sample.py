"""`pconv sample`: generate images from a run."""

from pathlib import Path

from pconv.commands.options import validate_device_name
from pconv.evaluation.sampling import save_samples


def run_sample(
    run: Path,
    output_path: Path,
    *,
    sample_count: int,
    class_name: str | None,
    seed: int | None,
    generator_reference: str | None,
    device_name: str,
) -> None:
    device_name = validate_device_name(device_name)
    save_samples(run, output_path, sample_count, device_name, seed, class_name, generator_reference)
    print(f"Wrote {output_path}.")
