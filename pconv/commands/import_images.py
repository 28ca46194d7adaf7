"""`pconv import`: convert an image source to one subset, outside a study."""

from pathlib import Path

from pconv.config.datasets import DatasetConfig
from pconv.config.validation import validate_config
from pconv.data.subset_builder import import_images


def run_import(
    source: Path, output_directory: Path, image_size: int, source_options: dict[str, str | None]
) -> None:
    fields = {"name": "import", "path": source, "size": image_size, **source_options}
    subset = import_images(validate_config(DatasetConfig, fields, "--"), output_directory)
    class_count = len(subset.classes) or "no"
    print(f"Wrote {subset.count:,} images in {class_count} classes to {output_directory}.")
