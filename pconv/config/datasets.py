"""params/datasets.yaml: the source of each dataset, and how its subsets are built."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pconv.config import paths
from pconv.config.field_types import BaseConfig, Count, ImageSize, Integer, Seed
from pconv.config.schema import SplitName, SubsetConfig
from pconv.config.validation import check_file_name, validate_config
from pconv.config.yaml_loader import read_yaml
from pconv.errors import UserError

DATASETS_FILE = paths.PARAMS / "datasets.yaml"
# The shorter side of the published images. tiny-ImageNet is excluded: the paper upscales it.
PUBLISHED_IMAGE_SIZES = {"cifar10": 32, "celeba": 178, "lsun": 256, "celebahq": 1024}


class SourceOptions(BaseConfig):
    """The options for reading a source. An unset option is detected from the files."""

    form: Literal["files", "parquet", "arrow", "arrays", "archives"] | None = None
    split: str | None = None  # a split name, `all`, or `none` to interpret no name as a split
    labels: str | None = None  # a column or array name, `folders` or `none`
    column: str | None = None  # the column, array or WebDataset field that contains the images


class DatasetConfig(SourceOptions):
    """An entry of params/datasets.yaml."""

    name: str
    title: str = ""
    reader: Literal[
        "images", "cifar10", "celeba", "lsun", "tiny_imagenet", "celebahq", "fashion_mnist"
    ] = "images"
    path: Path = paths.RAW
    size: ImageSize
    crop: Literal["centre", "squash"] = "centre"
    classes: tuple[str, ...] | None = None  # select only these classes
    per_class: Count | None = None  # select this many images per class
    seed: Seed = 0
    reserve: Annotated[Integer, Field(ge=0)] = 0  # the number of images excluded from training
    parts: bool = True  # also build the splits train, heldout, half and quarter
    images: Count | None = None  # the required number of images in the source
    min_side: Count | None = None  # the minimum length of each image's shorter side
    public: bool = False  # allow its real images under results/; affects no ID
    url: str = ""
    sha256: str = ""  # of the file at `url`; without it, nothing is downloaded
    fetch: Literal["needed", "always"] = "needed"  # always: a bare `dvc repro` also downloads it

    @model_validator(mode="after")
    def _reject_source_for_packaged_images(self) -> Self:
        if self.reader == "fashion_mnist" and (
            self.path != paths.RAW or self.get_source_options().get_non_default_fields()
        ):
            raise ValueError(
                "`reader: fashion_mnist` reads the images that ship in the package, so it takes no "
                "`path`, `form`, `split`, `labels` or `column`. Remove `reader` for other images"
            )
        return self

    def get_source_options(self) -> SourceOptions:
        return SourceOptions(**self.model_dump(include=set(SourceOptions.model_fields)))

    def get_min_image_size(self) -> int:
        """Return the minimum shorter side of a source image. The default rejects downscaled
        copies of the paper's datasets."""
        return self.min_side or min(self.size, PUBLISHED_IMAGE_SIZES.get(self.reader, 0))

    def get_subset_config(self, split_name: SplitName = "all") -> SubsetConfig:
        fields = self.model_dump(include={"reader", "size", "crop", "per_class", "seed", "reserve"})
        fields |= self.get_source_options().get_non_default_fields()
        classes = tuple(sorted(set(self.classes))) if self.classes else None
        return SubsetConfig(dataset=self.name, classes=classes, part=split_name, **fields)


class _DatasetsFile(BaseConfig):
    datasets: dict[str, dict[str, Any]]


def load_datasets() -> dict[str, DatasetConfig]:
    file = validate_config(_DatasetsFile, read_yaml(DATASETS_FILE), f"{DATASETS_FILE}: ")
    datasets = {}
    for name, entry in file.datasets.items():
        location = f"{DATASETS_FILE}: datasets.{name}"
        check_file_name(name, location)
        fields = {"title": name, **entry, "name": name}
        dataset = validate_config(DatasetConfig, fields, f"{location}.")
        if dataset.reader == "images" and "path" not in entry:
            raise UserError(
                f"{location}.path: missing; set it to the directory or file with the images"
            )
        datasets[name] = dataset
    return datasets
