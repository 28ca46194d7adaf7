"""params/scales/*.yaml: a scale selects the subset, networks, schedule and extractor of runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from pconv.config import paths
from pconv.config.datasets import DATASETS_FILE, DatasetConfig
from pconv.config.field_types import BaseConfig, ImageSize, Seed
from pconv.config.overrides import Overrides, TopLevelConfig, find_config_location, merge_overrides
from pconv.config.run_spec import RunConfig, RunSpec
from pconv.config.schema import DeviceConfig
from pconv.config.user_functions import CodeHashCache
from pconv.config.validation import check_file_name, make_unknown_name_error, validate_config
from pconv.config.yaml_loader import read_yaml
from pconv.errors import UserError

SCALES_DIRECTORY = paths.PARAMS / "scales"
DEFAULT_SEEDS = (0, 1, 2)
DEFAULT_DATASET = TopLevelConfig().dataset


def _reject_duplicate_seeds(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is repeated, so one run would count twice")
    return seeds


Seeds = Annotated[
    tuple[Seed, ...], Field(min_length=1, max_length=1000), AfterValidator(_reject_duplicate_seeds)
]


class ClaimEntry(BaseConfig):
    """An entry of a scale's `claims`. `pconv.config.claims` validates its other keys."""

    model_config = ConfigDict(extra="allow")

    table: str


class ScaleConfig(BaseConfig):
    """The keys of a scale file."""

    model_config = ConfigDict(extra="allow")  # the other keys are settings for every run

    extends: str | None = None  # the parent scale
    title: Annotated[str, Field(min_length=1)] | None = None  # the question of a custom study
    # The next two keys are not inherited, since they describe the runs of one scale.
    preregistration: str = ""  # what was fixed before the runs
    followup: str | None = None  # the scale whose verdicts this scale's answer includes
    seeds: Seeds | None = None
    skip: tuple[str, ...] | None = None  # tables that all.md excludes
    networks: dict[ImageSize, dict[str, Any]] = Field({})
    datasets: dict[str, dict[str, Any] | None] = Field({})
    axes: dict[str, dict[str, Any]] = Field({})
    tables: dict[str, dict[str, Any]] = Field({})
    claims: Annotated[list[ClaimEntry], Field(min_length=1)] | None = None  # replaces claims.yaml's


@dataclass(frozen=True)
class ScaleFile:
    """One file in an `extends` chain, with its settings grouped by the runs that they apply to."""

    path: Path
    config: ScaleConfig
    global_overrides: Overrides
    overrides_by_size: dict[int, Overrides]
    overrides_by_dataset: dict[str, Overrides]


ScaleFileReader = Callable[[Path], ScaleFile]


def list_scale_names() -> list[str]:
    return sorted(path.stem for path in SCALES_DIRECTORY.glob("[!.]*.yaml"))


def read_scale_file(path: Path) -> ScaleFile:
    check_file_name(path.stem, str(path))
    config = validate_config(ScaleConfig, read_yaml(path), f"{path}: ")
    return ScaleFile(
        path=path,
        config=config,
        global_overrides=Overrides.parse(config.model_extra, f"{path}: "),
        overrides_by_size={
            image_size: Overrides.parse({"network": settings}, f"{path}: networks.{image_size}: ")
            for image_size, settings in config.networks.items()
        },
        overrides_by_dataset={
            name: Overrides.parse(settings, f"{path}: datasets.{name}.")
            for name, settings in config.datasets.items()
        },
    )


def _read_scale_chain(scale_name: str, read_file: ScaleFileReader) -> list[ScaleFile]:
    """Return the files of a scale and of its ancestors, starting with the root ancestor."""
    scale_names = list_scale_names()
    files: dict[str, ScaleFile] = {}
    name: str | None = scale_name
    location = str(SCALES_DIRECTORY)
    while name is not None:
        if name not in scale_names:
            raise make_unknown_name_error(location, "scale", name, scale_names)
        if name in files:
            raise UserError(f"{location}: inheritance cycle {' → '.join([*files, name])}")
        file = files[name] = read_file(SCALES_DIRECTORY / f"{name}.yaml")
        name, location = file.config.extends, f"{file.path}: extends"
    return list(reversed(files.values()))


def _group_by_section(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = {"": {}, "network": {}, "evaluate": {}}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        sections.setdefault(section, {})[name] = value
    return sections


class Scale:
    """A scale file merged with the files that it extends."""

    def __init__(
        self, name: str, datasets: dict[str, DatasetConfig], read_file: ScaleFileReader
    ) -> None:
        self.name = name
        self.datasets = datasets
        self.files = _read_scale_chain(name, read_file)
        self.config_location = f"{self.files[-1].path}: "
        self.seeds: tuple[int, ...] = DEFAULT_SEEDS
        self.skip: tuple[str, ...] = ()
        self.preregistration = self.files[-1].config.preregistration
        self.followup = self.files[-1].config.followup
        self.followup_of: str | None = None  # an ancestor without `title` whose `followup` this is
        self.title: str | None = None
        self.claims: list[ClaimEntry] = []  # empty if it has none, or uses those of claims.yaml
        self.claims_location = ""
        # The files since the last one that selects the tables; empty if the scale has all tables.
        self.selecting_files: list[ScaleFile] = []
        self._code_hashes = CodeHashCache()
        for file in self.files:
            if file.config.seeds:
                self.seeds = file.config.seeds
            self.title = file.config.title or self.title
            if file.config.followup == name and not self.title:
                self.followup_of = file.path.stem
            if file.config.claims or (file.config.title and file.config.tables):
                # The file asks a new question, so it inherits no claims, selection or `skip`.
                self.claims = file.config.claims or []
                self.claims_location = f"{file.path}: claims"
                self.selecting_files, self.skip = [file], ()
            elif self.selecting_files:
                self.selecting_files.append(file)
            if file.config.skip is not None:
                self.skip = file.config.skip
        self._check_dataset_names()

    @property
    def uses_shared_claims(self) -> bool:
        """Whether the scale is judged by claims.yaml."""
        return not (self.claims or self.title)

    def _check_dataset_names(self) -> None:
        """Each name under `datasets` must be in datasets.yaml, or be mapped there by `subset`."""
        entries = [entry for file in self.files for entry in file.overrides_by_dataset.items()]
        aliases = {name for name, overrides in entries if "subset" in overrides.values}
        for name, overrides in entries:
            if name not in self.datasets and name not in aliases:
                location = overrides.config_location.rstrip(".")
                raise make_unknown_name_error(location, "dataset", name, self.datasets)

    def build_run_spec(self, run_overrides: list[Overrides], seed: int) -> RunSpec:
        """Return the specification of one run, without the parent that `Study` resolves.

        `run_overrides`, from a table cell or from `--set`, take precedence over the scale.
        """
        dataset_name, dataset = self._resolve_dataset(run_overrides)
        override_chain = self._list_overrides(dataset_name, dataset.size) + run_overrides
        defaults = {"network.conditional": "auto"} if dataset.reader == "images" else {}
        settings = defaults | merge_overrides(override_chain)
        self._check_dataset_requirements(dataset, settings, override_chain)

        sections = _group_by_section(settings)
        top_level = TopLevelConfig(**sections.pop(""))
        evaluation = sections.pop("evaluate")
        subset_config = dataset.get_subset_config(top_level.part).model_copy(
            update={"training_images": top_level.training_images}
        )
        run_config = RunConfig.model_validate({"data": subset_config, "seed": seed, **sections})
        run_config = self._code_hashes.add_to_config(run_config, override_chain)
        if conflict := run_config.find_config_conflict():
            key, reason = conflict
            location = find_config_location(key, override_chain, self.config_location)
            raise UserError(f"{location}: {reason}")
        machine = top_level.model_dump(include=set(DeviceConfig.model_fields))
        return RunSpec.model_validate(
            {"run": run_config, "evaluate": evaluation, "machine": machine}
        )

    def _list_overrides(
        self, dataset_name: str | None = None, image_size: int | None = None
    ) -> list[Overrides]:
        """Return the scale's overrides that apply, from lowest to highest precedence."""
        override_chain = []
        for file in self.files:
            if image_size in file.overrides_by_size:
                override_chain.append(file.overrides_by_size[image_size])
            override_chain.append(file.global_overrides)
            if dataset_name in file.overrides_by_dataset:
                override_chain.append(file.overrides_by_dataset[dataset_name])
        return override_chain

    def find_setting_location(self, key: str, run_overrides: list[Overrides]) -> str:
        override_chain = self._list_overrides(self.get_dataset_name(run_overrides)) + run_overrides
        return find_config_location(key, override_chain, self.config_location)

    def get_dataset_name(self, run_overrides: list[Overrides]) -> str:
        """Return the value of the `dataset` setting, before `subset` replaces it."""
        settings = merge_overrides(self._list_overrides() + run_overrides)
        return settings.get("dataset", DEFAULT_DATASET)

    def _resolve_dataset(self, run_overrides: list[Overrides]) -> tuple[str, DatasetConfig]:
        """Return the value of `dataset`, and the entry of datasets.yaml that the run trains on."""
        dataset_name = self.get_dataset_name(run_overrides)
        override_chain = self._list_overrides(dataset_name) + run_overrides
        subset_name = merge_overrides(override_chain).get("subset")
        key, entry_name = ("subset", subset_name) if subset_name else ("dataset", dataset_name)
        if entry_name not in self.datasets:
            location = find_config_location(key, override_chain, self.config_location)
            raise make_unknown_name_error(location, "dataset", entry_name, self.datasets)
        return dataset_name, self.datasets[entry_name]

    def _check_dataset_requirements(
        self, dataset: DatasetConfig, settings: dict[str, Any], override_chain: list[Overrides]
    ) -> None:
        """Raise if `settings` have no networks for `dataset`, or use a split that it lacks."""
        if not {"network.generator", "network.discriminator"} <= settings.keys():
            raise UserError(
                f"{self.config_location}networks: {dataset.name!r} is {dataset.size} px, and no "
                f"network is defined for that size; add `{dataset.size}: "
                "{generator: [...], discriminator: [...]}`"
            )
        if settings.get("part", "all") != "all" and not dataset.parts:
            raise UserError(
                f"{DATASETS_FILE}: datasets.{dataset.name}.parts: must be true, because a run "
                f"uses `part: {settings['part']}`"
            )
        if settings.get("evaluate.reference") == "reserve" and not dataset.reserve:
            location = find_config_location(
                "evaluate.reference", override_chain, self.config_location
            )
            raise UserError(
                f"{location}: {dataset.name!r} has no reserve; add one in {DATASETS_FILE}, such "
                "as `reserve: 4000`"
            )
