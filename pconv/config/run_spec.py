"""The complete configuration of a run and of its evaluation, and the IDs derived from them.

An ID hashes only the settings that differ from their defaults. Adding a setting therefore preserves
existing IDs, and a default must never change.
"""

from collections.abc import Callable
from typing import Any, Self

from pconv.config.field_types import BaseConfig, Seed, make_sparse_field
from pconv.config.function_references import is_function_reference
from pconv.config.schema import (
    CODE_HASH_KEYS,
    DeviceConfig,
    EvaluationConfig,
    LayerConfig,
    NetworkConfig,
    SubsetConfig,
    TrainConfig,
)
from pconv.utils.hashing import hash_json


class RunConfig(BaseConfig):
    """The settings of one training run."""

    data: SubsetConfig
    layer: LayerConfig = LayerConfig()
    network: NetworkConfig
    train: TrainConfig = TrainConfig()
    seed: Seed = 0
    # What `train.init_from` resolves to: the run of a cell, or the digest of a directory's weights.
    parent: "RunConfig | None" = make_sparse_field(None)
    parent_weights: str | None = make_sparse_field(None)

    @property
    def ancestors(self) -> list["RunConfig"]:
        """The runs that must be trained before this one, starting with its parent."""
        return [self.parent, *self.parent.ancestors] if self.parent else []

    @property
    def dataset_names(self) -> list[str]:
        """The dataset of this run, and then that of each ancestor."""
        return [run.data.dataset for run in (self, *self.ancestors)]

    @property
    def parent_id(self) -> str | None:
        return self.parent.id if self.parent else self.parent_weights

    @property
    def input_seed(self) -> int:
        """The seed of the data order, noise and masks, which must not repeat the parent's."""
        return int(hash_json([self.seed, self.parent_id]), 16) if self.parent_id else self.seed

    def with_seed(self, seed: int) -> Self:
        """Return the same cell's run with another seed, which its ancestors share."""
        parent = self.parent.with_seed(seed) if self.parent else None
        return self.model_copy(update={"seed": seed, "parent": parent})

    def get_setting(self, key: str) -> Any:
        section, name = key.split(".")
        return getattr(getattr(self, section), name)

    def with_settings(self, values: dict[str, Any]) -> Self:
        """Return a validated copy in which `values`, by dotted key, replace the current ones."""
        content = self.model_dump()
        for key, value in values.items():
            section, name = key.split(".")
            content[section][name] = value
        return self.model_validate(content)

    def with_max_batch(self, max_batch_size: int) -> Self:
        """Return a copy with a smaller batch, for a check or a timing. Custom networks keep their
        batch size, since they may depend on it."""
        if any(key.startswith("network.") for key in self.user_function_keys):
            return self
        return self.with_settings({"train.batch": min(self.train.batch, max_batch_size)})

    def list_function_references(self, key: str) -> list[str]:
        """Return the user functions that the setting `key` names."""
        value = self.get_setting(key)
        return list(filter(is_function_reference, value if isinstance(value, tuple) else [value]))

    def with_code_hashes(self, hash_function: Callable[[str, str], str]) -> Self:
        """Return a copy that stores `hash_function(key, reference)` for each user function."""
        hashes = {
            CODE_HASH_KEYS[key]: ",".join(
                hash_function(key, reference) for reference in self.list_function_references(key)
            )
            for key in self.user_function_keys
        }
        return self.with_settings(hashes) if hashes else self

    def get_code_hashes(self, key: str) -> dict[str, str]:
        """Return the stored hash of each user function that the setting `key` names."""
        hashes = self.get_setting(CODE_HASH_KEYS[key]).split(",")
        return dict(zip(self.list_function_references(key), hashes, strict=False))

    @property
    def user_function_keys(self) -> list[str]:
        """The keys of the settings that name a user function."""
        return [key for key in CODE_HASH_KEYS if self.list_function_references(key)]

    @property
    def joint_pass(self) -> bool:
        """Whether real and generated images go through D in one call. Never for a custom D,
        since batch norm in it would mix their statistics."""
        return self.train.joint_pass and not is_function_reference(self.network.discriminator)

    def get_identity(self) -> dict[str, Any]:
        """Return the content that the run ID hashes."""
        train_fields = self.train.get_identity_fields()
        if is_function_reference(self.network.discriminator):
            train_fields.pop("joint_pass", None)
        return {
            "data": self.data.get_non_default_fields(),
            "layer": self.layer.get_identity_fields(),
            "network": self.network.get_identity_fields(),
            "train": train_fields,
            "seed": self.seed,
            **({"parent": self.parent_id} if self.parent_id else {}),
        }

    @property
    def id(self) -> str:
        return hash_json(self.get_identity())

    def find_config_conflict(self) -> tuple[str, str] | None:
        """Return the key of a setting that conflicts with the others, and the reason."""
        image_size, network, layer, train = self.data.size, self.network, self.layer, self.train
        if train.lecam and train.lecam_start > train.iterations:
            return (
                "train.lecam_start",
                f"LeCam would start at iteration {train.lecam_start:,}, after the run's "
                f"{train.iterations:,} iterations; set a lower value",
            )
        if train.augment_target and not train.augment:
            return (
                "train.augment_target",
                "there is no augmentation to adapt; set `train.augment` too, for example to "
                "[color, translation, cutout]",
            )
        width_count = image_size.bit_length() - 2
        if not is_function_reference(network.generator) and len(network.generator) != width_count:
            return (
                "network.generator",
                f"{image_size} px needs {width_count} widths, not {len(network.generator)}",
            )
        if is_function_reference(network.discriminator):
            return None
        downsample_count = sum(downsamples for _, downsamples in network.blocks)
        if image_size % 2**downsample_count:
            return (
                "network.discriminator",
                f"{image_size} px cannot be halved {downsample_count} times",
            )
        max_width = max(width for width, _ in network.blocks)
        if layer.kind in ("pconv", "sdrop") and layer.ratio and round(layer.ratio * max_width) == 0:
            return (
                "network.discriminator",
                f"`layer.ratio: {layer.ratio}` selects none of {max_width} channels, so the run "
                "would be identical to Conv; use wider blocks or a larger ratio",
            )
        return None


class RunSpec(BaseConfig):
    """One seed of one cell: the complete input of its jobs."""

    run: RunConfig
    evaluate: EvaluationConfig = EvaluationConfig()
    machine: DeviceConfig = DeviceConfig()

    def get_setting(self, key: str) -> Any:
        section, name = key.split(".")
        return getattr(self.evaluate, name) if section == "evaluate" else self.run.get_setting(key)

    def with_seed(self, seed: int) -> Self:
        return self.model_copy(update={"run": self.run.with_seed(seed)})

    @property
    def parent(self) -> "RunSpec | None":
        """The spec that trains the parent cell's run. It is not used for scoring."""
        return RunSpec(run=self.run.parent, machine=self.machine) if self.run.parent else None

    @property
    def ancestors(self) -> list["RunSpec"]:
        """The specs that train `run.ancestors`."""
        return [parent, *parent.ancestors] if (parent := self.parent) else []

    @property
    def needs_bf16(self) -> bool:
        """Whether training must reject hardware that can only emulate bfloat16."""
        return self.run.train.precision == "mixed" and not self.machine.emulate_bf16

    @property
    def reference(self) -> SubsetConfig:
        """The real images that samples are compared with."""
        if self.evaluate.reference == "part":
            return self.run.data
        return self.run.data.with_split(self.evaluate.reference)

    @property
    def heldout(self) -> SubsetConfig | None:
        """Real images that are excluded from training, if there are any."""
        subset_config = self.run.data
        if subset_config.part == "train" and self.evaluate.reference != "reserve":
            return subset_config.with_split("heldout")
        return subset_config.with_split("reserve") if subset_config.reserve else None

    @property
    def reference_id(self) -> str:
        return hash_json(
            [self.reference.get_non_default_fields(), self.evaluate.get_feature_fields()]
        )

    @property
    def score_id(self) -> str:
        return hash_json([self.reference_id, self.evaluate.samples])
